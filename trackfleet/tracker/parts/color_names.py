"""Colour names, as in "Adaptive Color Attributes for Real-Time Visual Tracking".

The table of 32 x 32 x 32 colours is computed from a small model, which tools/fit_color_names.py fits to the
published table of van de Weijer et al. and Danelljan et al.
"""

import functools
import hashlib
import itertools
import json
from pathlib import Path

import cv2
import numpy as np
from numpy import float32, uint64
from numpy.typing import NDArray

from trackfleet.compiled import kernel
from trackfleet.errors import UsageError
from trackfleet.tracker.parts.arrays import Floats, Pixels

COLOR_CHANNELS = 10
MODEL_FILE = Path(__file__).with_name("color_names.json")

_COLORS = 32**3


def color_terms() -> NDArray[np.float64]:
    """The 14 terms of a quadratic in Lab and chroma, for each row of the table. Red varies fastest."""
    blue, green, red = (np.indices((32, 32, 32), float32).reshape(3, -1) * 8 + 3.5) / 255
    lightness, a, b = cv2.cvtColor(np.dstack([red, green, blue]), cv2.COLOR_RGB2Lab)[0].T.astype(np.float64) / 50
    variables = [np.ones(_COLORS), lightness - 1, a, b, np.hypot(a, b) - 1]
    products = [first * second for first, second in itertools.combinations_with_replacement(variables, 2)]
    return np.stack(products[:-1], 1)  # The square of chroma is a² + b², which is there already.


def name_probabilities(terms: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    scores = terms @ weights
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


@functools.cache
def color_table(path: str | None = None) -> Floats:
    """32768 x 10: the published table in the .npy file at `path`, or else the computed one."""
    if path is None:
        model = json.loads(MODEL_FILE.read_text())
        return (name_probabilities(color_terms(), np.array(model["weights"])) @ model["basis"]).astype(float32)
    try:
        table = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the colour table {path}: {error}") from error
    if table.shape != (_COLORS, COLOR_CHANNELS) or table.dtype.kind != "f" or not (np.abs(table) <= 1).all():
        raise UsageError(f"the colour table {path} must hold {_COLORS} x {COLOR_CHANNELS} numbers between -1 and 1")
    return table.astype(float32)


def table_digest(path: str | None) -> str:
    """What `Follower.prepare` returns for a tracker whose settings may name a table."""
    return "" if path is None else hashlib.sha256(color_table(path).tobytes()).hexdigest()


def color_names(patch: Pixels, cell: int = 4, path: str | None = None) -> Floats:
    """10 x rows x columns: the mean colour names of each cell of an RGB patch."""
    names = np.empty((COLOR_CHANNELS, patch.shape[0] // cell, patch.shape[1] // cell), float32)
    _cell_means(patch.ravel(), cell, _packed_table(path, cell), names)
    return names


@functools.cache
def _packed_table(path: str | None, cell: int) -> NDArray[np.uint64]:
    """The table in fixed point, four channels to a word, so that one addition sums four. A cell's sum fits 16 bits."""
    fields = np.zeros((_COLORS, 12), np.uint16)
    fields[:, :COLOR_CHANNELS] = np.rint((color_table(path).clip(-1, 1) + 1) * (32767 // cell**2))
    return fields.view(uint64)


@kernel
def _cell_means(rgb: Pixels, cell: int, table: NDArray[np.uint64], names: Floats) -> None:
    _, rows, columns = names.shape
    colors = np.empty(rgb.size // 3, np.uint16)
    for at in range(colors.size):
        red, green, blue = rgb[uint64(3 * at)], rgb[uint64(3 * at + 1)], rgb[uint64(3 * at + 2)]
        colors[at] = (red >> 3) | (green >> 3 << 5) | (blue >> 3 << 10)
    sums = np.empty((3, rows * columns), uint64)
    for row in range(rows):
        for column in range(columns):
            first = second = third = uint64(0)
            for line in range(row * cell, (row + 1) * cell):
                for inside in range(cell):
                    color = colors[uint64((line * columns + column) * cell + inside)]
                    first += table[color, 0]
                    second += table[color, 1]
                    third += table[color, 2]
            here = uint64(row * columns + column)
            sums[0, here], sums[1, here], sums[2, here] = first, second, third
    unit = float32(1 / (32767 // cell**2 * cell**2))
    flat = names.reshape(COLOR_CHANNELS, rows * columns)
    for channel in range(COLOR_CHANNELS):
        word, shift = channel // 4, uint64(16 * (channel % 4))
        for at in range(rows * columns):
            flat[channel, at] = float32(np.uint16(sums[word, at] >> shift)) * unit - float32(1)
