"""Comparisons between two N x 4 arrays of boxes, row by row. A box is x, y, w, h and covers [x, x + w) x [y, y + h)."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def usable(boxes: Floats) -> Flags:
    """Which rows are four finite numbers with an area."""
    return np.isfinite(boxes).all(axis=1) & (boxes[:, 2] > 0) & (boxes[:, 3] > 0)


@np.errstate(all="ignore")
def overlap(a: Floats, b: Floats) -> Floats:
    """Intersection over union, from 0 to 1. It is 0 where either box is not usable."""
    sides = np.maximum(np.minimum(a[:, :2] + a[:, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, :2], b[:, :2]), 0)
    shared = sides[:, 0] * sides[:, 1]
    ratio = shared / (a[:, 2] * a[:, 3] + b[:, 2] * b[:, 3] - shared)
    # Rounding can put a box's overlap with itself just above 1, which would clear the last threshold.
    return np.minimum(np.fmax(ratio, 0), 1)


@np.errstate(all="ignore")
def center_error(a: Floats, b: Floats, unit: Floats | float = 1.0) -> Floats:
    """The distance between the centres, NaN where a box is. An N x 2 `unit` divides the x and y offsets first."""
    offsets = ((a[:, :2] + (a[:, 2:] - 1) / 2) - (b[:, :2] + (b[:, 2:] - 1) / 2)) / unit
    offsets *= offsets
    return np.sqrt(offsets[:, 0] + offsets[:, 1])


def slide_inside(boxes: Floats, frame_size: tuple[int, int]) -> Floats:
    """Move each top-left corner into the frame, then cut what still hangs over."""
    corner = np.minimum(np.maximum(boxes[:, :2], 0), frame_size)
    return np.concatenate([corner, np.minimum(np.maximum(boxes[:, 2:], 0), frame_size - corner)], axis=1)


def crop(boxes: Floats, frame_size: tuple[int, int]) -> Floats:
    """The part of each box that lies in the frame."""
    corner = np.maximum(boxes[:, :2], 0)
    return np.concatenate([corner, np.minimum(boxes[:, :2] + boxes[:, 2:], frame_size) - corner], axis=1)


def round_half_away(values: Floats) -> Floats:
    """MATLAB's rounding, on which OTB's protocols rest."""
    return np.copysign(np.floor(np.abs(values) + 0.5), values)


def resize(boxes: Floats, sizes: Floats) -> Floats:
    """Boxes of the given sizes about the same centres, in whole pixels."""
    return round_half_away(np.concatenate([boxes[:, :2] + boxes[:, 2:] / 2 - sizes / 2, sizes], axis=1))
