"""HOG and colour names on one grid of cells, each compressed to the few channels that the first frame uses most."""

import math
from typing import Any

import cv2
import numpy as np
from numpy import float32
from numpy.typing import NDArray

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats, Pixels
from trackfleet.tracker.parts.color_names import COLOR_CHANNELS, color_names
from trackfleet.tracker.parts.fhog import HOG_CHANNELS, fhog
from trackfleet.tracker.parts.pca import principal_axes

CELL = 4

_GRAY_LEVELS = np.arange(-2, 3, dtype=float32)[:, None]
_ENERGY_FLOOR = 0.01


class CellFeatures:
    """The channels are fixed by the first patch. On gray video, five soft brightness levels stand in for colours."""

    def __init__(
        self, patch: Pixels, gray: Pixels, window: Floats, color: bool, counts: tuple[int, int], color_gain: float
    ) -> None:
        self._shape, self._window, self._color = window.shape, window.ravel(), color
        self._mean_weights = self._window / self._window.sum()
        self._gains = math.sqrt(HOG_CHANNELS), color_gain * math.sqrt(COLOR_CHANNELS)
        groups = self._groups(patch, gray)
        self._bases = [principal_axes(group * self._window, count) for group, count in zip(groups, counts, strict=True)]

    def extract(self, patch: Pixels, gray: Pixels) -> Floats:
        """channels x rows x columns, windowed. Each group is scaled to a fixed energy."""
        cells = self._window.size
        features = np.concatenate(
            [
                basis * (gain / math.sqrt(float(np.vdot(group, group)) / cells + _ENERGY_FLOOR)) @ group
                for basis, gain, group in zip(self._bases, self._gains, self._groups(patch, gray), strict=True)
            ]
        )
        features *= self._window
        return features.reshape(-1, *self._shape)

    def _groups(self, patch: Pixels, gray: Pixels) -> tuple[Floats, Floats]:
        gradients = fhog(gray, CELL).reshape(HOG_CHANNELS + 1, -1)
        if self._color:
            colors = color_names(patch, CELL).reshape(COLOR_CHANNELS, -1)
        else:
            colors = np.maximum(0, 1 - abs(4 * gradients[HOG_CHANNELS] - _GRAY_LEVELS))
        # Without its mean, a scene of one colour does not drown a target's small difference from it.
        colors -= (colors @ self._mean_weights)[:, None]
        return gradients[:HOG_CHANNELS], colors


def halve(image: NDArray[Any]) -> NDArray[Any]:
    """The means of 2 x 2 blocks. Twice over, it takes a patch to its cells."""
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@kernel
def box_means(cells: Floats, right: float, down: float, width: float, height: float) -> tuple[float, float]:
    """The means of a map over a box that lies `right` and `down` of its middle cell, and over the box's surroundings.

    The surroundings include the box, and are a little over twice as wide.
    """
    means = np.zeros(2)
    for which, reach in enumerate((0.42, 1.1)):
        x, y, total, count = cells.shape[1] // 2 + right, cells.shape[0] // 2 + down, 0.0, 0
        for row in range(max(round(y - reach * height), 0), min(round(y + reach * height) + 1, cells.shape[0])):
            for column in range(max(round(x - reach * width), 0), min(round(x + reach * width) + 1, cells.shape[1])):
                total += cells[row, column]
                count += 1
        means[which] = total / max(count, 1)
    return means[0], means[1]
