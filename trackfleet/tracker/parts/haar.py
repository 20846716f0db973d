"""Struck's 192 Haar features: six patterns at two sizes, on a grid of 4 x 4 places in the box."""

import itertools
from collections import Counter

import cv2
import numpy as np
from numpy import float32, int32, uint64
from numpy.typing import NDArray

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats, Pixels

HAAR_FEATURES = 192

_HALF, _THIRD = 1 / 2, 1 / 3
# Each pattern's largest possible response, and its rectangles in the unit square: left, top, width, height, weight.
_PATTERNS: tuple[tuple[float, list[tuple[float, float, float, float, int]]], ...] = (
    (1 / 2, [(0, 0, 1, _HALF, 1), (0, _HALF, 1, _HALF, -1)]),
    (1 / 2, [(0, 0, _HALF, 1, 1), (_HALF, 0, _HALF, 1, -1)]),
    (2 / 3, [(0, 0, _THIRD, 1, 1), (_THIRD, 0, _THIRD, 1, -2), (2 * _THIRD, 0, _THIRD, 1, 1)]),
    (2 / 3, [(0, 0, 1, _THIRD, 1), (0, _THIRD, 1, _THIRD, -2), (0, 2 * _THIRD, 1, _THIRD, 1)]),
    (1 / 2, [(x, y, _HALF, _HALF, 1 if x == y else -1) for x in (0, _HALF) for y in (0, _HALF)]),
    (3 / 4, [(0, 0, 1, 1, 1), (1 / 4, 1 / 4, _HALF, _HALF, -4)]),
)
_PLACES = (0.2, 0.4, 0.6, 0.8)
_SIDES = (0.2, 0.4)


class HaarFeatures:
    """The features of boxes of one size. Each is a weighted sum of a few entries of the integral image."""

    def __init__(self, width: int, height: int) -> None:
        taps: list[tuple[int, int, int]] = []
        ends, gains = [], []
        for y, x, side, (largest, rectangles) in itertools.product(_PLACES, _PLACES, _SIDES, _PATTERNS):
            corners: Counter[tuple[int, int]] = Counter()
            for left, top, across, down, weight in rectangles:
                columns = _extent(x + (left - 0.5) * side, across * side, width)
                rows = _extent(y + (top - 0.5) * side, down * side, height)
                for i, j in itertools.product((0, 1), (0, 1)):
                    corners[rows[i], columns[j]] += weight if i == j else -weight
            taps += [(*corner, weight) for corner, weight in corners.items() if weight]
            ends.append(len(taps))
            gains.append(1 / (255 * largest * side**2 * width * height))
        self._taps, self._ends, self._gains = np.array(taps, int32), np.array(ends), np.array(gains, float32)

    def __call__(self, gray: Pixels, corners: NDArray[np.int64], run: int = 1) -> Floats:
        """192 x (corners * run): the box at each (left, top) of `corners`, and the `run - 1` boxes to its right."""
        return _evaluate(cv2.integral(gray), self._taps, self._ends, self._gains, corners, run)  # type: ignore[arg-type]


def _extent(start: float, share: float, length: int) -> tuple[int, int]:
    first = int(start * length + 0.5)
    return first, min(first + int(share * length + 1e-6), length)


@kernel
def _evaluate(
    integral: NDArray[np.int32],
    taps: NDArray[np.int32],
    ends: NDArray[np.int64],
    gains: Floats,
    corners: NDArray[np.int64],
    run: int,
) -> Floats:
    flat, width = integral.reshape(integral.size), integral.shape[1]
    features = np.empty((ends.size, len(corners) * run), float32)
    sums = np.zeros(len(corners) * run, int32)
    for feature in range(ends.size):
        for tap in range(ends[feature - 1] if feature else 0, ends[feature]):
            weight = taps[tap, 2]
            for corner in range(len(corners)):
                source = (corners[corner, 1] + taps[tap, 0]) * width + corners[corner, 0] + taps[tap, 1]
                for box in range(run):
                    sums[uint64(corner * run + box)] += weight * flat[uint64(source + box)]
        for box in range(sums.size):
            features[feature, box] = float32(sums[box]) * gains[feature]
            sums[box] = 0
    return features
