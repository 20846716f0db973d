"""Histograms of oriented gradients, as in "Object Detection with Discriminatively Trained Part-Based Models".

The loops run over flat arrays with unsigned indices, which is what lets the compiler turn them into vector code.
"""

import math

import numpy as np
from numpy import float32, uint32, uint64
from numpy.typing import NDArray

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats, Pixels

HOG_CHANNELS = 31

_TAN_10, _TAN_30, _TAN_50, _TAN_70 = (float32(math.tan(math.radians(angle))) for angle in (10, 30, 50, 70))
_CLIP = float32(0.2)


def fhog(gray: Pixels, cell: int = 4) -> Floats:
    """The 31 fHOG channels of each cell, and its mean brightness in [-0.5, 0.5] as a 32nd.

    `gray` is height x width, or a stack of such patches, and the result is 32 x [patches x] rows x columns.
    Both sides must be whole numbers of cells, and at least two.
    """
    height, width = gray.shape[-2:]
    features = np.empty((HOG_CHANNELS + 1, *gray.shape[:-2], height // cell, width // cell), float32)
    _fhog(gray.ravel(), height, width, cell, features.ravel())
    return features


@kernel
def _fhog(gray: Pixels, height: int, width: int, cell: int, features: Floats) -> None:
    rows, columns, cells = height // cell, width // cell, gray.size // cell**2
    across, down = _gradients(gray, height, width)
    histograms = _vote(across, down, height, width, cell)
    norms = _block_norms(histograms, cells, rows, columns, cell)
    _normalize(histograms, norms, features)
    _brightness(gray, width, cell, features[HOG_CHANNELS * cells :])


@kernel
def _gradients(gray: Pixels, height: int, width: int) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """Twice the gradient: a central difference, or a doubled one-sided one on the border of a patch."""
    across, down = np.empty(gray.size, np.int16), np.empty(gray.size, np.int16)
    one, line = uint64(1), uint64(width)
    for at in range(one, uint64(gray.size - 1)):
        across[at] = gray[at + one] - gray[at - one]
    for at in range(line, uint64(gray.size - width)):
        down[at] = gray[at + line] - gray[at - line]
    for row in range(gray.size // width):
        first, last = uint64(row * width), uint64(row * width + width - 1)
        across[first] = 2 * (np.int16(gray[first + one]) - np.int16(gray[first]))
        across[last] = 2 * (np.int16(gray[last]) - np.int16(gray[last - one]))
    for patch in range(gray.size // (height * width)):
        for column in range(width):
            first = uint64(patch * height * width + column)
            last = first + uint64((height - 1) * width)
            down[first] = 2 * (np.int16(gray[first + line]) - np.int16(gray[first]))
            down[last] = 2 * (np.int16(gray[last]) - np.int16(gray[last - line]))
    return across, down


@kernel
def _shares(length: int, cell: int) -> tuple[NDArray[np.uint32], Floats]:
    """For each pixel along one axis: the later of the two cells that share its vote, and the two shares."""
    later, shares = np.empty(length, uint32), np.empty((length, 2), float32)
    last = length // cell - 1
    for pixel in range(length):
        position = (pixel + 0.5) / cell + 0.5
        later[pixel] = int(position)
        for side in range(2):
            receiver = int(position) - 1 + side
            share = 1 - abs(position - 1 - receiver)
            if receiver == 0 or receiver == last:
                share *= 8 / 7
            shares[pixel, side] = share / (cell * math.sqrt(2.0)) if 0 <= receiver <= last else 0.0
    return later, shares


@kernel
def _vote(across: NDArray[np.int16], down: NDArray[np.int16], height: int, width: int, cell: int) -> Floats:
    """Flat histograms of 18 orientations x cells."""
    columns, cells = width // cell, across.size // cell**2
    magnitude, plane = np.empty(across.size, float32), np.empty(across.size, uint32)
    for at in range(across.size):
        x, y = float32(across[at]), float32(down[at])
        run, rise = abs(x), abs(y)
        sector = float32(rise > run * _TAN_10) + float32(rise > run * _TAN_30)
        sector += float32(rise > run * _TAN_50) + float32(rise > run * _TAN_70)
        sector = float32(9) - sector if x < 0 else sector
        sector = float32(18) - sector if (y < 0) & (sector > 0) else sector
        magnitude[at] = np.sqrt(x * x + y * y)
        plane[at] = np.int32(sector) * cells

    # Shares outside the patch are zero, so the slack at both ends only keeps their writes in bounds.
    slack = columns + 1
    histograms = np.zeros(18 * cells + 2 * slack, float32)
    later_row, row_shares = _shares(height, cell)
    later_column, column_shares = _shares(width, cell)
    one, below = uint64(1), uint64(columns)
    for line in range(across.size // width):
        row = line % height
        origin = uint64((line // height * (height // cell) + later_row[row]) * columns)
        upper, lower = row_shares[row, 0], row_shares[row, 1]
        for column in range(width):
            pixel = uint64(line * width + column)
            corner = origin + plane[pixel] + later_column[column]
            left, right = magnitude[pixel] * column_shares[column, 0], magnitude[pixel] * column_shares[column, 1]
            histograms[corner] += upper * left
            histograms[corner + one] += upper * right
            histograms[corner + below] += lower * left
            histograms[corner + below + one] += lower * right
    return histograms[slack:-slack]


@kernel
def _block_norms(histograms: Floats, cells: int, rows: int, columns: int, cell: int) -> Floats:
    """4 x cells: the inverse norms of the four blocks of 2 x 2 cells that each cell belongs to."""
    energy = np.zeros(cells + columns + 1, float32)
    for orientation in range(9):
        for at in range(cells):
            unsigned = histograms[uint64(orientation * cells + at)] + histograms[uint64((orientation + 9) * cells + at)]
            energy[at] += unsigned * unsigned
    blocks = np.empty(cells, float32)
    epsilon = float32(1e-4 / (4 * cell**4))
    for at in range(cells):
        total = energy[at] + energy[uint64(at + 1)] + energy[uint64(at + columns)] + energy[uint64(at + columns + 1)]
        blocks[at] = float32(1) / np.sqrt(total + epsilon)
    norms = np.empty((4, cells), float32)
    for line in range(cells // columns):
        row = line % rows
        lower = (line - row + min(row, rows - 2)) * columns
        upper = (line - row + max(row - 1, 0)) * columns
        for column in range(columns):
            here, right, left = uint64(line * columns + column), min(column, columns - 2), max(column - 1, 0)
            norms[0, here], norms[1, here] = blocks[uint64(lower + right)], blocks[uint64(upper + right)]
            norms[2, here], norms[3, here] = blocks[uint64(lower + left)], blocks[uint64(upper + left)]
    return norms


@kernel
def _normalize(histograms: Floats, norms: Floats, features: Floats) -> None:
    cells = norms.shape[1]
    half = float32(0.5)
    for orientation in range(18):
        for at in range(cells):
            here = uint64(orientation * cells + at)
            total = float32(0)
            for block in range(4):
                total += min(histograms[here] * norms[block, at], _CLIP)
            features[here] = half * total
    for orientation in range(9):
        for at in range(cells):
            here = uint64(orientation * cells + at)
            unsigned = histograms[here] + histograms[here + uint64(9 * cells)]
            total = float32(0)
            for block in range(4):
                total += min(unsigned * norms[block, at], _CLIP)
            features[here + uint64(18 * cells)] = half * total
    for block in range(4):
        for at in range(cells):
            total = float32(0)
            for orientation in range(18):
                total += min(histograms[uint64(orientation * cells + at)] * norms[block, at], _CLIP)
            features[uint64((27 + block) * cells + at)] = float32(0.2357) * total


@kernel
def _brightness(gray: Pixels, width: int, cell: int, means: Floats) -> None:
    columns = width // cell
    sums = np.empty(width, uint32)
    for line in range(means.size // columns):
        for column in range(width):
            sums[column] = 0
        for row in range(line * cell, (line + 1) * cell):
            for column in range(width):
                sums[column] += gray[uint64(row * width + column)]
        for column in range(columns):
            total = 0
            for inside in range(cell):
                total += sums[uint64(column * cell + inside)]
            means[uint64(line * columns + column)] = float32(total) * float32(1 / (255 * cell**2)) - float32(0.5)
