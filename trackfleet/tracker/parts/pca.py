"""Compressing feature channels onto the principal components of a running template."""

import math

import numpy as np
from numpy import float32, uint64

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats


def principal_axes(features: Floats, count: int) -> Floats:
    """count x channels: the leading eigenvectors of the channels' Gram matrix. No mean is removed."""
    matrix = features.reshape(len(features), -1).astype(np.float64)
    return np.ascontiguousarray(np.linalg.eigh(matrix @ matrix.T)[1].T[::-1][:count], float32)


class CompressedTemplate:
    """A running average of uncompressed features, with a basis that follows its leading components.

    The template changes little between frames, so one step of subspace iteration keeps the basis up with it.
    """

    def __init__(self, features: Floats, dimensions: int) -> None:
        self.template = features.copy()
        self.basis = principal_axes(features, dimensions)

    def learn(self, features: Floats, rate: float, right: float = 0.0, down: float = 0.0) -> None:
        """Learn from features whose target lies `right` and `down` of their middle, in cells."""
        _blend_shifted(self.template, features, rate, right, down)

    def follow(self) -> None:
        """Bring the basis up to date with the template."""
        _iterate(self.template.reshape(len(self.template), -1), self.basis)

    def project(self, features: Floats, window: Floats, out: Floats) -> None:
        """Write the compressed and windowed `features` to `out`, which is dimensions x rows x columns."""
        _project(self.basis, features, window, out)


@kernel
def _blend_shifted(template: Floats, features: Floats, rate: float, right: float, down: float) -> None:
    """Blend in the features, moved back bilinearly. Cells that would come from outside them stay as they are."""
    channels, rows, columns = template.shape
    cells = rows * columns
    whole_x, whole_y = math.floor(right), math.floor(down)
    part_x, part_y = float32(right - whole_x), float32(down - whole_y)
    top, bottom = max(0, -whole_y), min(rows, rows - math.ceil(down))
    left, end = max(0, -whole_x), min(columns, columns - math.ceil(right))
    rates = np.zeros(cells, float32)
    for row in range(top, bottom):
        for column in range(left, end):
            rates[uint64(row * columns + column)] = rate
    first, count = top * columns + left, (bottom - top - 1) * columns + end - left
    beside, below = uint64(math.ceil(right) - whole_x), uint64((math.ceil(down) - whole_y) * columns)
    old, new = template.reshape(template.size), features.reshape(features.size)
    for channel in range(channels):
        for index in range(count):
            at = uint64(channel * cells + first + index)
            source = uint64(channel * cells + first + index + whole_y * columns + whole_x)
            upper = new[source] + part_x * (new[source + beside] - new[source])
            lower = new[source + below] + part_x * (new[source + below + beside] - new[source + below])
            old[at] += rates[uint64(first + index)] * (upper + part_y * (lower - upper) - old[at])


@kernel
def _project(basis: Floats, features: Floats, window: Floats, out: Floats) -> None:
    cells = window.size
    projected, weights = out.reshape(len(out), cells), window.reshape(cells)
    np.dot(basis, features.reshape(len(features), cells), projected)
    for axis in range(len(out)):
        for at in range(cells):
            projected[axis, at] *= weights[at]


@kernel
def _iterate(template: Floats, basis: Floats) -> None:
    count, channels = basis.shape
    projected = np.empty((count, template.shape[1]), float32)
    np.dot(basis, template, projected)
    axes = np.empty((count, channels))
    shift = 1e-12
    for axis in range(count):
        for channel in range(channels):
            total = float32(0)
            for at in range(template.shape[1]):
                total += projected[axis, at] * template[channel, at]
            axes[axis, channel] = total
            shift = max(shift, 1e-5 * abs(float(total)))
    # Shifting the eigenvalues leaves the eigenvectors alone, and keeps the old axes where the template has no rank.
    for axis in range(count):
        for channel in range(channels):
            axes[axis, channel] += shift * basis[axis, channel]
        for earlier in range(axis + 1):
            overlap = 0.0
            for channel in range(channels):
                overlap += axes[axis, channel] * axes[earlier, channel]
            for channel in range(channels):
                if earlier < axis:
                    axes[axis, channel] -= overlap * axes[earlier, channel]
                else:
                    axes[axis, channel] /= math.sqrt(overlap)
                    basis[axis, channel] = axes[axis, channel]
