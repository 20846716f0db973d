"""The appearance model that FS-MKCF and FS-EMKCF share: one Gaussian kernel on colour, and one on gradients."""

import numpy as np
from pydantic import Field

from trackfleet.tracker.base import Settings, Start
from trackfleet.tracker.parts.arrays import Floats, Spectra
from trackfleet.tracker.parts.color_names import color_names
from trackfleet.tracker.parts.fhog import HOG_CHANNELS, fhog
from trackfleet.tracker.parts.fourier import Fourier, gaussian_label, hann
from trackfleet.tracker.parts.kernels import GaussianKernels
from trackfleet.tracker.parts.pca import CompressedTemplate
from trackfleet.tracker.parts.pose import Pose, Window
from trackfleet.tracker.parts.response import Peak, find_peak
from trackfleet.tracker.parts.sampler import View, has_color, to_gray


class TwoKernelSettings(Settings):
    padding: float = Field(1.5, ge=0.5, le=5)
    """The search window is 1 + padding times the box."""
    smallest_window: int = Field(100, ge=16, le=512)
    """A smaller window is enlarged to the area of a square with this side, in pixels."""
    largest_window: int = Field(140, ge=16, le=512)
    """A larger window is shrunk to the area of a square with this side. Raising it costs time."""
    label_factor: float = Field(1 / 16, ge=0.01, le=1)
    """The width of the wanted response, as a share of the target's size."""
    regularization: float = Field(0.01, ge=1e-6, le=100)
    """The ridge penalty, lambda."""
    color_dimensions: int = Field(4, ge=1, le=10)
    """How many principal components of the colour names are kept. 10 turns compression off."""
    hog_dimensions: int = Field(4, ge=1, le=32)
    """How many principal components of fHOG and brightness are kept. 32 turns compression off."""
    color_sigmas: tuple[float, float] = (0.515, 0.6)
    gray_sigmas: tuple[float, float] = (0.3, 0.4)
    color_rates: tuple[float, float] = (0.0174, 0.0173)
    gray_rates: tuple[float, float] = (0.0175, 0.018)
    color_table: str | None = None
    """The path of a published colour-name table (.npy, 32768 x 10) to use instead of the computed one."""


class TwoKernelModel:
    """Running templates of both features, compressed by PCA. The tracker supplies the filter that weighs them."""

    def __init__(self, settings: TwoKernelSettings, start: Start, pose: Pose) -> None:
        self._table = settings.color_table
        self.color = has_color(start.frame)
        self.rates = settings.color_rates if self.color else settings.gray_rates
        sigmas = settings.color_sigmas if self.color else settings.gray_sigmas
        width, height = pose.width * (1 + settings.padding), pose.height * (1 + settings.padding)
        self.window = window = Window.covering(width, height, 4, settings.smallest_window, settings.largest_window)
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

    def features(self, view: View, pose: Pose) -> tuple[Floats, Floats]:
        """Colour names, or brightness on gray video; and fHOG with brightness."""
        patch = view.window(self.window, pose)
        gradients = fhog(to_gray(patch))
        return color_names(patch, 4, self._table) if self.color else gradients[HOG_CHANNELS:], gradients

    def detect(self, view: View, pose: Pose, alphas: Floats) -> Peak:
        """The peak around `pose`. `alphas` holds the filter's spectrum times each kernel's weight."""
        kernels = self._kernels.correlate(self._template, self._transform(*self.features(view, pose)))
        kernels *= alphas
        return find_peak(kernels[0] + kernels[1], self.fourier, self._label_sigma)

    def learn(self, view: View, pose: Pose) -> None:
        colors, gradients = self.features(view, pose)
        self._colors.learn(colors, self.rates[0])
        self._gradients.learn(gradients, self.rates[1])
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
