"""How the job grows with clips, rows, frames and distance. The latency part needs `minio` on the PATH.

python -m benchmarks.scale --otb otb30.csv
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from benchmarks.footage import read_shots
from benchmarks.harness import COMMAND, main, show, time_job, write_manifest
from tests.s3_server import S3Server, free_port
from trackfleet.io import synthetic
from trackfleet.jobs.planning import SHARD_SECONDS

Arguments = argparse.Namespace
TRACKER = ("-t", "fs-emkcf")


def many_clips(arguments: Arguments, scratch: Path) -> None:
    """Each clip is a video of 10 frames and a truth file."""
    scene = synthetic.motion(frames=10, size=(160, 120))
    files = synthetic.write_video(scratch / "clip.mp4", scene), synthetic.write_truth(scratch / "clip.txt", scene)
    (scratch / "in").mkdir()
    rows = [{"source": f"in/{n}.mp4", "groundtruth": f"in/{n}.txt"} for n in range(arguments.clips)]
    for row in rows:
        for file, name in zip(files, row.values(), strict=True):
            shutil.copyfile(file, scratch / name)
    tenth = time_job(write_manifest(scratch / "few.csv", rows[: len(rows) // 10]), scratch / "few", *TRACKER)
    show(f"{len(rows) // 10:,} clips", f"{tenth.seconds:.1f} s")
    whole = time_job(write_manifest(scratch / "all.csv", rows), scratch / "all", *TRACKER)
    show(f"{len(rows):,} clips", f"{whole.seconds:.1f} s, {whole.seconds / tenth.seconds:.1f}x", "11x or less")
    show("  the driver's memory", f"{whole.driver_bytes / 1e6:,.0f} MB", "under 1,000 MB")
    again = time_job(scratch / "all.csv", scratch / "all", *TRACKER)
    show("  the same command again", f"{again.seconds:.1f} s, {again.seconds / whole.seconds:.1%}", "under 5%")


def planning(arguments: Arguments, scratch: Path) -> None:
    """From starting the command until the work is planned, for ten targets in each of many videos."""
    video, count = (
        synthetic.write_video(scratch / "clip.mp4", synthetic.motion(frames=10, size=(160, 120))),
        arguments.rows,
    )
    for n in range(count // 10):
        shutil.copyfile(video, scratch / f"{n}.mp4")
    rows = ({"source": f"{n // 10}.mp4", "x": n % 97, "y": n % 89, "w": 20, "h": 20} for n in range(count))
    command = [
        *COMMAND,
        "run",
        str(write_manifest(scratch / "clips.csv", rows)),
        "--out",
        str(scratch / "out"),
        *TRACKER,
    ]
    began = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as driver:
        assert driver.stderr
        next(line for line in driver.stderr if "to compute" in line)
        show(f"Planning {count:,} rows", f"{time.perf_counter() - began:.1f} s", "under 60 s")
        driver.terminate()
        driver.communicate()


def long_video(arguments: Arguments, scratch: Path) -> None:
    scene = synthetic.motion(frames=240, size=(160, 120))  # One whole figure of eight.
    loop, peaks = list(scene), []
    for frames in (10_000, 100_000):
        synthetic.write_video(scratch / f"{frames}.mp4", (loop[n % len(loop)] for n in range(frames)))
        row = {"source": f"{frames}.mp4", **dict(zip("xywh", scene.boxes[0], strict=True))}
        peaks.append(
            time_job(write_manifest(scratch / "clip.csv", [row]), scratch / str(frames), *TRACKER).worker_bytes
        )
    what = f"A worker's memory: {peaks[1] / 1e6:.0f} MB for 100,000 frames, {peaks[0] / 1e6:.0f} MB for 10,000"
    show(what, f"{peaks[1] / peaks[0]:.2f}x", "1.2x or less")


def latency(arguments: Arguments, scratch: Path) -> None:
    """One worker, so that the store and its delay have the other cores. Start-up is left out."""
    folders = [shot for shot in read_shots(arguments.otb) if Path(shot.source).is_dir()] * 8
    for n, shot in enumerate(folders):
        shutil.copytree(shot.source, scratch / "in" / str(n))
    rows = [
        {"source": n, "first_frame": shot.first, "last_frame": shot.last, **dict(zip("xywh", shot.box, strict=True))}
        for n, shot in enumerate(folders)
    ]
    write_manifest(scratch / "in/whole.csv", rows)
    write_manifest(scratch / "in/start.csv", [rows[0] | {"last_frame": folders[0].first + 2}])
    port = free_port()

    def warm_rate(folder: object, tracker: str) -> float:
        start, whole = (
            time_job(f"{folder}/in/{name}.csv", f"{folder}/{tracker}-{name}", "-t", tracker, "--cpus", 1)
            for name in ("start", "whole")
        )
        return whole.rate_after(start)

    with S3Server(scratch / "store") as server, mock.patch.dict(os.environ, server.environment):
        server.fs.mkdir("bucket")
        server.fs.put(f"{scratch}/in/", "bucket/in/", recursive=True, batch_size=16)
        proxy = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.latency", *map(str, (port, server.port, 0.03, scratch))]
        )
        try:
            os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
            for tracker in ("fleet", "fs-emkcf"):
                local, remote = warm_rate(scratch, tracker), warm_rate("s3://bucket", tracker)
                what = f"Images 30 ms away, {tracker}: {remote:,.0f} frames/s against {local:,.0f} on disk"
                show(what, f"{remote / local:.0%}", "80%")
        finally:
            proxy.terminate()


def driver_cost(arguments: Arguments, scratch: Path) -> None:
    """The driver's own dispatching, with the window of a 10,000-core cluster and shards that return at once."""
    from trackfleet.cluster.capacity import Needs
    from trackfleet.cluster.session import connect
    from trackfleet.io.clips import Clip
    from trackfleet.jobs import dispatch
    from trackfleet.jobs.planning import Packer
    from trackfleet.jobs.progress import Progress
    from trackfleet.jobs.work import ShardReport, Unit

    tasks, clips_each = 25_000, 30
    clips = (
        Clip(f"clip-{n}", f"s3://archive/camera/{n}.mp4", n, (1.0, 2.0, 3.0, n)) for n in range(tasks * clips_each)
    )
    seconds = SHARD_SECONDS / clips_each
    packer = Packer([(seconds, (Unit(clip, f"{clip.row:016x}", "fleet", 500, seconds),)) for clip in clips], 1)
    with connect(None, None, 0) as pool, mock.patch.object(dispatch, "process_shard", lambda *_: ShardReport(0, [])):
        pool.room = lambda needs: 20_000 - len(pool)  # type: ignore[method-assign]
        publisher = mock.NonCallableMock(next_commit=tuple, flush_failures=tuple)
        began = time.process_time()
        dispatch.Dispatcher(pool, mock.sentinel.job, publisher, Progress(quiet=True), 300).run({Needs(): packer})
        cost = (time.process_time() - began) / tasks
    show(f"The driver's CPU time for a task of {clips_each} clips", f"{cost * 1000:.2f} ms")
    show(f"  cores that it keeps busy with shards of {SHARD_SECONDS:.0f} s", f"{SHARD_SECONDS / cost:,.0f}", "10,000")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--otb", required=True, help="a manifest with folders of images")
    parser.add_argument("--clips", type=int, default=100_000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    main(
        {"clips": many_clips, "planning": planning, "long": long_video, "latency": latency, "driver": driver_cost},
        parser,
    )
