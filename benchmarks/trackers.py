"""Speed and accuracy of trackers beside OpenCV's CSRT and KCF: python -m benchmarks.trackers MANIFEST...

Each clip is decoded once, into a temporary file. Every tracker then runs on those frames with one thread before the
next clip begins, so that a slow spell of the machine hits all alike. Time is CPU time in the tracker, its start
included. Accuracy is the mean of five runs: from the true first box, and from that box moved one pixel each way.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from benchmarks.peers import PEERS, peer_python
from trackfleet.errors import InputError, TrackfleetError
from trackfleet.io.clips import Clip, Truth
from trackfleet.io.collection import read_collection
from trackfleet.io.media.source import open_source
from trackfleet.io.storage import Storage
from trackfleet.io.synthetic import motion
from trackfleet.jobs.target import resolve
from trackfleet.metrics.rules import rules_named
from trackfleet.metrics.scoring import score_run
from trackfleet.tracker.base import Box, Start
from trackfleet.tracker.spec import TrackerSpec, parse_specs

SHIFTS = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
SCORES = {"precision": "Precision", "success_rate": "Success at 0.5", "success_auc": "AUC"}
CPU_TRACKERS = ("fleet", "fs-emkcf", "fs-mkcf", "fs-kcf", "kcf", "cn2", "struck")

Runner = Callable[[Path, Box], tuple[NDArray[np.float64], float]]
"""From a file of frames and a first box to all boxes and the seconds taken."""


class Outcome(NamedTuple):
    """One tracker on one clip."""

    attributes: tuple[str, ...]
    scores: NDArray[np.float64]
    frames: int
    seconds: float


def run_ours(spec: TrackerSpec, file: Path, box: Box) -> tuple[NDArray[np.float64], float]:
    follower_type, settings = spec.load()
    boxes, seconds = [box], 0.0
    for index, stored in enumerate(np.load(file, mmap_mode="r")):
        frame = np.array(stored)  # Like a decoder's output and the peers' BGR copy, it has just been written.
        began = time.process_time()
        if index == 0:
            follower = follower_type(settings, Start(frame, box))
        else:
            boxes.append(follower.update(frame).box)
        seconds += time.process_time() - began
    return np.array(boxes), seconds


def run_peer(name: str, file: Path, box: Box) -> tuple[NDArray[np.float64], float]:
    script = Path(__file__).with_name("opencv_trackers.py")
    command = map(str, (peer_python(), "-P", script, name, file, *box))
    answer = json.loads(subprocess.run(list(command), stdout=subprocess.PIPE, check=True).stdout)
    return np.array(answer["boxes"], float), answer["seconds"]


def warm_up(specs: Sequence[TrackerSpec], file: Path) -> None:
    """Compile every kernel before anything is timed. The large target is read with a stride, and ends up lost."""
    scene = motion(frames=8, size=(1920, 1080))
    np.save(file, [*scene, *np.zeros((12, 1080, 1920, 3), np.uint8)])
    for spec in specs:
        spec.prepare()
        run_ours(spec, file, Box(*scene.boxes[0].tolist()))


def decode(clip: Clip, file: Path) -> tuple[Box, Truth, tuple[int, int]]:
    """Write the clip's RGB frames to `file`. Returns its first box, its truth, and its width and height."""
    storage = Storage()
    with open_source(clip.source, storage) as source, file.open("wb") as frames:
        target = resolve(clip, source, storage)
        if target.truth is None:
            raise InputError(f"{clip.name} has no ground truth")
        for picture in source.frames(target.first, target.last):
            pixels = picture.frame[:, :]
            if picture.index == target.first:
                header = {"descr": "|u1", "fortran_order": False, "shape": (len(target.truth.boxes), *pixels.shape)}
                np.lib.format.write_array_header_1_0(frames, header)
            frames.write(pixels.tobytes())
    return Box(*target.box), target.truth, (pixels.shape[1], pixels.shape[0])


def measure(
    manifest: str, runners: dict[str, tuple[Runner, int]], rules_name: str, file: Path
) -> dict[str, list[Outcome]]:
    """`runners` gives each label's runner, and how many of the five runs it makes."""
    outcomes, rules = defaultdict(list), rules_named(rules_name)
    for clip in read_collection(manifest, Storage()).clips:
        print(clip.name, end=" ", file=sys.stderr, flush=True)
        box, truth, size = decode(clip, file)
        for label, (runner, runs) in runners.items():
            answers = [runner(file, box._replace(x=box.x + x, y=box.y + y)) for x, y in SHIFTS[:runs]]
            scored = [score_run(rules, "ope", boxes, None, *truth, size) for boxes, _ in answers]
            scores = np.mean([[run[name] for name in SCORES] for run in scored], axis=0)
            seconds = sum(seconds for _, seconds in answers)
            outcomes[label].append(Outcome(clip.attributes, scores, runs * len(truth.boxes), seconds))
    print(file=sys.stderr)
    return outcomes


def print_overall(outcomes: dict[str, list[Outcome]]) -> None:
    rates = {label: frame_rate(clips) for label, clips in outcomes.items()}
    peers = [peer for peer in PEERS if peer in rates]
    rows = [
        [
            label,
            *(f"{score:.3f}" for score in np.mean([clip.scores for clip in clips], axis=0)),
            f"{rates[label]:,.0f}",
            *(f"{rates[label] / rates[peer]:.1f}" for peer in peers),
        ]
        for label, clips in outcomes.items()
    ]
    print_table(["Tracker", *SCORES.values(), "Frames/s", *(f"Times {peer}" for peer in peers)], rows)


def print_attributes(outcomes: dict[str, list[Outcome]]) -> None:
    """One table for each score and one for speed, with a row for each attribute."""
    attributes = sorted({name for clips in outcomes.values() for clip in clips for name in clip.attributes})
    for column, title in enumerate([*SCORES.values(), "Frames/s"]):
        rows = []
        for attribute in attributes:
            groups = [[clip for clip in clips if attribute in clip.attributes] for clips in outcomes.values()]
            if column < len(SCORES):
                cells = [f"{np.mean([clip.scores[column] for clip in group]):.3f}" for group in groups]
            else:
                cells = [f"{frame_rate(group):,.0f}" for group in groups]
            rows.append([attribute, str(len(groups[0])), *cells])
        print_table([title, "Clips", *outcomes], rows)


def frame_rate(clips: Sequence[Outcome]) -> float:
    return sum(clip.frames for clip in clips) / sum(clip.seconds for clip in clips)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """In Markdown, padded to read well in a terminal too."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, ["-" * width for width in widths], *rows):
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifests", nargs="+", metavar="MANIFEST", help="a manifest or dataset with ground truth")
    parser.add_argument("-t", "--tracker", action="append", help=f"as for `run`; default: {' '.join(CPU_TRACKERS)}")
    parser.add_argument("--runs", type=int, choices=range(1, 6), default=5, help="runs of our trackers (default 5)")
    parser.add_argument("--peer-runs", type=int, choices=range(6), default=1, help="runs of OpenCV's (default 1)")
    parser.add_argument("--rules", default="otb", help="the scoring rules (default otb)")
    parser.add_argument("--attributes", action="store_true", help="also print tables by attribute")
    arguments = parser.parse_args()

    specs = parse_specs(arguments.tracker or CPU_TRACKERS)
    runners: dict[str, tuple[Runner, int]] = {spec.label: (partial(run_ours, spec), arguments.runs) for spec in specs}
    if arguments.peer_runs:
        runners |= {label: (partial(run_peer, name), arguments.peer_runs) for label, name in PEERS.items()}
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory(prefix="trackfleet-benchmark-") as scratch:
        file = Path(scratch, "frames.npy")
        warm_up(specs, file)
        threadpool_limits(1)  # It reaches only the libraries that are loaded, so it follows the warm-up.
        for manifest in arguments.manifests:
            outcomes = measure(manifest, runners, arguments.rules, file)
            print(f"{manifest}: mean of {arguments.runs} runs, and of {arguments.peer_runs} for OpenCV\n")
            print_overall(outcomes)
            if arguments.attributes:
                print_attributes(outcomes)


if __name__ == "__main__":
    try:
        main()
    except TrackfleetError as error:
        sys.exit(str(error))
