"""Runs the `trackfleet` command as a user would, and prints each figure beside its target."""

import argparse
import csv
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

COMMAND = [sys.executable, "-m", "trackfleet"]


class Timing(NamedTuple):
    seconds: float
    """From starting the command until it has exited."""
    working_seconds: float
    """From the first shard to the last."""
    frames: int
    driver_bytes: int
    worker_bytes: int

    @property
    def rate(self) -> float:
        return self.frames / self.seconds

    def rate_after(self, start: "Timing") -> float:
        """The steady state. The smaller job `start` also waits for workers to load their modules and kernels."""
        return (self.frames - start.frames) / (self.working_seconds - start.working_seconds)


def time_job(source: object, out: object, *options: object) -> Timing:
    """Memory is the peak resident size of the driver, and of the largest worker."""
    arguments = [*COMMAND, "run", *map(str, (source, "--out", out, "--json", *options))]
    driver_bytes = worker_bytes = 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        driver = subprocess.Popen(arguments, stdout=output, stderr=errors)
        while driver.returncode is None:
            with suppress(psutil.Error, OSError):
                driver_bytes = max(driver_bytes, _peak_bytes(driver.pid))
                for child in psutil.Process(driver.pid).children(recursive=True):
                    if child.name().startswith("ray::watched"):
                        worker_bytes = max(worker_bytes, _peak_bytes(child.pid))
            with suppress(subprocess.TimeoutExpired):
                driver.wait(0.5)
        seconds = time.perf_counter() - began
        errors.seek(0)
        output.seek(0)
        log = errors.read()
        if driver.returncode:
            raise SystemExit(log)
        frames = sum(tracker["frames"] for tracker in json.load(output)["trackers"].values())
    working = re.search(r"^Tracked .* in ([\d,.]+) s", log, re.MULTILINE)
    return Timing(seconds, float(working[1].replace(",", "")) if working else 0, frames, driver_bytes, worker_bytes)


def write_manifest(path: Path, rows: Iterable[Mapping[str, Any]]) -> Path:
    rows = iter(rows)
    first = next(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(first))
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)
    return path


def show(what: str, figure: str, target: str = "") -> None:
    print(f"{what:66} {figure:>22}" + (f"   target: {target}" if target else ""), flush=True)


def main(parts: Mapping[str, Callable[[Any, Path], None]], parser: argparse.ArgumentParser) -> None:
    """Run the parts that the command line names, each with a scratch folder."""
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        with tempfile.TemporaryDirectory(prefix="trackfleet-benchmark-") as scratch:
            parts[name](arguments, Path(scratch))


def _peak_bytes(pid: int) -> int:
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) * 1024 if peak else 0
