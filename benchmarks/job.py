"""The whole job beside its peers and its limits, on the same cores.

python -m benchmarks.job --otb otb30.csv --footage wild7.csv
"""

import argparse
import json
import math
import multiprocessing
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import av
import numpy as np

from benchmarks.footage import Shot, read_shots, reencode, repeated
from benchmarks.harness import Timing, main, show, time_job
from benchmarks.peers import peer_python
from trackfleet.io.media.source import open_source
from trackfleet.io.storage import Storage
from trackfleet.jobs.shard import use_one_thread
from trackfleet.tracker.base import Box, Start
from trackfleet.tracker.spec import make_spec

TRACKERS = ("fs-emkcf", "fleet")
ROUNDS = 3
Arguments = argparse.Namespace


def decode(shot: Shot) -> int:
    with av.open(shot.source) as container:
        container.streams.video[0].cctx.thread_count = 1
        converter = av.video.reformatter.VideoReformatter()
        frames = (converter.reformat(frame, format="rgb24", threads=1) for frame in container.decode(video=0))
        return sum(frame.to_ndarray().ndim == 3 for frame in frames)


def decode_and_track(tracker: str, shot: Shot, boxes: Sequence[Sequence[float]] = ()) -> int:
    """The product's decoder and tracker in a bare loop: no Ray, no scores, no files."""
    use_one_thread()
    follower_type, settings = make_spec(tracker, {}).load()
    with open_source(shot.source, Storage()) as source:
        pictures = source.frames(shot.first, shot.last)
        first = next(pictures).frame
        followers = [follower_type(settings, Start(first, Box(*box))) for box in boxes or [shot.box]]
        return 1 + len([[follower.update(picture.frame) for follower in followers] for picture in pictures])


def pool_rate(work: Callable[[Shot], int], shots: Sequence[Shot], cpus: int) -> float:
    """Frames per second of a process pool, longest shot first, once its processes are warm."""
    shots = sorted(shots, key=lambda shot: shot.first - shot.last)
    with multiprocessing.get_context("spawn").Pool(cpus) as pool:
        pool.map(work, [shots[-1]] * 4 * cpus, chunksize=1)
        began = time.perf_counter()
        return sum(pool.imap_unordered(work, shots)) / (time.perf_counter() - began)


def copies_for(shots: Sequence[Shot], rate: float, seconds: float) -> int:
    return math.ceil(seconds * rate / sum(shot.last - shot.first + 1 for shot in shots))


def against_csrt(arguments: Arguments, scratch: Path) -> None:
    shots = read_shots(arguments.otb)
    loop = [str(peer_python()), "-P", str(Path(__file__).with_name("csrt_loop.py")), str(arguments.cpus)]
    csrt = float(subprocess.check_output(loop, input=json.dumps(shots), text=True))
    show("VideoCapture and CSRT in a process pool", f"{csrt:,.0f} frames/s")
    for tracker, target in zip(TRACKERS, (8, 6), strict=True):
        manifest = repeated(shots, copies_for(shots, csrt * target * 2, arguments.seconds), scratch / tracker)
        job = time_job(manifest, scratch / tracker / "out", "-t", tracker, "--cpus", arguments.cpus)
        what = f"  whole job, {tracker}: {job.frames:,} frames in {job.seconds:.0f} s"
        show(what, f"{job.rate:,.0f}/s, {job.rate / csrt:.1f}x", f"{target}x")


def against_decoder(arguments: Arguments, scratch: Path) -> None:
    """Decoding and the jobs take turns, so that a slow spell of the machine hits all alike."""
    for height, targets in ((720, (65, 55)), (1080, (80, 70))):
        shots = [reencode(shot, height) for shot in read_shots(arguments.footage)]
        decoding = [pool_rate(decode, shots * arguments.cpus, arguments.cpus)]
        manifest = repeated(shots, copies_for(shots, decoding[0], arguments.seconds), scratch / str(height))
        rates: dict[str, list[float]] = {tracker: [] for tracker in TRACKERS}
        for turn, tracker in enumerate(TRACKERS * 2):
            job = time_job(manifest, manifest.parent / f"out-{turn}", "-t", tracker, "--cpus", arguments.cpus)
            rates[tracker].append(job.rate)
            decoding.append(pool_rate(decode, shots * arguments.cpus, arguments.cpus))
        alone = np.mean(decoding)
        show(f"Decoding {height}p alone, from {min(decoding):,.0f} to {max(decoding):,.0f}", f"{alone:,.0f} frames/s")
        for tracker, target in zip(TRACKERS, targets, strict=True):
            rate = np.mean(rates[tracker])
            show(f"  whole job, {tracker}: {job.frames:,} frames", f"{rate:,.0f}/s, {rate / alone:.0%}", f"{target}%")


def scaling(arguments: Arguments, scratch: Path) -> None:
    """The three take turns, so that a slow spell of the machine hits all alike. Start-up is left out of each."""
    shots, tracker = read_shots(arguments.otb), TRACKERS[0]

    def job(chosen: Sequence[Shot], copies: int, cpus: int) -> Timing:
        folder = Path(tempfile.mkdtemp(dir=scratch), "in")
        return time_job(repeated(chosen, copies, folder), folder / "out", "-t", tracker, "--cpus", cpus)

    def warm_rate(copies: int, cpus: int) -> float:
        start = job([shot._replace(last=shot.first + 2, truth=None) for shot in shots], 1, cpus)
        return job(shots, copies, cpus).rate_after(start)

    bare = partial(decode_and_track, tracker)
    rounds = [(pool_rate(bare, shots * 4, 2), warm_rate(2, 1), warm_rate(4, 2)) for _ in range(ROUNDS)]
    plain, one, two = np.median(rounds, axis=0)
    show(f"Two workers against one: {two:,.0f} and {one:,.0f} frames/s", f"{two / one:.2f}x", "1.85x")
    show(
        f"Ray, scoring and Parquet, over a plain loop at {plain:,.0f} frames/s", f"{plain / two - 1:+.1%}", "under 10%"
    )


def target_size(arguments: Arguments, scratch: Path) -> None:
    """Tracking alone, with the conversion of the pixels it asks for."""
    use_one_thread()
    shot = reencode(read_shots(arguments.footage)[0], 2160, 90)
    x, y = shot.box[0] + shot.box[2] / 2, shot.box[1] + shot.box[3] / 2
    for tracker in TRACKERS:
        follower_type, settings = make_spec(tracker, {}).load()
        costs = {}
        for side in (100, 1000) * 2:
            with open_source(shot.source, Storage()) as source:
                pictures, spent = source.frames(), []
                follower = follower_type(
                    settings, Start(next(pictures).frame, Box(x - side / 2, y - side / 2, side, side))
                )
                for picture in pictures:
                    began = time.perf_counter()
                    follower.update(picture.frame)
                    spent.append(time.perf_counter() - began)
            costs[side] = np.mean(spent) * 1000
        what = f"4K, {tracker}: 1,000 pixels {costs[1000]:.2f} ms, 100 pixels {costs[100]:.2f} ms"
        show(what, f"{costs[1000] / costs[100]:.1f}x", "3x or less")


def shapes(arguments: Arguments, scratch: Path) -> None:
    """Milliseconds a frame on one core, from small to large input. It has no targets: it shows where to look."""
    footage, random = read_shots(arguments.footage)[0], np.random.default_rng(0)
    print(f"{'frame':>6} {'box':>5} {'targets':>8} {'decoding':>9}", *(f"{name:>9}" for name in TRACKERS))
    for height, side, count in (
        (240, 10, 1),
        (240, 60, 1),
        (720, 10, 1),
        (720, 100, 1),
        (720, 100, 50),
        (2160, 1000, 1),
        (2160, 100, 50),
    ):
        shot = reencode(footage, height, 90)
        boxes = [(*random.uniform(0, height - side, 2), side, side) for _ in range(count)]
        costs = []
        loops: list[Callable[[Shot], int]] = [partial(decode_and_track, name, boxes=boxes) for name in TRACKERS]
        for work in (decode, *loops):
            work(shot._replace(last=9))
            began = time.perf_counter()
            costs.append(1000 / work(shot) * (time.perf_counter() - began))
        print(f"{height:5}p {side:5} {count:8}", *(f"{cost:9.2f}" for cost in costs), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--otb", required=True, help="a manifest of OTB clips")
    parser.add_argument("--footage", required=True, help="a manifest of real videos, to be re-encoded")
    parser.add_argument("--cpus", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=60, help="about how long each job should take")
    main(
        {"csrt": against_csrt, "decoder": against_decoder, "scaling": scaling, "size": target_size, "shapes": shapes},
        parser,
    )
