"""The label of the continuous filter, and the search for the peak of its response."""

import math

import numpy as np
from numpy.typing import NDArray

from trackfleet.tracker.parts.arrays import Spectra
from trackfleet.tracker.parts.fourier import Fourier
from trackfleet.tracker.parts.response import find_peak


class Label:
    """A periodic Gaussian whose `sigmas` (x, y) are shares of the window, with frequencies up to `reach`."""

    def __init__(self, sigmas: NDArray[np.float64], reach: int, grid_points: int) -> None:
        self._points, self._fourier = grid_points, Fourier(grid_points, grid_points)
        self._frequencies, self._sigma = np.arange(-reach, reach + 1), float(sigmas.max()) * grid_points
        across, down = (
            math.sqrt(2 * math.pi) * sigma * np.exp(-2 * (math.pi * sigma * self._frequencies) ** 2) for sigma in sigmas
        )
        self._coefficients = (grid_points**2 * np.outer(down, across[reach:])).astype(np.float32)

    def find_peak(self, response: Spectra, *, newton: bool) -> tuple[float, float, float]:
        """Grid search, then Newton's method: the movement right and down in windows, and the response there."""
        spectrum = np.zeros((self._points, self._points // 2 + 1), np.complex64)
        spectrum[self._frequencies, : response.shape[1]] = response * self._coefficients
        peak = find_peak(spectrum, self._fourier, self._sigma, refine=newton)
        return peak.right / self._points, peak.down / self._points, peak.height
