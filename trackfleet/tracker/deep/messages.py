"""What a target on the host and the filter on the device say to each other."""

from typing import Any, NamedTuple, Protocol

from trackfleet.tracker.parts.arrays import Pixels, Spectra

GPU_PIECE = 32
"""The most targets in one tensor on a GPU."""


class Lesson(NamedTuple):
    """Where the target was in the last patch and how much around it to learn, as shares of the patch; and the rate."""

    x: float
    y: float
    width: float
    height: float
    rate: float


class Query(NamedTuple):
    state: Any
    """The last answer's state or, for a new target, its first patch."""
    lesson: Lesson
    patch: Pixels


class Answer(NamedTuple):
    state: Any
    response: Spectra
    """Coefficients for frequencies -K..K down and 0..K across, before they are multiplied by the label's."""


class Client(Protocol):
    """A target's side of a pass. Both methods may be called from any thread, and `ask` more than once."""

    def ask(self) -> Query: ...

    def take(self, answer: Answer) -> None: ...
