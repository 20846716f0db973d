"""Where the parts of a chart lie in its SVG picture."""

from typing import Any

import numpy as np

from trackfleet.metrics.geometry import Floats
from trackfleet.report.blocks import Chart
from trackfleet.report.charts import legend_size

_WIDTH, _MARGIN, _LEGEND_ROW = 400, 5, 12.4


class Layout:
    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        self.width = _WIDTH
        self.left, self.right = (50 if chart.y.ticks else 12), _WIDTH - 14
        self.top = 28
        self.bottom = self.top + round(chart.aspect * (self.right - self.left))
        self.height = self.bottom + 40

        self.legend = [line for line in chart.lines if line.label]
        self.legend_row = _LEGEND_ROW
        self.legend_width = round(legend_size(self.legend)[0] * (self.right - self.left))
        self.legend_height = round(_LEGEND_ROW * len(self.legend) + 6)
        if chart.legend == "below":
            self.legend_corner = (6, self.height)
            self.height += self.legend_height if self.legend else 0
        else:
            self.legend_corner = (
                self.left + _MARGIN if "left" in chart.legend else self.right - _MARGIN - self.legend_width,
                self.top + _MARGIN if "upper" in chart.legend else self.bottom - _MARGIN - self.legend_height,
            )

    def x(self, value: Any) -> Any:
        axis = self._chart.x
        return np.round(self.left + (value - axis.low) / (axis.high - axis.low) * (self.right - self.left), 1)

    def y(self, value: Any) -> Any:
        axis = self._chart.y
        return np.round(self.bottom - (value - axis.low) / (axis.high - axis.low) * (self.bottom - self.top), 1)

    def points(self, x: Floats, y: Floats) -> str:
        return " ".join(f"{a:g},{b:g}" for a, b in zip(self.x(x).tolist(), self.y(y).tolist(), strict=True))
