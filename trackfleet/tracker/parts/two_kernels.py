"""The appearance model that FS-MKCF and FS-EMKCF share: one Gaussian kernel on colour, and one on gradients."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from trackfleet.tracker.base import Start
from trackfleet.tracker.parts.arrays import Floats, Spectra
from trackfleet.tracker.parts.color_names import color_names
from trackfleet.tracker.parts.fhog import HOG_CHANNELS, fhog
from trackfleet.tracker.parts.fourier import Fourier, gaussian_label, hann
from trackfleet.tracker.parts.kernels import GaussianKernels
from trackfleet.tracker.parts.pca import CompressedTemplate
from trackfleet.tracker.parts.pose import Pose, Window
from trackfleet.tracker.parts.response import Peak, find_peak
from trackfleet.tracker.parts.sampler import View, has_color, to_gray
from trackfleet.tracker.parts.scale import ScaleSettings

_BASIS_INTERVAL = 3


class TwoKernelSettings(ScaleSettings):
    padding: float = Field(1.5, ge=0.5, le=5)
    """The search window is 1 + padding times the box."""
    window_side: int = Field(104, ge=32, le=512)
    """The window is resampled to the area of a square with this side, in pixels. Raising it costs time."""
    label_factor: float = Field(1 / 16, ge=0.01, le=1)
    """The width of the wanted response, as a share of the target's size."""
    regularization: float = Field(0.01, ge=1e-6, le=100)
    """The ridge penalty, lambda."""
    color_dimensions: int = Field(4, ge=1, le=10)
    """How many principal components of the colour names are kept. 10 turns compression off."""
    hog_dimensions: int = Field(4, ge=1, le=32)
    """How many principal components of fHOG and brightness are kept. 32 turns compression off."""
    color_sigma: float = Field(0.515, ge=0.01, le=100)
    """The width of the kernel on colour names."""
    hog_sigma: float = Field(0.6, ge=0.01, le=100)
    """The width of the kernel on fHOG."""
    color_rate: float = Field(0.0174, ge=0, le=1)
    """How fast the kernel on colour names learns."""
    hog_rate: float = Field(0.0173, ge=0, le=1)
    """How fast the kernel on fHOG learns."""
    gray_sigma: float = Field(0.3, ge=0.01, le=100)
    """Replaces color_sigma on gray video, where brightness stands in for colour."""
    gray_hog_sigma: float = Field(0.4, ge=0.01, le=100)
    """Replaces hog_sigma on gray video."""
    gray_rate: float = Field(0.0175, ge=0, le=1)
    """Replaces color_rate on gray video."""
    gray_hog_rate: float = Field(0.018, ge=0, le=1)
    """Replaces hog_rate on gray video."""
    color_table: str | None = None
    """The path of a published colour-name table (.npy, 32768 x 10) to use instead of the computed one."""


class Detection(NamedTuple):
    peak: Peak
    colors: Floats
    gradients: Floats


class TwoKernelModel:
    """Running templates of both features, compressed by PCA. The tracker supplies the filter that weighs them."""

    def __init__(self, settings: TwoKernelSettings, start: Start, pose: Pose) -> None:
        self._table = settings.color_table
        self.color = has_color(start.frame)
        if self.color:
            self.rates = settings.color_rate, settings.hog_rate
            sigmas = settings.color_sigma, settings.hog_sigma
        else:
            self.rates = settings.gray_rate, settings.gray_hog_rate
            sigmas = settings.gray_sigma, settings.gray_hog_sigma
        width, height = pose.width * (1 + settings.padding), pose.height * (1 + settings.padding)
        self.window = window = Window.covering(width, height, 4, settings.window_side, settings.window_side)
        self.fourier = Fourier(window.rows, window.columns)
        self._label_sigma = settings.label_factor * window.target_cells(pose)
        self.label = gaussian_label(window.rows, window.columns, self._label_sigma)
        self._hann = hann(window.rows, window.columns)

        self._split = settings.color_dimensions if self.color else 1
        dimensions = self._split, settings.hog_dimensions
        self._kernels = GaussianKernels(self.fourier, dimensions, [sigma**2 for sigma in sigmas])
        self._compressed = np.empty((sum(dimensions), window.rows, window.columns), np.float32)
        colors, gradients = self.features(View(start.frame, window.step), pose)
        self._colors = CompressedTemplate(colors, dimensions[0])
        self._gradients = CompressedTemplate(gradients, dimensions[1])
        self._template = self._transform(colors, gradients)
        self.frames_learnt = 0

    def features(self, view: View, pose: Pose) -> tuple[Floats, Floats]:
        """Colour names, or brightness on gray video; and fHOG with brightness."""
        patch = view.window(self.window, pose)
        gradients = fhog(to_gray(patch))
        return color_names(patch, 4, self._table) if self.color else gradients[HOG_CHANNELS:], gradients

    def detect(self, view: View, pose: Pose, alphas: Floats) -> Detection:
        """Search around `pose`. `alphas` holds the filter's spectrum times each kernel's weight."""
        colors, gradients = self.features(view, pose)
        kernels = self._kernels.correlate(self._template, self._transform(colors, gradients))
        kernels *= alphas
        return Detection(find_peak(kernels[0] + kernels[1], self.fourier, self._label_sigma), colors, gradients)

    def learn(self, detection: Detection) -> None:
        """Learn from the searched features, moved onto their peak. That spares computing features a second time."""
        peak = detection.peak
        self._colors.learn(detection.colors, self.rates[0], peak.right, peak.down)
        self._gradients.learn(detection.gradients, self.rates[1], peak.right, peak.down)
        self.frames_learnt += 1
        if self.frames_learnt % _BASIS_INTERVAL == 0:
            self._colors.follow()
            self._gradients.follow()
        self._template = self._transform(self._colors.template, self._gradients.template)

    def template_kernels(self) -> Floats:
        """The spectra of both kernels between the template and its own shifts."""
        return self._kernels.autocorrelate(self._template)

    def _transform(self, colors: Floats, gradients: Floats) -> Spectra:
        self._colors.project(colors, self._hann, self._compressed[: self._split])
        self._gradients.project(gradients, self._hann, self._compressed[self._split :])
        return self.fourier.forward(self._compressed)
