"""Fourier transforms of small real maps, and the windows and labels that go with them."""

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats, Spectra


def wrapped_offsets(length: int) -> NDArray[np.int64]:
    """The signed shift that each index of a cyclic axis stands for: 0, 1, 2, ..., -2, -1."""
    half = (length - 1) // 2
    return (np.arange(length) + half) % length - half


def hann(rows: int, columns: int, *, inner: bool = False) -> Floats:
    """A Hann window. With `inner`, the middle of one that is two cells larger, so that its ends are not zero."""
    down, across = (np.hanning(length + 2)[1:-1] if inner else np.hanning(length) for length in (rows, columns))
    return np.outer(down, across).astype(float32)


def gaussian_label(rows: int, columns: int, sigma: float) -> Floats:
    """The real half spectrum of a Gaussian of `sigma` cells that peaks at index (0, 0)."""
    down, across = (np.exp(-0.5 * (wrapped_offsets(length) / sigma) ** 2) for length in (rows, columns))
    return np.ascontiguousarray(np.fft.rfft2(np.outer(down, across)).real, float32)


class Fourier:
    """`rfft2` and `irfft2` on contiguous stacks of one size. As matrix products, they beat an FFT at these sizes."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        self.multiplicity = np.full(columns // 2 + 1, 2, float32)
        """How many columns of the full spectrum each column of the half spectrum stands for."""
        self.multiplicity[0] = 1
        self.multiplicity[-1] = 1 + columns % 2
        across = np.fft.rfft(np.eye(columns))
        down = np.fft.fft(np.eye(rows))
        self._across = across.astype(np.complex64).view(float32)
        self._back = (across * self.multiplicity / (rows * columns)).astype(np.complex64).view(float32).T.copy()
        # Frequencies k and -k share a cosine and a sine, so half of each matrix is enough.
        self._down = np.concatenate([down.real[: rows // 2 + 1], down.imag[: rows // 2 + 1]]).astype(float32)

    def forward(self, maps: Floats) -> Spectra:
        """channels x rows x columns to channels x rows x (columns // 2 + 1)."""
        return _forward(maps, self._across, self._down).view(np.complex64)

    def inverse(self, spectra: Spectra) -> Floats:
        return _inverse(spectra.view(float32), self._back, self._down)


@kernel
def _forward(maps: Floats, across: Floats, down: Floats) -> Floats:
    channels, rows, columns = maps.shape
    spectra = np.empty((channels, rows, across.shape[1]), float32)
    np.dot(maps.reshape(channels * rows, columns), across, spectra.reshape(channels * rows, across.shape[1]))
    _transform_down(spectra, down, float32(1), spectra)
    return spectra


@kernel
def _inverse(spectra: Floats, back: Floats, down: Floats) -> Floats:
    channels, rows, width = spectra.shape
    halfway, maps = np.empty((channels, rows, width), float32), np.empty((channels, rows, back.shape[1]), float32)
    _transform_down(spectra, down, float32(-1), halfway)
    np.dot(halfway.reshape(channels * rows, width), back, maps.reshape(channels * rows, back.shape[1]))
    return maps


@kernel
def _transform_down(source: Floats, down: Floats, sign: np.float32, target: Floats) -> None:
    """The complex DFT down each column. Real and imaginary parts alternate along the last axis."""
    channels, rows, width = source.shape
    half = down.shape[0] // 2
    sums = np.empty((2 * half, width), float32)
    for channel in range(channels):
        np.dot(down, source[channel], sums)
        for row in range(rows):
            frequency, turn = (row, sign) if row < half else (rows - row, -sign)
            cosine, sine, line = np.uint64(frequency), np.uint64(half + frequency), np.uint64(row)
            for column in range(width // 2):
                real, imaginary = np.uint64(2 * column), np.uint64(2 * column + 1)
                target[channel, line, real] = sums[cosine, real] - turn * sums[sine, imaginary]
                target[channel, line, imaginary] = sums[cosine, imaginary] + turn * sums[sine, real]
