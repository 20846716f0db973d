"""Gaussian kernels over all cyclic shifts, and the ridge regression of KCF that is built on one."""

from collections.abc import Sequence

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats, Spectra, blend
from trackfleet.tracker.parts.fourier import Fourier, gaussian_label
from trackfleet.tracker.parts.response import Peak, find_peak


class GaussianKernels:
    """Kernels exp(-|x - z|² / (variance * cells)), each on its own run of `channels` of one stack."""

    def __init__(self, fourier: Fourier, channels: Sequence[int], variances: Sequence[float]) -> None:
        self._fourier = fourier
        self._bounds = np.cumsum([0, *channels])
        self._gains = np.array([1 / (variance * fourier.rows * fourier.columns) for variance in variances], float32)
        self._multiplicity = np.tile(fourier.multiplicity, fourier.rows)

    def correlate(self, template: Spectra, sample: Spectra) -> Spectra:
        """One spectrum per kernel, of its value between `template` and every cyclic shift of `sample`."""
        exponents = self._fourier.inverse(_exponents(template, sample, self._multiplicity, self._bounds, self._gains))
        # A kernel is often close to 1 everywhere. Transformed with that constant, its variation drowns in rounding.
        spectra = self._fourier.forward(np.expm1(np.minimum(exponents, 0, out=exponents), out=exponents))
        spectra[:, 0, 0] += exponents[0].size
        return spectra

    def autocorrelate(self, template: Spectra) -> Floats:
        """`correlate` of a template with itself, which is real and not negative."""
        return np.maximum(self.correlate(template, template).real, 0)


@kernel
def _exponents(
    template: Spectra, sample: Spectra, multiplicity: Floats, bounds: NDArray[np.int64], gains: Floats
) -> Spectra:
    """The spectra of gain * (2 <x, shifted z> - |x|² - |z|²). By Parseval, the norms come from the spectra too."""
    channels, rows, columns = template.shape
    size = rows * columns
    xs, zs = template.reshape(channels, size), sample.reshape(channels, size)
    exponents = np.zeros((gains.size, size), np.complex64)
    for which in range(gains.size):
        twice, energy = float32(2) * gains[which], 0.0
        for channel in range(bounds[which], bounds[which + 1]):
            squares = float32(0)
            for at in range(size):
                x, z = xs[channel, at], zs[channel, at]
                real, imaginary = x.real * z.real + x.imag * z.imag, x.real * z.imag - x.imag * z.real
                exponents[which, at] += complex(twice * real, twice * imaginary)
                squares += multiplicity[at] * (x.real * x.real + x.imag * x.imag + z.real * z.real + z.imag * z.imag)
            energy += float(squares)
        exponents[which, 0] -= gains[which] * energy
    return exponents.reshape(gains.size, rows, columns)


class KernelFilter:
    """The filter of "High-Speed Tracking with Kernelized Correlation Filters", on features of one shape."""

    def __init__(self, features: Floats, label_sigma: float, sigma: float, regularization: float) -> None:
        channels, rows, columns = features.shape
        self._fourier = Fourier(rows, columns)
        self._kernel = GaussianKernels(self._fourier, [channels], [sigma**2 * channels])
        self._label_sigma, self._regularization = label_sigma, regularization
        self._label = gaussian_label(rows, columns, label_sigma)
        self._searched = self._fourier.forward(features)
        self._template = self._searched.copy()
        self._alpha = self._solve(self._template)

    def respond(self, features: Floats) -> Spectra:
        self._searched = self._fourier.forward(features)
        return self._alpha * self._kernel.correlate(self._template, self._searched)[0]

    def detect(self, features: Floats, *, refine: bool = True) -> Peak:
        return find_peak(self.respond(features), self._fourier, self._label_sigma, refine=refine)

    def learn(self, features: Floats | None, rate: float) -> None:
        """None stands for the features that were last searched, whose transform is at hand."""
        sample = self._searched if features is None else self._fourier.forward(features)
        blend(self._alpha, self._solve(sample), rate)
        blend(self._template, sample, rate)

    def _solve(self, sample: Spectra) -> Floats:
        return self._label / (self._kernel.autocorrelate(sample)[0] + float32(self._regularization))
