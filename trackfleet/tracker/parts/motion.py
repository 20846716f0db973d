"""Where a window moves against its own background, which tells a target from the scenery that it passes."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy import float32, uint64

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats, Pixels, Spectra
from trackfleet.tracker.parts.cell_features import box_means, halve
from trackfleet.tracker.parts.fourier import Fourier
from trackfleet.tracker.parts.response import find_peak

_NOISE = float32(2)
_SATURATION = float32(12)
_MISALIGNMENT = float32(0.25)
_WHITENING = float32(0.8)
_FIRST_CONTRAST = 0.3
_CONTRAST_RATE = 0.05


class Snapshot(NamedTuple):
    """A gray window at two pixels per cell, its background's spectrum, and its steps in image pixels."""

    image: Pixels
    background: Spectra
    steps: tuple[float, float]


class OwnMotion:
    """Compares each window with the last one, after aligning their backgrounds by phase correlation.

    Motion counts only as far as the target has lately moved more than its surroundings. So a target at rest is not
    drawn to what passes it.
    """

    def __init__(
        self, gray: Pixels, steps: tuple[float, float], size: tuple[float, float], window: Floats, fourier: Fourier
    ) -> None:
        self._size, self._fourier = size, fourier
        offsets = np.arange(len(window)) - len(window) // 2
        target = np.exp(-((1.4 * offsets / size[0]) ** 4) - (1.4 * offsets[:, None] / size[1]) ** 4)
        self._background_window = (np.sqrt(window) * (1 - target)).astype(float32)
        self._contrast = _FIRST_CONTRAST
        self._last = self.snapshot(gray, steps)

    @property
    def reliability(self) -> float:
        """From 0 to 1."""
        return max(0.0, self._contrast)

    def snapshot(self, gray: Pixels, steps: tuple[float, float]) -> Snapshot:
        image = halve(gray)
        cells = halve(image).astype(float32)
        cells -= cv2.mean(cells)[0]
        return Snapshot(image, self._fourier.forward((cells * self._background_window)[None])[0], steps)

    def measure(self, snapshot: Snapshot) -> Floats:
        """The share of each cell that has changed since the last frame."""
        last = self._last
        cross = snapshot.background * last.background.conj()
        shift = find_peak(cross * (1 / (abs(cross) ** _WHITENING + 1)), self._fourier, 1.0)
        zoom_x, zoom_y = snapshot.steps[0] / last.steps[0], snapshot.steps[1] / last.steps[1]
        middle = (len(last.image) - 1) / 2
        mapping = np.array(
            ((zoom_x, 0, middle * (1 - zoom_x) - 2 * shift.right), (0, zoom_y, middle * (1 - zoom_y) - 2 * shift.down))
        )
        aligned = cv2.warpAffine(last.image, mapping, last.image.shape, None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return halve(_changes(snapshot.image, aligned))  # type: ignore[arg-type]

    def advance(self, snapshot: Snapshot, changes: Floats, right: float, down: float) -> None:
        """Call once a frame, with the window in which the target was found, and its offset in cells."""
        self._last = snapshot
        inside, around = box_means(changes, right, down, *self._size)
        self._contrast += _CONTRAST_RATE * ((inside - around) / (inside + around + 0.02) - self._contrast)


@kernel
def _changes(image: Pixels, aligned: Pixels) -> Floats:
    """From 0 to 1. Edges are allowed what half a pixel of misalignment explains. Black marks the unseen."""
    width = image.shape[1]
    changes = np.zeros(image.shape, float32)
    now, before, flat, one, line = image.ravel(), aligned.ravel(), changes.ravel(), uint64(1), uint64(width)
    for row in range(1, len(image) - 1):
        for column in range(1, width - 1):
            at = uint64(row * width + column)
            slope = abs(float32(now[at + one]) - now[at - one]) + abs(float32(now[at + line]) - now[at - line])
            excess = abs(float32(now[at]) - before[at]) - _MISALIGNMENT * slope - _NOISE
            flat[at] = min(max(excess / _SATURATION, float32(0)), float32(before[at] > 0))
    return changes
