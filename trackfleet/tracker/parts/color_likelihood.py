"""How likely each pixel is to be the target's, by its colour alone, as in the Staple tracker of Bertinetto et al.

A map of bins has two points per cell along each axis. Sizes and offsets are given in cells.
"""

import math

import numpy as np
from numpy import float32, uint64
from numpy.typing import NDArray

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats, Pixels
from trackfleet.tracker.parts.cell_features import halve

Bins = NDArray[np.uint16]

_BINS = 16**3
_EDGE_DISCOUNT = 0.8
_UNSEEN = float32(1e-5)
_ABOVE_DENORMAL = float32(1e-10)


def likelihood(histograms: Floats, bins: Bins) -> Floats:
    """Each cell's mean, from 0 to 1. A colour that neither histogram has seen gets one third."""
    target, ring = histograms
    return halve(((target + _UNSEEN) / (target + ring + 3 * _UNSEEN)).take(bins))


@kernel
def color_bins(patch: Pixels) -> Bins:
    """The histogram bin of one pixel in each 2 x 2 block. They take turns, so that the map is not shifted."""
    bins = np.empty((patch.shape[0] // 2, patch.shape[1] // 2), np.uint16)
    for row in range(bins.shape[0]):
        for column in range(bins.shape[1]):
            y, x = uint64(2 * row + column % 2), uint64(2 * column + row % 2)
            bins[row, column] = (patch[y, x, 0] >> 4) | (patch[y, x, 1] >> 4 << 4) | (patch[y, x, 2] >> 4 << 8)
    return bins


@kernel
def color_histograms(bins: Bins, right: float, down: float, width: float, height: float) -> Floats:
    """Those of a box and of the ring around it, each summing to 1. The box's edges, often background, count less."""
    rows, columns = bins.shape
    x, y, margin = (columns - 1) / 2 + 2 * right, (rows - 1) / 2 + 2 * down, math.sqrt(width * height)
    histograms = np.zeros((2, _BINS), float32)
    inside = outside = 1e-9
    for row in range(max(0, math.ceil(y - height - margin)), min(rows, int(y + height + margin) + 1)):
        for column in range(max(0, math.ceil(x - width - margin)), min(columns, int(x + width + margin) + 1)):
            u, v = (column - x) / width, (row - y) / height
            if abs(u) > 1 or abs(v) > 1:
                histograms[1, bins[row, column]] += 1
                outside += 1
            else:
                weight = max(0.0, 1 - _EDGE_DISCOUNT * (u * u + v * v))
                histograms[0, bins[row, column]] += weight
                inside += weight
    for index in range(_BINS):
        histograms[0, index] = histograms[0, index] * float32(1 / inside) + _ABOVE_DENORMAL
        histograms[1, index] = histograms[1, index] * float32(1 / outside) + _ABOVE_DENORMAL
    return histograms
