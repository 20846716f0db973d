"""One driver at a time: who writes to an output folder, and how far it has come.

Each driver creates the next numbered file in `_drivers/` and rewrites it every few seconds. The highest number holds
the folder. Whoever finds a higher number than its own must stop writing.
"""

import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

import psutil

from trackfleet.errors import JobStoppedError, UsageError
from trackfleet.io.output import Output, to_json

HEARTBEAT_SECONDS = 3.0
SILENCE_SECONDS = 15.0
"""How long a driver on another machine must be silent before its place is taken."""
_FOLDER = "_drivers"


class Lease:
    """Holds an output folder until it is released."""

    def __init__(self, output: Output) -> None:
        self._output = output.with_patience(0)
        previous = _generations(output)
        if previous:
            _wait_until_free(output, previous[-1])
        self.generation = previous[-1] + 1 if previous else 1
        self.progress: dict[str, Any] = {}
        self._identity = {"token": uuid.uuid4().hex, "started": time.time(), **_process(psutil.Process())}
        if not output.storage.create(output.locate(_name(self.generation)), to_json(self._record("running"))):
            raise UsageError(f"another driver has just started on {output.url}")
        for generation in previous:
            output.delete(_name(generation))
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="lease", daemon=True)
        self._heart.start()

    def release(self, state: str) -> None:
        self._released.set()
        self._heart.join(HEARTBEAT_SECONDS)
        self._renew(state)

    def _record(self, state: str) -> dict[str, Any]:
        return {"state": state, "updated": time.time(), **self._identity, **self.progress}

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            self._renew("running")

    def _renew(self, state: str) -> None:
        """A file that has gone is not written again. Whether a fault stops the job is for its own writes to decide."""
        with suppress(JobStoppedError, OSError):
            if self._output.storage.exists(self._output.locate(_name(self.generation))):
                self._output.write_json(_name(self.generation), self._record(state))


def check_held(output: Output, generation: int) -> None:
    """Raise JobStoppedError unless the driver of `generation` still holds the folder."""
    try:
        generations = _generations(output)
    except OSError as error:
        raise JobStoppedError(f"cannot list {output.url}: {error.strerror or error}") from error
    if generations[-1:] != [generation]:
        raise JobStoppedError(f"{output.url} was taken over by another driver, or removed")


def last_driver(output: Output) -> dict[str, Any] | None:
    """What the latest driver last wrote. Its state is running, finished, stopped, or died."""
    generations = _generations(output)
    record = output.read_json(_name(generations[-1])) if generations else None
    if record and record["state"] == "running":
        alive = _alive_here(record)
        if alive is False or (alive is None and time.time() - record["updated"] > 4 * SILENCE_SECONDS):
            record["state"] = "died"
    return record


def _name(generation: int) -> str:
    return f"{_FOLDER}/{generation:06d}.json"


def _generations(output: Output) -> list[int]:
    return sorted(int(name[:-5]) for name in output.names_in(_FOLDER) if re.fullmatch(r"\d{6,}\.json", name))


def _process(process: psutil.Process) -> dict[str, Any]:
    return {"host": socket.gethostname(), "pid": process.pid, "process_started": process.create_time()}


def _alive_here(record: dict[str, Any]) -> bool | None:
    """Whether the driver's process lives, or None if it ran on another machine."""
    if record["host"] != socket.gethostname():
        return None
    try:
        process = psutil.Process(record["pid"])
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - record["process_started"]) < 2
    except psutil.NoSuchProcess:
        return False


def _wait_until_free(output: Output, generation: int) -> None:
    """Clocks differ between machines, so a driver counts as alive only if its file is seen to change."""
    first = record = output.read_json(_name(generation))
    deadline = time.monotonic() + SILENCE_SECONDS
    while record and record["state"] == "running" and _alive_here(record) is not False:
        if record != first:
            raise UsageError(f"another driver (process {record['pid']} on {record['host']}) is writing to {output.url}")
        if time.monotonic() > deadline:
            return
        time.sleep(0.5)
        record = output.read_json(_name(generation))
