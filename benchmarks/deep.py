"""CCFT beside the bare network: on one core and, where there is a GPU, as a whole job.

python -m benchmarks.deep [--backbone vgg16 --weights timm/vgg16.tv_in1k] [--otb otb30.csv]
"""

import argparse
import itertools
import os
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import trackfleet
from benchmarks.footage import read_shots
from benchmarks.harness import main, show, time_job, write_manifest
from trackfleet.io import synthetic
from trackfleet.io.media.source import open_source
from trackfleet.io.storage import Storage
from trackfleet.jobs.shard import use_one_thread
from trackfleet.metrics.geometry import overlap
from trackfleet.tracker.base import Box, Frame, Start
from trackfleet.tracker.ccft import Ccft, CcftSettings
from trackfleet.tracker.deep.runtime import lockstep_for

Arguments = argparse.Namespace
SCENES = 8
WARM_UP = 5
COMPARED_CLIPS, COMPARED_FRAMES = 4, 100


def given(arguments: Arguments) -> dict[str, Any]:
    return {key: value for key in ("backbone", "weights", "input_size") if (value := getattr(arguments, key))}


def settings_of(arguments: Arguments, precision: str) -> CcftSettings:
    return CcftSettings.model_validate(given(arguments) | {"precision": precision})


def seconds(work: Callable[..., object], *inputs: object) -> float:
    began = time.perf_counter()
    work(*inputs)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def bare_network(arguments: Arguments, device: str, precision: str, batch: int) -> Callable[[], object]:
    """One warm pass over patches that are on the device already."""
    settings = settings_of(arguments, precision)
    backbone, size = lockstep_for(settings, device).backbone, settings.input_size
    patches = torch.randint(256, (batch, size, size, 3), dtype=torch.uint8, device=device)
    run = torch.inference_mode()(lambda: backbone(patches))
    seconds(lambda: (run(), run()))
    return run


def warm_follower(arguments: Arguments, device: str, precision: str, count: int) -> tuple[Ccft, list[Frame]]:
    scene = synthetic.motion(WARM_UP + count)
    start = Start(scene[0], Box(*scene.boxes[0]), device=device)
    follower, frames = Ccft(settings_of(arguments, precision), start), list[Frame](scene)
    for frame in frames[1:WARM_UP]:
        follower.update(frame)
    return follower, frames[WARM_UP:]


def one_core(arguments: Arguments, scratch: Path) -> None:
    """Tracker and network take turns frame by frame, so that both meet the same conditions."""
    use_one_thread()
    networks = {precision: bare_network(arguments, "cpu", precision, 1) for precision in ("float32", "bfloat16")}
    best = min(networks, key=lambda precision: min(seconds(networks[precision]) for _ in range(3)))
    follower, frames = warm_follower(arguments, "cpu", "auto", arguments.cpu_frames)
    bare, tracker = 1 / np.mean([(seconds(networks[best]), seconds(follower.update, frame)) for frame in frames], 0)
    show(f"bare network on one core, in {best}", f"{bare:.1f} frames/s")
    show("ccft on one core", f"{tracker:.1f} frames/s")
    show("ccft / bare network", f"{tracker / bare:.0%}", "80% or more")


def whole_job(arguments: Arguments, scratch: Path) -> None:
    device = arguments.device
    if device == "cuda" and not torch.cuda.is_available():
        show("the whole job on a GPU", "no GPU")
        return
    use_one_thread()
    bare = 0.0
    for batch in (32, 64, 128) if device == "cuda" else (1,):
        network = bare_network(arguments, device, "auto", batch)
        bare = max(bare, 20 * batch / seconds(lambda run: [len(run()) for _ in range(20)], network))
    follower, frames = warm_follower(arguments, device, "float32", min(arguments.frames, 200))
    single = len(frames) / seconds(lambda: [follower.update(frame) for frame in frames])
    torch.cuda.empty_cache()

    clips = write_clips(scratch, arguments.targets, arguments.frames)
    settings = ",".join(f"{key}={value}" for key, value in given(arguments).items())
    options = "-t", f"ccft:{settings}".rstrip(":"), "--device", device, "--tasks-per-gpu", arguments.tasks_per_gpu
    short, full = (
        time_job(
            write_manifest(scratch / f"{count}.csv", (clip | {"last_frame": count - 1} for clip in clips)),
            scratch / f"results-{count}",
            *options,
        )
        for count in (arguments.frames // 5, arguments.frames)
    )
    steady = full.rate_after(short)
    show("device", torch.cuda.get_device_name() if device == "cuda" else device)
    show("bare network at its best batch size", f"{bare:,.0f} frames/s")
    show("ccft on one clip in float32, decoding excluded", f"{single:,.0f} frames/s")
    show(f"whole job on {arguments.targets} JPEG clips, start-up included", f"{full.rate:,.0f} frames/s")
    show("whole job in steady state", f"{steady:,.0f} frames/s")
    show("whole job / bare network", f"{steady / bare:.0%}", "50% or more on a GPU")
    show("whole job / one clip in float32", f"{steady / single:.1f}", "10 or more on a GPU")


def write_clips(folder: Path, targets: int, frames: int) -> list[dict[str, Any]]:
    """Each target has a folder of its own, so each is decoded. The folders share a few scenes' files."""
    clips: list[dict[str, Any]] = []
    for index in range(targets):
        source = folder / f"clip-{index}"
        if index < SCENES:
            scene = synthetic.motion(frames, seed=index)
            synthetic.write_images(source, scene)
            clips.append({"source": source, **Box(*scene.boxes[0])._asdict()})
        else:
            shutil.copytree(clips[index % SCENES]["source"], source, copy_function=os.link)
            clips.append(clips[index % SCENES] | {"source": source})
    return clips


def agreement(arguments: Arguments, scratch: Path) -> None:
    """One batch on the device, at its precision, against float32 on the CPU."""
    if arguments.device == "cuda" and not torch.cuda.is_available():
        show("agreement of GPU and CPU", "no GPU")
        return
    clips: list[tuple[Sequence[Frame], Box]] = []
    for shot in read_shots(arguments.otb)[:COMPARED_CLIPS] if arguments.otb else ():
        with open_source(shot.source, Storage()) as source:
            pictures = itertools.islice(source.frames(shot.first, shot.last), min(arguments.frames, COMPARED_FRAMES))
            clips.append(([picture.frame for picture in pictures], Box(*shot.box)))
    if not clips:
        scenes = (synthetic.zoom(min(arguments.frames, COMPARED_FRAMES), seed=seed) for seed in range(COMPARED_CLIPS))
        clips = [(list(scene), Box(*scene.boxes[0])) for scene in scenes]
    boxes = []
    for device, precision in ((arguments.device, "auto"), ("cpu", "float32")):
        settings = settings_of(arguments, precision)
        followers = [Ccft(settings, Start(frames[0], box, device=device)) for frames, box in clips]
        moments = zip(*(frames[1:] for frames, _ in clips), strict=False)
        boxes.append(np.array([estimate.box for frames in moments for estimate in Ccft.step(followers, frames)]))
    kind = "real" if arguments.otb else "generated"
    show(
        f"mean IoU of {arguments.device} with the CPU in float32, {kind} clips", f"{overlap(*boxes).mean():.3f}", "0.9"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone")
    parser.add_argument("--weights")
    parser.add_argument("--input-size", type=int)
    parser.add_argument("--otb", type=Path, help="a manifest of real clips on which to compare the GPU with the CPU")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="of the job and the agreement")
    parser.add_argument("--targets", type=int, default=256)
    parser.add_argument("--frames", type=int, default=750, help="of each clip of the job")
    parser.add_argument("--tasks-per-gpu", type=int, default=4)
    parser.add_argument("--cpu-frames", type=int, default=100)
    try:
        main({"core": one_core, "job": whole_job, "agreement": agreement}, parser)
    except trackfleet.UsageError as error:
        raise SystemExit(str(error)) from None
