"""The worker's side of a task: runs the function and reports its pulse to the driver."""

import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import ray

from trackfleet.cluster.pulse import Pulse
from trackfleet.errors import TrackfleetError

_first_gpus: list[Any] = []


class Beat(NamedTuple):
    node: str
    done: int = 0
    focus: Any = None
    retiring: bool = False
    """The process is about to end through no fault of the task."""


class Board:
    """An actor beside the driver that keeps each task's latest beat."""

    def __init__(self) -> None:
        self._beats: dict[int, Beat] = {}

    def note(self, task: int, beat: Beat) -> None:
        self._beats[task] = beat

    def drain(self) -> dict[int, Beat]:
        beats, self._beats = self._beats, {}
        return beats


def watched(board: Any, task: int, interval: float, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(pulse, *arguments)`. An error meant for the user is returned, so that it arrives as it was raised."""
    node, gpus = ray.get_runtime_context().get_node_id(), ray.get_gpu_ids()
    _first_gpus[:] = _first_gpus or gpus
    # CUDA stays with the device that a process saw first, so a process that is given another must make way.
    retiring = bool(gpus) and gpus != _first_gpus
    ray.get(board.note.remote(task, Beat(node, retiring=retiring)))
    if retiring:
        os._exit(0)
    pulse, finished = Pulse(has_gpu=bool(gpus)), threading.Event()

    def beat() -> None:
        reported = (0, 0)
        while not finished.wait(interval):
            if reported != (pulse.done, pulse.steps) or pulse.is_excused():
                reported = (pulse.done, pulse.steps)
                board.note.remote(task, Beat(node, pulse.done, pulse.focus))

    threading.Thread(target=beat, name="pulse", daemon=True).start()
    try:
        return function(pulse, *arguments)
    except TrackfleetError as error:
        return error
    finally:
        finished.set()
