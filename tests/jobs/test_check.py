import json
from collections import Counter

import av
import pytest

from tests.io.layouts import boxes, images, write
from trackfleet.io import synthetic
from trackfleet.io.collection import read_collection
from trackfleet.io.media.source import open_source
from trackfleet.io.storage import Storage
from trackfleet.jobs import check as checking
from trackfleet.jobs.target import resolve

HEADER = "clip,source,groundtruth,x,y,w,h,first_frame,last_frame,start_time,end_time\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Ten images, and twenty frames at 10 frames/s as MP4 and as Matroska, which has no count of them."""
    folder = tmp_path_factory.mktemp("check")
    images(folder / "images", range(10))
    synthetic.write_video(folder / "a.mp4", synthetic.motion(20, (160, 90)), fps=10)
    with av.open(folder / "a.mp4") as source, av.open(folder / "a.mkv", "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.dts is not None:
                packet.stream = stream
                copy.mux(packet)
    write(folder / "junk.mp4", b"not a video")
    for rows in (1, 6, 9, 10, 11, 20, 21):
        write(folder / f"{rows}.txt", boxes(rows))
    write(folder / "hidden.txt", "0,0,0,0\n" + boxes(9))
    return folder


def collection(folder, rows):
    return read_collection(str(write(folder / "m.csv", HEADER + "\n".join(rows))), Storage())


@pytest.mark.parametrize(
    ("row", "first", "last", "box", "rows"),
    [
        ("images,10.txt", 0, 9, (1, 5, 10, 20), 10),
        ("images,6.txt,2,3,4,5,2,7", 2, 7, (2, 3, 4, 5), 6),
        ("images,1.txt,,,,,4", 4, 9, (1, 5, 10, 20), None),
        ("a.mp4,6.txt,,,,,,,0.52,0:00.96", 5, 10, (1, 5, 10, 20), 6),
        ("a.mkv,20.txt", 0, 19, (1, 5, 10, 20), 20),
    ],
)
def test_a_row_becomes_a_target(folder, row, first, last, box, rows):
    clip = collection(folder, [f"a,{row}"]).clips[0]
    with open_source(clip.source, Storage()) as source:
        target = resolve(clip, source, Storage())
    assert (*target[:3], target.truth and len(target.truth.boxes)) == (first, last, box, rows)


def test_every_problem_is_found_at_once(folder, monkeypatch):
    rows = {
        "good,images,10.txt": [],
        "box only,a.mp4,,1,2,3,4,5": [],
        "short,images,9.txt": ["9 boxes for the 10 frames from 0 to 9; if the truth ends early, set last_frame to 8"],
        "long,images,11.txt,70,2,3,4": ["outside the frame", "11 boxes for the 10 frames"],
        "past,images,,1,2,3,4,0,10": ["last_frame 10 is past the end"],
        "late,a.mp4,,1,2,3,4,,,60": ["60"],
        "timed,images,,1,2,3,4,,,1": ["have no times"],
        "hidden,images,hidden.txt": ["has no first box to start from"],
        "nothing,gone.mp4,gone.txt": ["gone.mp4", "gone.txt does not exist"],
        "junk,junk.mp4,,1,2,0,4": ["has no area", "junk.mp4"],
        "whole,a.mkv,20.txt": [],
        "early,a.mkv,6.txt": ["goes on after them; if the truth ends early, set last_frame to 5"],
        "beyond,a.mkv,21.txt": ["20"],
        "further,a.mkv,,1,2,3,4,0,99": ["20"],
    }
    opened = Counter()
    monkeypatch.setattr(checking, "open_source", lambda url, storage: opened.update([url]) or open_source(url, storage))
    finished = []
    findings = checking.check(collection(folder, rows), Storage(), finished.append)

    expected = [(row, cause) for row, causes in enumerate(rows.values(), 2) for cause in causes]
    assert [problem.row for problem in findings.problems] == [row for row, _ in expected]
    for problem, (_, cause) in zip(findings.problems, expected, strict=True):
        assert cause in problem.message.replace(str(folder), "")
    assert str(findings.problems[0]).startswith("row 4 (short): ")
    assert (set(opened.values()), sum(finished)) == ({1}, 14)
    report = json.loads(json.dumps(findings.as_dict()))
    assert [report[key] for key in ("clips", "ready", "with_truth", "sources", "frames")] == [14, 3, 2, 3, 10 + 15 + 20]
    assert report["problems"][0]["clip"] == "short"
