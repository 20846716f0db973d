"""A correlation filter that a spatial penalty confines to the target, so that its window can be wide.

The loss is that of "Learning Spatially Regularized Correlation Filters for Visual Tracking". Past samples enter it
only through the channels' covariance at each frequency. Keeping that, and no samples, makes the memory exact at a
fixed cost. As in "ECO: Efficient Convolution Operators for Tracking", a few conjugate-gradient steps keep up with it.

The solver works on planes: channels x (real, imaginary) x frequencies. Frequencies run through kx = 0..n and,
fastest, ky = -n..n, for a window of 2n + 1 cells a side.
"""

import cmath
import math

import numpy as np
from numpy import float32, uint64

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats, Spectra, blend

_REACH = 3
"""The penalty grows as (1 - cos)³ of the distance, which couples each frequency to three neighbours on each side."""
_MOMENTUM = 0.6
_DATA_SHARE = 0.3


class ConfinedFilter:
    """A filter on a square window of an odd number of `cells`, for a target of `size` (width, height) cells.

    A coefficient costs `ridge`, plus `edge_penalty` at the target's edge and steeply more beyond it.
    """

    def __init__(
        self, channels: int, cells: int, size: tuple[float, float], sigma: float, edge_penalty: float, ridge: float
    ) -> None:
        half = cells // 2
        self._cells = cells
        spread = sigma / cells
        label = np.exp(-2 * (math.pi * spread * np.arange(-half, half + 1)) ** 2) * math.sqrt(2 * math.pi) * spread
        self._conjugating_label = (np.outer(label[half:], label).ravel() * [[1], [-1]]).astype(float32)
        self._taps = np.array([edge_penalty * _penalty_taps(side / cells) for side in size], float32)
        self._taps[0, 0] += ridge
        shape = (channels, 2, (half + 1) * cells)
        self._covariance = np.zeros((channels * (channels + 1) // 2, *shape[1:]), float32)
        self._diagonal = np.cumsum(np.arange(1, channels + 1)) - 1
        self._mean, self._filter, self._direction, self._residual = np.zeros((4, *shape), float32)
        self._progress = math.inf
        # Where each frequency of a plane lies in a half spectrum.
        self._order = (np.arange(-half, half + 1) % cells * (half + 1) + np.arange(half + 1)[:, None]).ravel()
        self._centring = _phases(cells, float(half), float(half), 1.0)
        self.spectra = np.zeros((channels, cells, half + 1), np.complex64)
        """The filter as last solved, for `respond`."""

    def remember(self, sample: Spectra, right: float, down: float, rate: float) -> None:
        """Add a sample whose target lies `right` and `down` of the middle cell. `solve` then learns from it."""
        cells = self._cells
        phases = _phases(cells, cells // 2 + right, cells // 2 + down, 1 / cells**2)
        planes = _to_planes(sample.reshape(len(sample), -1), self._order, phases)
        _accumulate(self._covariance, planes, float32(rate))
        blend(self._mean, planes, rate)

    def solve(self, steps: int) -> None:
        """Preconditioned Polak-Ribière steps, which go on from the last call's filter and direction."""
        cells, direction = self._cells, self._direction
        energy = self._covariance[self._diagonal, :1]
        scaling = 1 / (_DATA_SHARE * (0.75 * energy + 0.25 * energy.mean(axis=0)) + self._taps[:, 0].sum())
        residual = self._mean * self._conjugating_label - self._normal(self._filter)
        for step in range(steps):
            scaled = residual * scaling
            progress = _inner(residual, scaled, cells)
            if progress < 1e-20:
                break
            kept = max(0.0, (progress - _inner(self._residual, scaled, cells)) / self._progress)
            direction *= kept if step else kept * _MOMENTUM
            direction += scaled
            change = self._normal(direction)
            length = _inner(direction, residual, cells) / _inner(direction, change, cells)
            self._filter += length * direction
            self._residual, self._progress = residual, progress
            residual = residual - length * change
        spectra = self.spectra.reshape(len(self.spectra), -1)
        _from_planes(self._filter, self._order, self._centring, spectra)

    def _normal(self, planes: Floats) -> Floats:
        """The matrix of the normal equations, times `planes`."""
        product = _penalize(planes, self._taps, self._cells)
        _add_data_term(self._covariance, planes, product)
        return product


def _penalty_taps(share: float) -> np.ndarray:
    """The cosine series of a penalty that is 1 at the edge of a target filling `share` of the window."""
    angles = np.linspace(0, 2 * math.pi, 4 * _REACH, endpoint=False)
    penalty = ((1 - np.cos(angles)) / (1 - math.cos(math.pi * share))) ** _REACH
    return np.fft.rfft(penalty, norm="forward").real[: _REACH + 1]


@kernel
def _phases(cells: int, x: float, y: float, gain: float) -> Spectra:
    """The factors, in a plane's order, that move the point (x, y) to the origin."""
    half, unit = cells // 2, 2j * math.pi / cells
    phases = np.empty((half + 1) * cells, np.complex64)
    for column in range(cells):
        phases[column] = gain * cmath.exp(unit * y * (column - half))
    turn = np.complex64(cmath.exp(unit * x))
    for at in range(cells, phases.size):
        phases[at] = phases[at - cells] * turn
    return phases


@kernel
def respond(spectra: Spectra, sample: Spectra) -> Spectra:
    """The half spectrum of a filter's response. It peaks at the target's offset from the middle cell."""
    channels, rows, columns = sample.shape
    response = np.zeros((rows, columns), np.complex64)
    total, left, right = response.reshape(-1), spectra.reshape(channels, -1), sample.reshape(channels, -1)
    for channel in range(channels):
        for at in range(total.size):
            total[at] += left[channel, at] * right[channel, at]
    return response


@kernel
def _to_planes(spectra: Spectra, order: np.ndarray, phases: Spectra) -> Floats:
    planes = np.empty((len(spectra), 2, order.size), float32)
    for channel in range(len(spectra)):
        for at in range(order.size):
            value = spectra[channel, uint64(order[at])] * phases[at]
            planes[channel, 0, at], planes[channel, 1, at] = value.real, value.imag
    return planes


@kernel
def _from_planes(planes: Floats, order: np.ndarray, phases: Spectra, spectra: Spectra) -> None:
    for channel in range(len(spectra)):
        for at in range(order.size):
            spectra[channel, uint64(order[at])] = complex(planes[channel, 0, at], planes[channel, 1, at]) * phases[at]


@kernel
def _accumulate(covariance: Floats, planes: Floats, rate: np.float32) -> None:
    """The covariance is Hermitian, so only the pairs with column <= row are kept, row by row."""
    pair = 0
    for row in range(len(planes)):
        for column in range(row + 1):
            real, imaginary = covariance[pair, 0], covariance[pair, 1]
            for at in range(real.size):
                a, b, c, d = planes[row, 0, at], planes[row, 1, at], planes[column, 0, at], planes[column, 1, at]
                real[at] += rate * (a * c + b * d - real[at])
                imaginary[at] += rate * (a * d - b * c - imaginary[at])
            pair += 1


@kernel
def _add_data_term(covariance: Floats, planes: Floats, product: Floats) -> None:
    for row in range(len(planes)):
        real, imaginary = product[row, 0], product[row, 1]
        for column in range(len(planes)):
            pair = max(row, column) * (max(row, column) + 1) // 2 + min(row, column)
            sign = float32(1 if column <= row else -1)
            for at in range(real.size):
                a, b = covariance[pair, 0, at], sign * covariance[pair, 1, at]
                c, d = planes[column, 0, at], planes[column, 1, at]
                real[at] += a * c - b * d
                imaginary[at] += a * d + b * c


@kernel
def _penalize(planes: Floats, taps: Floats, cells: int) -> Floats:
    """Multiplying by the penalty in space is convolving with a cross of `taps` in frequency."""
    rows, width = cells // 2 + 1, cells + 2 * _REACH
    product = np.empty_like(planes)
    padded, sums = np.zeros((rows + 2 * _REACH) * width, float32), np.empty(rows * width, float32)
    first, line = uint64(_REACH * width + _REACH), uint64(width)
    for channel in range(len(planes)):
        for part in range(2):
            for row in range(rows):
                for column in range(cells):
                    padded[first + uint64(row * width + column)] = planes[channel, part, uint64(row * cells + column)]
            for row in range(_REACH):  # Negative kx mirror positive ones, conjugated.
                for column in range(width):
                    mirrored = padded[uint64((2 * _REACH - row + 1) * width - 1 - column)]
                    padded[uint64(row * width + column)] = -mirrored if part else mirrored
            for index in range(rows * width - 2 * _REACH):
                at = first + uint64(index)
                total = (taps[0, 0] + taps[1, 0]) * padded[at]
                for tap in range(1, _REACH + 1):
                    near = uint64(tap)
                    total += taps[0, tap] * (padded[at - near * line] + padded[at + near * line])
                    total += taps[1, tap] * (padded[at - near] + padded[at + near])
                sums[index] = total
            for row in range(rows):
                for column in range(cells):
                    product[channel, part, uint64(row * cells + column)] = sums[uint64(row * width + column)]
    return product


@kernel
def _inner(first: Floats, second: Floats, cells: int) -> float:
    """The inner product of the full spectra: every frequency counts twice, except those with kx = 0."""
    twice = once = float32(0)
    for channel in range(len(first)):
        for part in range(2):
            for at in range(first.shape[2]):
                twice += first[channel, part, at] * second[channel, part, at]
            for at in range(cells):
                once += first[channel, part, at] * second[channel, part, at]
    return float(2 * twice - once)
