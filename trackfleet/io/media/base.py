"""What every kind of source offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from trackfleet.errors import InputError, cannot_read

MAX_PIXELS = 8192 * 8192
"""The largest frame that is decoded. 8K video has half as many pixels."""


class Pixels(Protocol):
    """A read-only RGB picture, of which `pixels[top:bottom:n, left:right:n]` is an array of bytes."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, region: tuple[slice, slice], /) -> NDArray[np.uint8]: ...


class Picture(NamedTuple):
    index: int  # type: ignore[assignment]
    """The 0-based position in the source."""
    time: float | None
    """Seconds since the first shown frame. Images have none."""
    frame: Pixels


class SourceInfo(NamedTuple):
    """The size is as a player shows it. `frames` may be an estimate."""

    width: int
    height: int
    frames: int
    fps: float | None


class Source(ABC):
    """An open video, folder of images or zip of images. Every fault of its files is an InputError that names them."""

    url: str

    @property
    @abstractmethod
    def length(self) -> int | None:
        """The exact number of frames, where it is known without reading the whole source."""

    @abstractmethod
    def describe(self) -> SourceInfo:
        """What the headers and the first frame say."""

    @abstractmethod
    def frame_at(self, seconds: float) -> int:
        """The frame nearest to a time since the first frame."""

    @abstractmethod
    def frames(self, first: int = 0, last: int | None = None) -> Iterator[Picture]:
        """Frames `first` to `last`, inclusive, or to the end. A new call ends the iterator of the call before it.

        Frames stay valid after the iterator has moved on, and threads may share them.
        """

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def naming_faults(url: str) -> Iterator[None]:
    """Turn the faults of one file into an InputError. Those of the whole store are not OSErrors, and pass."""
    try:
        yield
    except OSError as error:
        raise InputError(cannot_read(url, error)) from None


def ended_early(url: str, length: int, wanted: int) -> InputError:
    return InputError(f"{url} has {length} frames, numbered from 0, so it has no frame {wanted}")


def check_size(url: str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{url} is {width}x{height}, over the limit of {MAX_PIXELS:,} pixels a frame")


def check_same_size(where: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape != expected:
        raise InputError(f"{where} is {shape[1]}x{shape[0]}, but earlier frames are {expected[1]}x{expected[0]}")
