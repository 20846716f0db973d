"""Trackers for tests, written as a user would write a plug-in."""

import ctypes
import errno
import os
import signal
import time
from pathlib import Path

from trackfleet import Estimate


class Probe:
    """Drifts with the brightness of each frame, so that its boxes show which frames it saw.

    On the target whose first box has x == `victim`, it commits `fault` at the third frame.
    """

    frame_seconds = 0.0005

    def __init__(self, log="", fault="", victim=-1, delay=0.0, lost_from=10**9):
        self.log, self.fault, self.victim, self.delay, self.lost_from = log, fault, victim, delay, lost_from

    def init(self, frame, box):
        self.first, self.box, self.frames = box[0], list(box), 0
        if self.log:
            with open(self.log, "a") as file:
                print(f"{box[0]:g}", file=file)

    def update(self, frame):
        self.frames += 1
        time.sleep(self.delay)
        if self.first == self.victim and self.frames == 2:
            getattr(self, self.fault)()
        self.box[0] += float(frame[::8, ::8].mean()) / 1000
        frame[:] = 0
        is_lost = self.frames >= self.lost_from
        return Estimate(self.box, 0.0 if is_lost else 0.9, "lost" if is_lost else "tracked")

    def fail(self):
        raise RuntimeError("no luck")

    def fail_once(self):
        if self._first_time():
            self.fail()

    def segfault(self):
        ctypes.string_at(0)

    def hang(self):
        ctypes.PyDLL(None).sleep(10_000)  # Holds the GIL, as a stuck C call would.

    def exhaust_memory(self):
        hoard = []
        while True:
            hoard.append(b"x" * (50 << 20))
            time.sleep(0.02)
            assert len(hoard) < 100, "nothing stopped the hoarding"

    def fill_disk(self):
        def full(_):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        os.fsync = full

    def die_before_commit(self):
        """Kill this worker, once, between its trajectories and its metrics."""
        from trackfleet.jobs import recording

        if self._first_time():
            recording.write_metrics = lambda *_: os.kill(os.getpid(), signal.SIGKILL)

    def _first_time(self):
        marker = Path(self.log + ".once")
        was_there = marker.exists()
        marker.touch()
        return not was_there


class Slow(Probe):
    frame_seconds = 0.02

    def __init__(self, log="", fault="", victim=-1, delay=0.02):
        super().__init__(log, fault, victim, delay)


class Deep(Probe):
    """Reports its device and node in the log."""

    wants_gpu = True

    def __init__(self, log, device):
        import ray

        super().__init__()
        with open(log, "a") as file:
            print(device, ray.get_runtime_context().get_node_id(), file=file)
