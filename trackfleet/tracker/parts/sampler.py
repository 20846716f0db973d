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
_MARGIN = 1.05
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
        self._rows, self._columns = (height - 1) // stride + 1, (width - 1) // stride + 1
        self._top = self._left = self._bottom = self._right = 0
        self._pixels: Pixels

    def window(self, window: Window, pose: Pose) -> Pixels:
        """The patch under `window` at the target's position and scale."""
        return self.patch(pose.x, pose.y, window.step * pose.scale, window.shape)

    def patch(self, x: float, y: float, step: float, shape: tuple[int, int], aspect: float = 1.0) -> Pixels:
        """An upright RGB patch of `shape` (height, width) centred on (x, y). Its vertical step is `step * aspect`."""
        return self.warp(x, y, (step, 0.0, 0.0, step * aspect), shape)

    def warp(self, x: float, y: float, axes: tuple[float, float, float, float], shape: tuple[int, int]) -> Pixels:
        """With axes (a, b, c, d), the pixel (u, v) from the middle shows the frame at (x + au + bv, y + cu + dv).

        Edge pixels repeat outside the frame.
        """
        height, width = shape
        stride = self._stride
        x, y, a, b, c, d = (
            x / stride,
            y / stride,
            axes[0] / stride,
            axes[1] / stride,
            axes[2] / stride,
            axes[3] / stride,
        )
        u, v = (width - 1) / 2, (height - 1) / 2
        across, down = abs(a) * u + abs(b) * v + 1, abs(c) * u + abs(d) * v + 1
        if not (
            self._left <= x - across < x + across < self._right and self._top <= y - down < y + down < self._bottom
        ):
            self._fetch(x, y, across * _MARGIN, down * _MARGIN)
        mapping = np.array(((a, b, x - a * u - b * v - self._left), (c, d, y - c * u - d * v - self._top)))
        return cv2.warpAffine(self._pixels, mapping, (width, height), None, _BILINEAR, cv2.BORDER_REPLICATE)  # type: ignore[return-value]

    def _fetch(self, x: float, y: float, across: float, down: float) -> None:
        left, right, before, after = _span(x, across, self._columns)
        top, bottom, above, below = _span(y, down, self._rows)
        stride = self._stride
        pixels = self._frame[
            top * stride : (bottom - 1) * stride + 1 : stride, left * stride : (right - 1) * stride + 1 : stride
        ]
        if pixels.strides[1:] != (3, 1):
            pixels = _packed(pixels)
        if before or after or above or below:  # warpAffine repeats edges too, but several times more slowly.
            pixels = cv2.copyMakeBorder(pixels, above, below, before, after, cv2.BORDER_REPLICATE)  # type: ignore[assignment]
        self._left, self._right, self._top, self._bottom = left - before, right + after, top - above, bottom + below
        self._pixels = pixels


def _span(middle: float, reach: float, length: int) -> tuple[int, int, int, int]:
    """Along one axis: the start and stop of the pixels that exist, and how many to add before and after them."""
    first, end = math.floor(middle - reach), math.ceil(middle + reach) + 1
    start, stop = min(max(first, 0), length - 1), min(max(end, 1), length)
    return start, stop, min(max(start - first, 0), length), min(max(end - stop, 0), length)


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
