"""What every tracker is given, and what it answers.

A box is x, y, w, h in pixels. Pixel centres are whole numbers, so a box's centre is x + (w - 1) / 2.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from trackfleet.errors import InputError

LARGEST_BOX_IN_FRAMES = 4


class Box(NamedTuple):
    x: float
    y: float
    w: float
    h: float


def checked_box(values: Iterable[float], width: int, height: int) -> Box:
    """A first box that can be tracked in a frame of this size, or InputError."""
    try:
        box = Box(*map(float, values))
    except (TypeError, ValueError):
        raise InputError(f"the first box must be four numbers, x, y, w, h, not {values!r}") from None
    shown = ", ".join(f"{value:g}" for value in box)
    if not all(map(math.isfinite, box)) or box.w <= 0 or box.h <= 0:
        raise InputError(f"the first box ({shown}) has no area")
    if box.x >= width or box.y >= height or box.x + box.w <= 0 or box.y + box.h <= 0:
        raise InputError(f"the first box ({shown}) is outside the frame of {width} x {height}")
    if box.w > LARGEST_BOX_IN_FRAMES * width or box.h > LARGEST_BOX_IN_FRAMES * height:
        raise InputError(
            f"the first box ({shown}) is over {LARGEST_BOX_IN_FRAMES} times the frame of {width} x {height}"
        )
    return box


class Status(StrEnum):
    TRACKED = "tracked"
    UNCERTAIN = "uncertain"
    LOST = "lost"


class Estimate(NamedTuple):
    """A tracker's answer for one frame. `confidence` runs from 0 to 1."""

    box: Box
    confidence: float
    status: Status


class Frame(Protocol):
    """A read-only RGB picture. An array of height x width x 3 bytes is one.

    A decoded video frame converts only the pixels that are asked for, so take `frame[top:bottom:n, left:right:n]`
    with the smallest region and the largest stride that will do.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, region: tuple[slice, slice], /) -> NDArray[np.uint8]: ...


class Settings(BaseModel):
    """A tracker's typed settings. A misspelt name is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Start(NamedTuple):
    """Where a target begins. The box has an area and overlaps the frame; all randomness comes from `seed`."""

    frame: Frame
    box: Box
    seed: int = 0
    device: str = "cpu"


class Follower(ABC):
    """One tracker's state for one target. The first line of a subclass's docstring describes it to users."""

    settings_type: ClassVar[type[Settings]] = Settings
    wants_gpu: ClassVar[bool] = False
    frame_seconds: ClassVar[float] = 0.001
    """The rough cost of one frame on one core, by which shards are sized."""

    @abstractmethod
    def __init__(self, settings: Any, start: Start) -> None: ...

    @abstractmethod
    def update(self, frame: Frame) -> Estimate:
        """Find the target in the next frame, which has the size of the first."""

    @classmethod
    def step(cls, followers: Sequence[Self], frames: Sequence[Frame]) -> list[Estimate]:
        """Advance followers with equal settings by one frame each. Trackers that gain from batches override this."""
        return [follower.update(frame) for follower, frame in zip(followers, frames, strict=True)]

    @classmethod
    def batch_size(cls, settings: Any, device: str) -> int:
        """How many followers one `step` should be given."""
        return 1

    @classmethod
    def can_use_gpu(cls) -> bool:
        """Asked on a worker that was given a GPU: whether the libraries installed there can drive it."""
        return cls.wants_gpu

    @classmethod
    def prepare(cls, settings: Any) -> str:
        """Make this machine ready, or raise UsageError. Returns a digest of the files that the settings name."""
        return ""
