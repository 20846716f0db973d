"""Charts as PNG and PDF, sized for one column of a paper."""

import io
import warnings

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from trackfleet.report.blocks import Chart

_SETTINGS = {
    "text.parse_math": False,  # A name such as $x$ is not a formula.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "font.size": 7.5,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.labelsize": 8.5,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "legend.fontsize": 7,
    "legend.labelspacing": 0.3,
    "legend.handlelength": 2.4,
    "legend.edgecolor": "#dfe3e8",
    "legend.fancybox": False,
    "savefig.dpi": 300,
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.04,
}
_INCHES = 3.5


def draw(chart: Chart) -> dict[str, bytes]:
    """The chart's files by suffix. The same chart gives the same bytes."""
    files = {}
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(_INCHES, _INCHES * chart.aspect))
        axes = figure.add_axes((0, 0, 1, 1))
        _draw_frame(axes, chart)
        _draw_marks(axes, chart)
        for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix, metadata=metadata)
            files[suffix] = buffer.getvalue()
    return files


def _draw_frame(axes: Axes, chart: Chart) -> None:
    for target, axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        target.set_ticks([value for value, _ in axis.ticks], [text for _, text in axis.ticks])
        target.set_label_text(axis.label)
    axes.set(title=chart.title, xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))
    axes.grid(chart.grid)
    axes.spines[["left", "top", "right"]].set_visible(chart.grid)


def _draw_marks(axes: Axes, chart: Chart) -> None:
    for area in chart.areas:
        axes.fill_between(area.x, area.base, area.y, color=area.color, linewidth=0)
    entries = []
    for line in reversed(chart.lines):
        color, dashes = line.style
        drawn = axes.plot(line.x, line.y, color=color, dashes=dashes, lw=1.5 if line.label else 0.7, clip_on=False)
        if line.label:
            entries.append((drawn[0], line.label))
    for point in reversed(chart.points):
        axes.plot(point.x, point.y, "o", color=point.color, markeredgecolor="white", markersize=7, clip_on=False)
    halo = [withStroke(linewidth=2, foreground="white")] if chart.grid else []
    for text in chart.texts:
        side = "left" if text.anchor == "start" else "right"
        axes.text(text.x, text.y, text.text, ha=side, va="center", path_effects=halo)
    if entries:
        handles, labels = zip(*reversed(entries), strict=True)
        below = {"loc": "upper left", "bbox_to_anchor": (-0.02, -0.13), "frameon": False}
        # Labels are set afterwards, because a legend drops those that begin with an underscore.
        legend = axes.legend(
            handles, [""] * len(handles), **(below if chart.legend == "below" else {"loc": chart.legend})
        )
        for entry, label in zip(legend.get_texts(), labels, strict=True):
            entry.set_text(label)
