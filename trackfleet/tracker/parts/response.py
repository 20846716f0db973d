"""Reading a correlation response: where it peaks, and how clearly."""

import math
from typing import NamedTuple

import numpy as np

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats, Spectra
from trackfleet.tracker.parts.fourier import Fourier

_NEWTON_STEPS = 5
_CONVERGED = 1e-2


class Peak(NamedTuple):
    """A movement in cells, the response there, and the peak-to-sidelobe ratio."""

    right: float
    down: float
    height: float
    psr: float


def find_peak(spectrum: Spectra, fourier: Fourier, label_sigma: float, *, refine: bool = True) -> Peak:
    """The peak of the response with this half spectrum. A flat response gives no movement and a PSR of 0.

    With `refine`, Newton's method moves it from the best cell to the maximum of the trigonometric interpolation.
    """
    right, down, height, psr = _best_cell(fourier.inverse(spectrum[None])[0], max(1, round(2.5 * label_sigma)))
    if refine and psr > 0:
        right, down, height = _newton(spectrum, fourier.columns, right, down, height)
    return Peak(right, down, height, psr)


@kernel
def _best_cell(response: Floats, lobe: int) -> tuple[float, float, float, float]:
    """The sidelobe is all but `lobe` cells on each side of the peak, wrapping around."""
    rows, columns = response.shape
    flat = response.reshape(rows * columns)
    best, height, total, squares = 0, flat[0], 0.0, 0.0
    for at in range(flat.size):
        total += flat[at]
        squares += float(flat[at]) ** 2
    for at in range(flat.size):
        if flat[at] > height:
            best, height = at, flat[at]
    row, column = best // columns, best % columns
    tall, wide = min(lobe, (rows - 2) // 2), min(lobe, (columns - 2) // 2)
    for down in range(row - tall, row + tall + 1):
        for across in range(column - wide, column + wide + 1):
            value = float(response[down - rows * (down >= rows), across - columns * (across >= columns)])
            total -= value
            squares -= value * value
    count = flat.size - (2 * tall + 1) * (2 * wide + 1)
    mean = total / count
    deviation = math.sqrt(max(squares / count - mean * mean, 0.0))
    if not height - mean > 1e-4 * abs(height) + 1e-12:
        return 0.0, 0.0, float(height), 0.0
    right, down = column - columns * (column > columns // 2), row - rows * (row > rows // 2)
    return float(right), float(down), float(height), (height - mean) / max(deviation, 1e-3 * (height - mean))


@kernel
def _newton(spectrum: Spectra, columns: int, right: float, down: float, height: float) -> tuple[float, float, float]:
    """Climb from a cell, or stay on it where the response is not concave. Nyquist terms are left out."""
    rows = spectrum.shape[0]
    reach_x, reach_y = (columns - 1) // 2, (rows - 1) // 2
    unit_x, unit_y = 2 * math.pi / columns, 2 * math.pi / rows
    phases = np.empty(reach_x + 1, np.complex64)
    x, y, value = right, down, height
    for _ in range(_NEWTON_STEPS):
        turn = complex(math.cos(unit_x * x), math.sin(unit_x * x))
        phase = 2 + 0j
        phases[0] = 1
        for column in range(1, reach_x + 1):
            phase *= turn
            phases[column] = phase
        turn = complex(math.cos(unit_y * y), math.sin(unit_y * y))
        phase = complex(math.cos(unit_y * y * reach_y), -math.sin(unit_y * y * reach_y))
        value = slope_x = slope_y = curve_x = curve_y = twist = 0.0
        for row in range(-reach_y, reach_y + 1):
            plain = once = twice = np.complex64(0)
            for column in range(reach_x + 1):
                term = spectrum[row, column] * phases[column]
                frequency = np.float32(column)
                weighted = np.complex64(complex(term.real * frequency, term.imag * frequency))
                plain += term
                once += weighted
                twice += np.complex64(complex(weighted.real * frequency, weighted.imag * frequency))
            turned, turned_once = complex(plain) * phase, complex(once) * phase
            value += turned.real
            slope_x -= turned_once.imag
            slope_y -= row * turned.imag
            curve_x -= (complex(twice) * phase).real
            curve_y -= row * row * turned.real
            twist -= row * turned_once.real
            phase *= turn
        determinant = curve_x * curve_y - twist * twist
        if determinant <= 0 or curve_x >= 0:
            return right, down, height
        step_x = (twist * slope_y - curve_y * slope_x) / determinant / unit_x
        step_y = (twist * slope_x - curve_x * slope_y) / determinant / unit_y
        x += min(max(step_x, -0.5), 0.5)
        y += min(max(step_y, -0.5), 0.5)
        if abs(step_x) + abs(step_y) < _CONVERGED:
            break
    if abs(x - right) > 1 or abs(y - down) > 1:
        return right, down, height
    return x, y, value / (rows * columns)
