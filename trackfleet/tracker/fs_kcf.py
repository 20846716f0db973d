"""FS-KCF: KCF finds the position, and the fast scale filter then finds the size."""

import math

import numpy as np
from pydantic import Field

from trackfleet.tracker.base import Estimate, Follower, Frame, Start
from trackfleet.tracker.kcf import KcfSettings
from trackfleet.tracker.parts.arrays import Floats
from trackfleet.tracker.parts.fhog import HOG_CHANNELS, fhog
from trackfleet.tracker.parts.fourier import hann
from trackfleet.tracker.parts.gate import Gate
from trackfleet.tracker.parts.kernels import KernelFilter
from trackfleet.tracker.parts.pca import CompressedTemplate
from trackfleet.tracker.parts.pose import Pose, Window
from trackfleet.tracker.parts.sampler import View, to_gray
from trackfleet.tracker.parts.scale import ScaleFilter, ScaleSettings


class FsKcfSettings(ScaleSettings, KcfSettings):
    padding: float = Field(2.0, ge=0.5, le=5)
    """The search window is 1 + padding times the box."""
    window_side: int = Field(128, ge=32, le=512)
    """The window is resampled to the area of a square with this side, in pixels. Raising it costs time."""
    hog_dimensions: int = Field(HOG_CHANNELS, ge=1, le=HOG_CHANNELS)
    """How many principal components of fHOG are kept. 31 turns compression off."""


class FsKcf(Follower):
    """KCF with an interpolated response and a fast search over 33 scales."""

    settings_type = FsKcfSettings
    frame_seconds = 0.00045

    def __init__(self, settings: FsKcfSettings, start: Start) -> None:
        self._rate = settings.rate
        self._pose = pose = Pose(start)
        padded, side, dimensions = 1 + settings.padding, settings.window_side, settings.hog_dimensions
        self._window = window = Window.covering(padded * pose.width, padded * pose.height, 4, side, side)
        self._hann = hann(window.rows, window.columns)
        view = View(start.frame, window.step)
        features = self._features(view)
        self._compressed = CompressedTemplate(features, dimensions) if dimensions < HOG_CHANNELS else None
        # The kernel divides distances by the number of channels, which compression lowers.
        sigma = settings.sigma * math.sqrt(HOG_CHANNELS / dimensions)
        label_sigma = settings.label_factor * window.target_cells(pose)
        self._filter = KernelFilter(self._windowed(features), label_sigma, sigma, settings.regularization)
        self._scale = ScaleFilter(view, pose, step=settings.scale_step, rate=settings.scale_rate)
        self._gate = Gate()

    def update(self, frame: Frame) -> Estimate:
        pose = self._pose
        view = View(frame, self._window.step * pose.scale)
        peak = self._filter.detect(self._windowed(self._features(view)))
        pose.move_cells(self._window, peak.right, peak.down)
        self._scale.update(view, pose)
        self._learn(self._features(view))
        return self._gate.judge(pose.box, peak)

    def _learn(self, features: Floats) -> None:
        if self._compressed is None:
            self._filter.learn(self._windowed(features), self._rate)
        else:  # Samples in different bases cannot be blended, so the filter is solved afresh from the template.
            self._compressed.learn(features, self._rate)
            self._compressed.follow()
            self._filter.learn(self._windowed(self._compressed.template), 1.0)

    def _features(self, view: View) -> Floats:
        return fhog(to_gray(view.window(self._window, self._pose)))[:HOG_CHANNELS]

    def _windowed(self, features: Floats) -> Floats:
        if self._compressed is None:
            return features * self._hann
        projected = np.empty((len(self._compressed.basis), *self._hann.shape), np.float32)
        self._compressed.project(features, self._hann, projected)
        return projected
