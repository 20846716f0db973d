"""Small collections, the command as a process, and an independent reader of the output."""

import subprocess
import sys
import time
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from trackfleet.io import synthetic

PROBE_FILE = Path(__file__).with_name("probe.py")
COMMAND = [sys.executable, "-m", "trackfleet"]


def probe(label="probe", kind="Probe", **settings):
    return f"{PROBE_FILE}:{kind}:" + ",".join(f"{key}={value}" for key, value in {"label": label, **settings}.items())


def make_clips(folder, count=4, frames=12):
    """A manifest of one video per clip. Clip n is named `c<n>`, has truth, and starts at x = 10 + n."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["clip,source,groundtruth,attributes"]
    for n in range(count):
        synthetic.write_video(folder / f"{n}.mp4", synthetic.motion(frames=frames, size=(96, 64), seed=n))
        (folder / f"{n}.txt").write_text("".join(f"{10 + n + at / 2},20,20,20\n" for at in range(frames)))
        rows.append(f"c{n},{n}.mp4,{n}.txt,{'odd' if n % 2 else 'even'}")
    (folder / "clips.csv").write_text("\n".join(rows) + "\n")
    return folder / "clips.csv"


def stored(out, table="trajectories"):
    """Every row of `table`/*.parquet, read with no help from the product."""
    fs, path = fsspec.url_to_fs(str(out), use_listings_cache=False)
    tables = [pq.read_table(pa.BufferReader(fs.cat_file(name))) for name in fs.glob(f"{path}/{table}/*.parquet")]
    rows = pa.concat_tables(tables).to_pylist() if tables else []
    return sorted(rows, key=lambda row: [row.get(key) for key in ("clip", "tracker", "run", "frame")])


def start(*arguments, **keywords):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes, **keywords)


def finish(process, status=0):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == status, errors
    assert "Traceback" not in errors, errors
    return output, errors


def command(*arguments, status=0, **keywords):
    return finish(start(*arguments, **keywords), status)


def logged(log):
    return Path(log).read_text().splitlines() if Path(log).exists() else []


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
