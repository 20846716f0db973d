"""The long-term memory of "Long-term Correlation Tracking" (Ma et al.), which says whether a box holds the target."""

import math
from typing import NamedTuple

from trackfleet.tracker.parts.arrays import Floats
from trackfleet.tracker.parts.fhog import fhog
from trackfleet.tracker.parts.kernels import KernelFilter
from trackfleet.tracker.parts.pose import Pose, Window
from trackfleet.tracker.parts.sampler import View, to_gray

_CELL = 4
_TARGET_SIDE = 40.0


class Recognition(NamedTuple):
    """Near 1 for the look that was learnt. The best match lies `right` and `down` image pixels from the pose."""

    confidence: float
    right: float
    down: float


class LongTermMemory:
    """A kernel filter on the target's HOG alone, with no context and no window. Teach it on confident frames only."""

    def __init__(self, view: View, pose: Pose, rate: float = 0.01) -> None:
        margin = 2 * _CELL * math.sqrt(pose.width * pose.height) / _TARGET_SIDE
        side = _TARGET_SIDE + 2 * _CELL
        self._window = Window.covering(pose.width + margin, pose.height + margin, _CELL, side, side)
        self._rate = rate
        self._filter = KernelFilter(
            self.sample(view, pose), 0.1 * self._window.target_cells(pose), sigma=0.5, regularization=1e-3
        )

    def sample(self, view: View, pose: Pose) -> Floats:
        return fhog(to_gray(view.window(self._window, pose)), _CELL)

    def recognise(self, view: View, pose: Pose) -> Recognition:
        peak = self._filter.detect(self.sample(view, pose))
        pixels = self._window.cell_pixels(pose)
        return Recognition(peak.height, peak.right * pixels, peak.down * pixels)

    def learn(self, view: View, pose: Pose) -> None:
        self._filter.learn(self.sample(view, pose), self._rate)
