"""Planar YUV to RGB for any region and stride, in integers so that every processor gives the same values."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint64
from numpy.typing import NDArray

from trackfleet.compiled import kernel

PLANAR_FORMATS = {
    f"{family}{name}p{suffix}": (across, down, bits)
    for name, across, down in (("420", 1, 1), ("422", 1, 0), ("444", 0, 0))
    for family, suffix, bits in (("yuv", "", 8), ("yuvj", "", 8), ("yuv", "10le", 10), ("yuv", "12le", 12))
}
"""For each of FFmpeg's names: how often chroma is halved across and down, and the bits of a sample."""

# The shares of red and blue in luma, by the matrix's number in ITU-T H.273. Any other is BT.601, as in FFmpeg.
_SHARES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_BT601 = (0.299, 0.114)
_FRACTION_BITS = 20


class Conversion(NamedTuple):
    sample: type[np.generic]
    halved_across: int
    halved_down: int
    weights: NDArray[np.int32]
    """In fixed point: of Y in all, V in red, U and V in green, U in blue; then the three constant terms."""

    @staticmethod
    @cache
    def of(pixel_format: str, matrix: int, full_range: bool) -> "Conversion":
        across, down, bits = PLANAR_FORMATS[pixel_format]
        red, blue = _SHARES.get(matrix, _BT601)
        level = 1 << (bits - 8)
        black, luma_span, chroma_span = (
            (0, 2**bits - 1, 2**bits - 1) if full_range else (16 * level, 219 * level, 224 * level)
        )
        luma = 255 / luma_span
        v_red, u_blue = 510 * (1 - red) / chroma_span, 510 * (1 - blue) / chroma_span
        u_green, v_green = -u_blue * blue / (1 - red - blue), -v_red * red / (1 - red - blue)
        constants = [0.5 - luma * black - chroma * 128 * level for chroma in (v_red, u_green + v_green, u_blue)]
        weights = np.round(np.array([luma, v_red, u_green, v_green, u_blue, *constants]) * 2**_FRACTION_BITS)
        return Conversion(np.uint8 if bits == 8 else np.uint16, across, down, weights.astype(np.int32))


def convert_region(planes: Sequence[NDArray[Any]], rows: range, columns: range, how: Conversion) -> NDArray[np.uint8]:
    """The RGB pixels at `rows` and at rising `columns`. Each takes the chroma sample that covers it."""
    pixels = np.empty((len(rows), len(columns), 3), np.uint8)
    y, u, v = planes
    _convert(y, u, v, rows.start, rows.step, columns.start, columns.step, *how[1:], pixels)
    return pixels


@kernel
def _convert(
    y_plane: NDArray[Any],
    u_plane: NDArray[Any],
    v_plane: NDArray[Any],
    top: int,
    row_step: int,
    left: int,
    step: int,
    halved_across: int,
    halved_down: int,
    weights: NDArray[np.int32],
    pixels: NDArray[np.uint8],
) -> None:
    """Gather each row's samples side by side, then mix them in a loop that the compiler turns into vector code.

    Unsigned indices spare the test for negative ones, and the casts keep the arithmetic in 32 bits.
    """
    height, width, _ = pixels.shape
    out = pixels.reshape(height, 3 * width)
    samples = np.empty((3, width + 2), y_plane.dtype)
    luma, v_red, u_green, v_green, u_blue = weights[0], weights[1], weights[2], weights[3], weights[4]
    red_base, green_base, blue_base = weights[5], weights[6], weights[7]
    paired = step == 1 and halved_across == 1
    skip = left & 1 if paired else 0
    gathered = -1
    for i in range(height):
        row = uint64(top + i * row_step)
        chroma_row = (top + i * row_step) >> halved_down
        if step == 1:
            for j in range(width):
                samples[0, uint64(j)] = y_plane[row, uint64(left + j)]
        elif step == 2:
            for j in range(width):
                samples[0, uint64(j)] = y_plane[row, uint64(left + 2 * j)]
        else:
            for j in range(width):
                samples[0, uint64(j)] = y_plane[row, uint64(left + step * j)]
        if chroma_row != gathered:
            gathered, row, start = chroma_row, uint64(chroma_row), left >> halved_across
            if paired:
                for j in range((width + skip + 1) >> 1):
                    u, v = u_plane[row, uint64(start + j)], v_plane[row, uint64(start + j)]
                    samples[1, uint64(2 * j)] = samples[1, uint64(2 * j + 1)] = u
                    samples[2, uint64(2 * j)] = samples[2, uint64(2 * j + 1)] = v
            elif step == 1 << halved_across:
                for j in range(width):
                    samples[1, uint64(j)] = u_plane[row, uint64(start + j)]
                    samples[2, uint64(j)] = v_plane[row, uint64(start + j)]
            else:
                for j in range(width):
                    column = uint64((left + step * j) >> halved_across)
                    samples[1, uint64(j)], samples[2, uint64(j)] = u_plane[row, column], v_plane[row, column]
        for j in range(width):
            y, u, v = luma * samples[0, uint64(j)], samples[1, uint64(j + skip)], samples[2, uint64(j + skip)]
            out[i, uint64(3 * j)] = _level(y + v_red * v + red_base)
            out[i, uint64(3 * j + 1)] = _level(y + u_green * u + v_green * v + green_base)
            out[i, uint64(3 * j + 2)] = _level(y + u_blue * u + blue_base)


@kernel
def _level(value: int) -> np.int32:
    return min(max(int32(int32(value) >> _FRACTION_BITS), int32(0)), int32(255))
