"""KCF, as in "High-Speed Tracking with Kernelized Correlation Filters"."""

import math

from pydantic import Field

from trackfleet.tracker.base import Estimate, Follower, Frame, Settings, Start
from trackfleet.tracker.parts.arrays import Floats
from trackfleet.tracker.parts.fhog import HOG_CHANNELS, fhog
from trackfleet.tracker.parts.fourier import hann
from trackfleet.tracker.parts.gate import Gate
from trackfleet.tracker.parts.kernels import KernelFilter
from trackfleet.tracker.parts.pose import Pose, Window
from trackfleet.tracker.parts.sampler import View, to_gray

_HALVED_FROM = 100


class KcfSettings(Settings):
    padding: float = Field(1.5, ge=0.5, le=5)
    """The search window is 1 + padding times the box."""
    label_factor: float = Field(0.1, ge=0.01, le=1)
    """The width of the wanted response, as a share of the target's size."""
    sigma: float = Field(0.5, ge=0.01, le=100)
    """The width of the Gaussian kernel."""
    regularization: float = Field(1e-4, ge=1e-6, le=100)
    """The ridge penalty, lambda."""
    rate: float = Field(0.02, ge=0, le=1)
    """How fast the filter learns."""


class Kcf(Follower):
    """The kernelized correlation filter on fHOG: a fixed size, and movements in whole cells."""

    settings_type = KcfSettings
    frame_seconds = 0.0004

    def __init__(self, settings: KcfSettings, start: Start) -> None:
        self._rate = settings.rate
        self._pose = pose = Pose(start)
        # The authors halve the image for a large target. One that is still as large after that is shrunk further.
        size, padded = math.sqrt(pose.width * pose.height), 1 + settings.padding
        model_size = _HALVED_FROM if size < _HALVED_FROM else min(size / 2, _HALVED_FROM)
        self._window = window = Window.covering(padded * pose.width, padded * pose.height, 4, 16, padded * model_size)
        self._hann = hann(window.rows, window.columns)
        features = self._features(View(start.frame, window.step))
        label_sigma = settings.label_factor * window.target_cells(pose)
        self._filter = KernelFilter(features, label_sigma, settings.sigma, settings.regularization)
        self._gate = Gate()

    def update(self, frame: Frame) -> Estimate:
        view = View(frame, self._window.step)
        peak = self._filter.detect(self._features(view), refine=False)
        self._pose.move_cells(self._window, peak.right, peak.down)
        self._filter.learn(self._features(view) if peak.right or peak.down else None, self._rate)
        return self._gate.judge(self._pose.box, peak)

    def _features(self, view: View) -> Floats:
        features = fhog(to_gray(view.window(self._window, self._pose)))[:HOG_CHANNELS]
        features *= self._hann
        return features
