"""CN2, as in "Adaptive Color Attributes for Real-Time Visual Tracking"."""

import numpy as np
from numpy import float32
from pydantic import Field

from trackfleet.tracker.base import Estimate, Follower, Frame, Settings, Start
from trackfleet.tracker.parts.arrays import Floats, Spectra, blend
from trackfleet.tracker.parts.color_names import COLOR_CHANNELS, color_names, table_digest
from trackfleet.tracker.parts.fourier import Fourier, gaussian_label, hann
from trackfleet.tracker.parts.gate import Gate
from trackfleet.tracker.parts.kernels import GaussianKernels
from trackfleet.tracker.parts.pose import Pose, Window
from trackfleet.tracker.parts.response import find_peak
from trackfleet.tracker.parts.sampler import View, has_color, to_gray


class Cn2Settings(Settings):
    padding: float = Field(1.0, ge=0.5, le=5)
    """The search window is 1 + padding times the box."""
    largest_window: int = Field(200, ge=32, le=256)
    """A larger window is shrunk to the area of a square with this side, in pixels."""
    label_factor: float = Field(1 / 16, ge=0.01, le=1)
    """The width of the wanted response, as a share of the target's size."""
    sigma: float = Field(0.2, ge=0.01, le=100)
    """The width of the Gaussian kernel."""
    regularization: float = Field(0.01, ge=1e-6, le=100)
    """The ridge penalty, lambda."""
    rate: float = Field(0.075, ge=0, le=1)
    """How fast the filter learns."""
    basis_rate: float = Field(0.15, ge=0, le=1)
    """How fast the colour basis adapts."""
    color_dimensions: int = Field(2, ge=1, le=COLOR_CHANNELS)
    """How many combinations of the ten colour names are kept."""
    color_table: str | None = None
    """The path of a published colour-name table (.npy, 32768 x 10) to use instead of the computed one."""


class Cn2(Follower):
    """A kernel filter on each pixel's brightness and two adaptively chosen colour names, at a fixed size."""

    settings_type = Cn2Settings
    frame_seconds = 0.002

    def __init__(self, settings: Cn2Settings, start: Start) -> None:
        self._settings = settings
        self._pose = pose = Pose(start)
        self._color = has_color(start.frame)
        padded = 1 + settings.padding
        window = Window.covering(padded * pose.width, padded * pose.height, 1, 16, settings.largest_window)
        self._window, self._hann = window, hann(window.rows, window.columns)
        self._fourier = Fourier(window.rows, window.columns)
        channels = 1 + settings.color_dimensions * self._color
        self._kernel = GaussianKernels(self._fourier, [channels], [settings.sigma**2 * channels])
        self._label_sigma = settings.label_factor * window.target_cells(pose)
        self._label = gaussian_label(window.rows, window.columns, self._label_sigma)
        self._gate = Gate()

        self._template = self._features(View(start.frame, window.step))
        self._projection = np.eye(channels, len(self._template), dtype=float32)
        self._covariance = np.zeros((COLOR_CHANNELS, COLOR_CHANNELS))
        self._numerator, self._denominator = np.zeros((2, *self._label.shape), float32)
        self._learn(self._template, 1.0, 1.0)

    @classmethod
    def prepare(cls, settings: Cn2Settings) -> str:
        return table_digest(settings.color_table)

    def update(self, frame: Frame) -> Estimate:
        view = View(frame, self._window.step)
        features = self._features(view)
        kernel = self._kernel.correlate(self._transform(self._template), self._transform(features))[0]
        alpha = self._numerator / (self._denominator + float32(1e-12))
        peak = find_peak(alpha * kernel, self._fourier, self._label_sigma, refine=False)
        if peak.right or peak.down:
            self._pose.move_cells(self._window, peak.right, peak.down)
            features = self._features(view)
        self._learn(features, self._settings.rate, self._settings.basis_rate)
        return self._gate.judge(self._pose.box, peak)

    def _learn(self, features: Floats, rate: float, basis_rate: float) -> None:
        blend(self._template, features, rate)
        if self._color:
            self._adapt_basis(basis_rate)
        kernel = self._kernel.autocorrelate(self._transform(features))[0]
        blend(self._numerator, self._label * kernel, rate)
        blend(self._denominator, kernel * (kernel + self._settings.regularization), rate)

    def _adapt_basis(self, rate: float) -> None:
        colors = self._template[1:].reshape(COLOR_CHANNELS, -1)
        centered = colors - colors.mean(1, keepdims=True)
        covariance = centered @ centered.T / (colors.shape[1] - 1)
        variances, axes = np.linalg.eigh((1 - rate) * self._covariance + rate * covariance)
        kept = slice(-self._settings.color_dimensions, None)
        self._covariance += rate * (axes[:, kept] * variances[kept] @ axes[:, kept].T - self._covariance)
        self._projection[1:, 1:] = axes[:, kept].T

    def _features(self, view: View) -> Floats:
        """Brightness, then the ten colour names unless the video is gray."""
        patch = view.window(self._window, self._pose)
        gray = to_gray(patch)[None] * float32(1 / 255) - float32(0.5)
        return np.concatenate([gray, color_names(patch, 1, self._settings.color_table)]) if self._color else gray

    def _transform(self, features: Floats) -> Spectra:
        projected = np.dot(self._projection, features.reshape(len(features), -1))
        return self._fourier.forward(projected.reshape(-1, *self._hann.shape) * self._hann)
