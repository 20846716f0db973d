"""Cutting patches out of a frame, touching as few of its pixels as will do."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trackfleet.compiled import kernel
from trackfleet.tracker.base import Frame
from trackfleet.tracker.parts.arrays import Pixels
from trackfleet.tracker.parts.pose import Pose, Window

_PIXELS_PER_STEP = 1.5
_MARGIN = 0.06
_BILINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_GRAY_TOLERANCE = 3


class View:
    """One frame, seen at the detail that patches of about `step` image pixels per model pixel need.

    The first patch fetches its region with a margin, so that later patches nearby find their pixels ready.
    """

    def __init__(self, frame: Frame, step: float) -> None:
        self._frame = frame
        height, width = frame.shape[:2]
        self._stride = stride = max(1, round(step / _PIXELS_PER_STEP))
        # From here on, positions count the pixels of frame[::stride, ::stride].
        self._last_row, self._last_column = (height - 1) // stride, (width - 1) // stride
        self._top = self._left = 0
        self._bottom = self._right = -1
        self._pixels: Pixels

    def patch(self, x: float, y: float, step: float, shape: tuple[int, int]) -> Pixels:
        """An RGB patch of `shape` (height, width) centred on (x, y). Edge pixels repeat outside the frame."""
        height, width = shape
        stride = self._stride
        step /= stride
        across, down = step * (width - 1), step * (height - 1)
        left, top = x / stride - across / 2, y / stride - down / 2
        if (
            self._bottom < 0
            or (left < self._left > 0)
            or (top < self._top > 0)
            or (left + across > self._right < self._last_column)
            or (top + down > self._bottom < self._last_row)
        ):
            self._fetch(left, top, across, down)
        mapping = np.array(((step, 0.0, left - self._left), (0.0, step, top - self._top)))
        return cv2.warpAffine(self._pixels, mapping, (width, height), None, _BILINEAR, cv2.BORDER_REPLICATE)  # type: ignore[return-value]

    def window(self, window: Window, pose: Pose) -> Pixels:
        """The patch under `window` at the target's position and scale."""
        return self.patch(pose.x, pose.y, window.step * pose.scale, window.shape)

    def _fetch(self, left: float, top: float, across: float, down: float) -> None:
        self._left, self._right = _span(left, across, self._last_column)
        self._top, self._bottom = _span(top, down, self._last_row)
        stride = self._stride
        pixels = self._frame[
            self._top * stride : self._bottom * stride + 1 : stride,
            self._left * stride : self._right * stride + 1 : stride,
        ]
        self._pixels = pixels if pixels.strides[1:] == (3, 1) else _packed(pixels)


def _span(first: float, length: float, last: int) -> tuple[int, int]:
    margin = _MARGIN * length
    return min(max(math.floor(first - margin), 0), last), min(max(math.ceil(first + length + margin), 0), last)


@kernel
def _packed(pixels: Pixels) -> Pixels:
    """A contiguous copy. NumPy's own is several times slower on runs of three bytes."""
    height, width, _ = pixels.shape
    packed = np.empty((height, width, 3), np.uint8)
    for row in range(height):
        for column in range(width):
            for channel in range(3):
                packed[row, column, channel] = pixels[row, column, channel]
    return packed


def to_gray(patch: Pixels) -> Pixels:
    return cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)  # type: ignore[return-value]


def has_color(frame: Frame) -> bool:
    """Whether the channels differ by more than a codec's rounding. Gray video is often stored as RGB."""
    stride = max(1, min(frame.shape[:2]) // 120)
    pixels: NDArray[Any] = frame[::stride, ::stride].astype(np.int16)
    return bool(np.abs(pixels[..., 1:] - pixels[..., :-1]).max() > _GRAY_TOLERANCE)
