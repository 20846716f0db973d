"""How a running function shows that it is moving."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Pulse:
    """A task that changes neither `done` nor `steps` for long is taken to hang."""

    has_gpu: bool = False
    done: int = 0
    """Units of work finished, for the progress display."""
    steps: int = 0
    """Any other movement."""
    focus: Any = None
    """What the task is working on, which the driver learns if it dies."""
    is_excused: Callable[[], bool] = bool
    """Whether it stands still for a good reason."""

    def step(self) -> None:
        self.steps += 1
