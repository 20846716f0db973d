import json
import os
import pty
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import trackfleet
from tests.jobs.support import COMMAND, command, make_clips, probe
from trackfleet.cli import app
from trackfleet.tracker.registry import BUILT_IN

COMMANDS = ["demo", "run", "check", "status", "report", "render", "import", "export", "trackers"]


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples(name):
    assert f"Examples:\n    trackfleet {name}" in invoke(name, "--help").output


def test_help_and_version_import_nothing_heavy():
    printed = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "run", "--help"], capture_output=True)
    modules = {line.split(b"|")[-1].strip() for line in printed.stderr.splitlines()}
    assert b"typer" in modules
    assert not modules & {b"numpy", b"ray", b"pyarrow", b"numba"}
    assert invoke("--version").output == f"trackfleet {trackfleet.__version__}\n"


def test_every_tracker_and_setting_is_described():
    listed = json.loads(invoke("trackers", "--json").stdout)
    assert list(listed) == list(BUILT_IN)
    assert all(s["description"] for tracker in listed.values() for s in (tracker, *tracker["settings"].values()))
    assert "padding=1.5" in invoke("trackers").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.csv --out out", "missing.csv"),
        ("run clips.csv --out out -t kfc", "unknown tracker 'kfc'"),
        ("run twice.csv --out out", "row 2, row 3"),
        ("run clips.csv --out out --rules fair", "unknown rules"),
        ("run clips.csv --out out --redo kcf", "cannot redo 'kcf'"),
        ("run clips.csv --out out --max-duration -1", "max_duration"),
        ("run clips.csv --out out --column start_time", "OURS=YOURS"),
        ("run clips.csv --out out --address http://head:8265", "ray job submit"),
        ("run clips.csv --out nowhere://out", "nowhere"),
        ("run clips.csv --out clips.csv/out -t kcf", "clips.csv/out"),
        ("status .", "not the output of a run"),
        ("report .", "not the output of a run"),
    ],
)
def test_what_cannot_start_gets_one_message_and_status_2(tmp_path, monkeypatch, arguments, message):
    make_clips(tmp_path, 1)
    (tmp_path / "twice.csv").write_text("clip,source,x,y,w,h\na,0.mp4,1,1,9,9\na,0.mp4,2,2,9,9\n")
    monkeypatch.chdir(tmp_path)
    result = invoke(*arguments.split())
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_failed_clip_is_listed_by_every_command(tmp_path):
    manifest, out = make_clips(tmp_path, 2), tmp_path / "out"
    with manifest.open("a") as file:
        file.write("[bold]gone,gone.mp4,0.txt,\n")
    output, errors = command("run", manifest, "--out", out, "-t", probe(), "--json", status=1)
    assert json.loads(output) == json.loads((out / "summary.json").read_text())
    assert "Failed: [bold]gone (probe): row 4: " in errors
    assert "\x1b" not in errors
    assert json.loads(invoke("status", out, "--json").stdout)["trackers"] == {
        "probe": {"done": 2, "failed": 1, "pending": 0}
    }
    assert "[bold]gone" in invoke("status", out).stdout
    assert "ranked on 2 of 3 clips" in invoke("report", out).stdout
    assert json.loads(invoke("report", out, "--json").stdout)[0]["trackers"][0]["failed"] == 1
    checked = invoke("check", manifest)
    assert (checked.exit_code, checked.stdout.splitlines()[-1][:32]) == (1, "2 of 3 clips are ready: 24 frame")
    assert "[bold]gone" in invoke("export", out, "--format", "text", "--out", tmp_path / "text").stderr


def test_a_terminal_gets_a_bar_with_the_rate_and_the_time_left(tmp_path):
    ours, theirs = pty.openpty()
    arguments = ["run", make_clips(tmp_path, 2, 40), "--out", tmp_path / "out", "-t", probe(delay=0.1)]
    with subprocess.Popen([*COMMAND, *arguments], stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}):
        os.close(theirs)
        shown = b""
        while b"Report:" not in shown:
            shown += os.read(ours, 4096)
    assert all(text.encode() in shown for text in ("━", "frames/s, 0:00:", " left"))
