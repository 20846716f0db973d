"""Compressing feature channels onto the principal components of a running template."""

import math

import numpy as np
from numpy import float32

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats, blend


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

    def learn(self, features: Floats, rate: float) -> None:
        blend(self.template, features, rate)
        _iterate(self.template.reshape(len(features), -1), self.basis)

    def project(self, features: Floats, window: Floats, out: Floats) -> None:
        """Write the compressed and windowed `features` to `out`, which is dimensions x rows x columns."""
        _project(self.basis, features, window, out)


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
            shift = max(shift, 1e-5 * abs(total))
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
