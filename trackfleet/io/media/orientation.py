"""The eight ways in which a stored picture may be turned or mirrored for display."""

import struct
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray


class Orientation(NamedTuple):
    """First swap rows with columns, then reverse the order of the rows, then of the columns."""

    transpose: bool = False
    reverse_rows: bool = False
    reverse_columns: bool = False

    @classmethod
    def from_exif(cls, tag: object) -> Self:
        return cls(tag in (5, 6, 7, 8), tag in (3, 4, 7, 8), tag in (2, 3, 6, 7))

    @classmethod
    def from_display_matrix(cls, matrix: bytes) -> Self:
        """The nearest to FFmpeg's matrix, which shows the point (p, q) at (a p + c q, b p + d q)."""
        a, b, _, c, d = struct.unpack_from("5i", matrix)
        return cls(True, b < 0, c < 0) if abs(b) > abs(a) else cls(False, d < 0, a < 0)

    def apply(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if self.transpose:
            pixels = np.asarray(cv2.transpose(pixels), np.uint8)
        if self.reverse_rows or self.reverse_columns:
            axes = -1 if self.reverse_rows and self.reverse_columns else int(self.reverse_columns)
            pixels = np.asarray(cv2.flip(pixels, axes), np.uint8)
        return pixels
