import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.exchange.folders import path_of, record, stored_boxes, write
from tests.report.runs import make_run
from trackfleet.errors import UsageError
from trackfleet.io.exchange.file_names import file_stems
from trackfleet.io.exchange.writing import EXPORT_LIST, FORMATS
from trackfleet.jobs.exporting import export_results
from trackfleet.jobs.importing import import_results

BOXES = path_of() / 0.7


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} - {EXPORT_LIST}


def test_text_reads_back_exactly(tmp_path):
    out = record(tmp_path / "out", {"café [1]": BOXES, "-3Tx": BOXES[:1]})
    assert export_results(out, "text", tmp_path / "text")[1:] == ("ours", 2, [])
    assert files_in(tmp_path / "text") == {"café [1].txt", "-3Tx.txt", "times/café [1]_time.txt", "times/-3Tx_time.txt"}
    assert (np.loadtxt(tmp_path / "text/café [1].txt", delimiter=",") == BOXES).all()
    assert np.loadtxt(tmp_path / "text/times/café [1]_time.txt") == approx([0.002] * 10)


@pytest.mark.parametrize(
    ("format", "members", "count"),
    [("got10k", ["v_1/v_1_001.txt", "v_1/v_1_time.txt"], "180"), ("trackingnet", ["v_1.txt"], "511")],
)
def test_submission_zips(tmp_path, format, members, count):
    exported = export_results(record(tmp_path / "out", {"v_1": BOXES}), format, tmp_path / "s.zip")
    assert count in exported.notes[0]
    with zipfile.ZipFile(tmp_path / "s.zip") as archive:
        assert archive.namelist() == members
        assert (np.loadtxt(archive.open(members[0]), delimiter=",") == BOXES).all()


@pytest.mark.parametrize("format", FORMATS)
def test_an_incomplete_submission_is_refused_naming_each_clip(tmp_path, format):
    holed = np.where(np.arange(10)[:, None] == 6, np.nan, BOXES)
    results = {"good": BOXES, "stopped": BOXES[:4], "holed": holed}
    out = record(tmp_path / "out", results, lost=["stopped"], failed=["broken"], missing=["waiting"])
    with pytest.raises(UsageError) as refusal:
        export_results(out, format, tmp_path / "export")
    assert str(refusal.value).splitlines() == [
        "nothing was exported, because ours is incomplete on 4 of 5 clips:",
        "  broken: it failed: clip.mp4 is damaged",
        "  holed: 1 of its boxes hold NaN or infinity, the first in row 7",
        "  stopped: it is short: tracking stopped after 4 frames (lost)",
        "  waiting: it has no result",
    ]
    assert not (tmp_path / "export").exists()


@pytest.mark.parametrize(("format", "place"), [("text", "text"), ("got10k", "s.zip"), ("trackingnet", "s.zip")])
def test_awkward_names_stay_inside_and_apart_and_import_again(tmp_path, format, place):
    names = ["a/b", "a%2Fb", "a_b", "..", "../up", "/root", "c:\\d", "Cat", "cat", "cat_time", "times", "é" * 200]
    results = {name: path_of(seed=seed) for seed, name in enumerate(names)}
    export_results(record(tmp_path / "out", results), format, tmp_path / "deep" / place)
    assert {path.name for path in tmp_path.iterdir()} == {"out", "deep"}
    assert [path.name for path in (tmp_path / "deep").iterdir()] == [place]
    write(tmp_path, {"clips.csv": "clip,source,x,y,w,h\n" + "".join(f"{name},v.mp4,1,1,9,9\n" for name in names)})
    import_results(tmp_path / "deep" / place, tmp_path / "clips.csv", "again", tmp_path / "again")
    for name, boxes in results.items():
        assert (stored_boxes(tmp_path / "again", name) == boxes).all()


@given(st.lists(st.text("aA./\\%2Ff é\u0301e\n", min_size=1, max_size=4) | st.text(min_size=1), unique=True))
def test_file_stems_are_plain_and_distinct_on_any_file_system(names):
    stems = list(file_stems(names).values())
    assert len({unicodedata.normalize("NFD", stem).casefold() for stem in stems}) == len(names)
    assert not any(set(stem) & set("/\\\0\n") or stem.startswith(".") or len(stem.encode()) > 230 for stem in stems)


def test_an_export_replaces_an_earlier_one_and_nothing_else(tmp_path):
    out = record(tmp_path / "out", {"a": BOXES, "b": BOXES})
    truth = write(tmp_path / "truth", {"b.txt": "my labels", "keep.zip": "my archive"})
    for format, place in (
        ("text", truth),
        ("got10k", truth / "keep.zip"),
        ("got10k", truth),
        ("text", truth / "b.txt"),
    ):
        with pytest.raises(UsageError, match=r"choose another|name the"):
            export_results(out, format, place)
    assert {path.name: path.read_text() for path in truth.iterdir()} == {"b.txt": "my labels", "keep.zip": "my archive"}

    folder = write(tmp_path / "text", {"notes.md": "mine"})
    for source in (out, record(tmp_path / "other", {"a": BOXES})):
        export_results(source, "text", folder)
        export_results(source, "trackingnet", tmp_path / "s.zip")
    assert files_in(folder) == {"notes.md", "a.txt", "times/a_time.txt"}
    assert zipfile.ZipFile(tmp_path / "s.zip").namelist() == ["a.txt"]


def test_the_tracker_and_format_must_be_clear(tmp_path):
    record(tmp_path / "out", {"a": BOXES}, label="one")
    out = record(tmp_path / "out", {"a": BOXES + 1}, label="two")
    for format, tracker, message in (
        ("text", None, "--tracker: one, two"),
        ("text", "x", "only of"),
        ("vot", "one", "got10k"),
    ):
        with pytest.raises(UsageError, match=message):
            export_results(out, format, tmp_path / "text", tracker=tracker)
    export_results(out, "text", tmp_path / "text", tracker="two")
    assert (np.loadtxt(tmp_path / "text/a.txt", delimiter=",") == BOXES + 1).all()


@pytest.mark.parametrize("format", ["text", "got10k"])
def test_a_place_that_cannot_be_written(tmp_path, format):
    with pytest.raises(UsageError, match="cannot write"):
        export_results(record(tmp_path / "out", {"a": BOXES}), format, tmp_path / "out/run.json/export")


@pytest.mark.parametrize(
    ("format", "dataset", "names"),
    [
        ("pysot", "OTB-100", {"Human4-2.txt", "Jogging-1.txt"}),
        ("pytracking", "OTB-100", {"Human4_2.txt", "Human4_2_time.txt", "Jogging_1.txt", "Jogging_1_time.txt"}),
        (
            "pytracking",
            "NfS 30",
            {f"nfs_{name}{end}.txt" for name in ("Human4_2", "Jogging_1") for end in ("", "_time")},
        ),
    ],
)
def test_each_toolkit_gets_its_own_names(tmp_path, format, dataset, names):
    run = make_run(tmp_path / "out", {"kcf": {"Human4": 0.5, "Jogging-1": 0.5}}, dataset=dataset)
    export_results(run.url, format, tmp_path / "text")
    assert {path.name for path in (tmp_path / "text").glob("*.txt")} == names
