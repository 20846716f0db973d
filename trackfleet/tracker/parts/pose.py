"""Where a target is, and the window that is cut around it."""

import math
from typing import NamedTuple, Self

from trackfleet.tracker.base import Box, Start

_SMALLEST_SIDE = 4.0
_FEWEST_CELLS = 4
_MOST_CELLS = 256


class Pose:
    """A real-valued centre inside the frame, and one scale factor on the size of the first box."""

    def __init__(self, start: Start) -> None:
        box = start.box
        self.frame_height, self.frame_width = start.frame.shape[:2]
        self.width, self.height = float(box.w), float(box.h)
        self.x, self.y = box.x + (box.w - 1) / 2, box.y + (box.h - 1) / 2
        self.scale = 1.0
        self.smallest_scale = min(1.0, _SMALLEST_SIDE / min(box.w, box.h))
        self.largest_scale = max(1.0, min(self.frame_width / box.w, self.frame_height / box.h))
        # A first box may have its centre outside the frame, and must be allowed to stay there.
        self._x_limits = min(self.x, 0.0), max(self.x, self.frame_width - 1.0)
        self._y_limits = min(self.y, 0.0), max(self.y, self.frame_height - 1.0)

    @property
    def box(self) -> Box:
        width, height = self.width * self.scale, self.height * self.scale
        return Box(self.x - (width - 1) / 2, self.y - (height - 1) / 2, width, height)

    def move(self, right: float, down: float) -> None:
        """Move by a number of image pixels."""
        self.x = min(max(self.x + right, self._x_limits[0]), self._x_limits[1])
        self.y = min(max(self.y + down, self._y_limits[0]), self._y_limits[1])

    def move_cells(self, window: "Window", right: float, down: float) -> None:
        """Move by a number of the window's cells."""
        pixels = window.cell_pixels(self)
        self.move(right * pixels, down * pixels)

    def zoom(self, factor: float) -> None:
        self.scale = min(max(self.scale * factor, self.smallest_scale), self.largest_scale)


class Window(NamedTuple):
    """The grid on which a tracker models its target. `step` is image pixels per model pixel, at scale 1."""

    rows: int
    columns: int
    cell: int
    step: float

    @classmethod
    def covering(cls, width: float, height: float, cell: int, smallest: float = 0, largest: float = 200) -> Self:
        """A window over `width` x `height` image pixels, with a model area between `smallest`² and `largest`²."""
        side = math.sqrt(width) * math.sqrt(height)
        step = max(side / min(max(side, smallest), largest), max(width, height) / (_MOST_CELLS * cell))
        rows, columns = (max(_FEWEST_CELLS, round(length / step / cell)) for length in (height, width))
        return cls(rows, columns, cell, step)

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width in model pixels."""
        return self.rows * self.cell, self.columns * self.cell

    def cell_pixels(self, pose: Pose) -> float:
        """The side of a cell in image pixels."""
        return self.cell * self.step * pose.scale

    def target_cells(self, pose: Pose) -> float:
        """The geometric mean of the target's sides, in cells."""
        return max(1.0, math.sqrt(pose.width * pose.height) / (self.cell * self.step))
