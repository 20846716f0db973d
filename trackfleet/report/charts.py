"""The three kinds of chart, laid out once for both the page and matplotlib."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trackfleet.metrics.geometry import Floats
from trackfleet.report.blocks import Area, Axis, Chart, Estimate, Line, Name, Place, Point, Style, Text
from trackfleet.report.text import abbreviate

_DASHED, _DOTTED = (3.5, 1.5), (1.0, 1.2)
STYLES = (
    Style("#d62728"),
    Style("#0b63b6"),
    Style("#12935c"),
    Style("#222222"),
    Style("#e69500"),
    Style("#8e44ad", _DASHED),
    Style("#17aec4", _DASHED),
    Style("#8c564b", _DASHED),
    Style("#e05fb0", _DASHED),
    Style("#8f9a1b", _DOTTED),
    Style("#3b3f9e", _DOTTED),
    Style("#f0642f", _DOTTED),
)
MUTED = Style("#b9bfc7")
"""For the trackers that rank too low to have a style of their own."""

CHARACTER_WIDTH, LINE_HEIGHT = 0.0178, 0.044
"""The size of a legend's text, as shares of the plotting area."""

MOST_DRAWN = 60
_STRIP = 0.52
_LANE_POINTS = 120
_LOG_STEPS = ((1, (1, 1.5, 2, 3, 5, 7)), (2.2, (1, 2, 5)), (3.5, (1, 3)), (math.inf, (1,)))


class Curve(NamedTuple):
    name: Name
    x: Floats
    y: Floats
    score: float


class Speed(NamedTuple):
    name: Name
    rank: int
    fps: float
    score: Estimate


class Lane(NamedTuple):
    """One tracker's value between 0 and 1 in each frame of a clip, NaN where there is none."""

    name: Name
    frames: Floats
    values: Floats
    score: float


def curve_chart(name: str, title: str, x_label: str, y_label: str, curves: Sequence[Curve]) -> Chart:
    """The field's usual form: one curve per tracker, and a legend with the scores, best first."""
    named = sorted((curve for curve in curves if curve.name.style != MUTED), key=lambda curve: -curve.score)
    others = [curve for curve in curves if curve.name.style == MUTED]
    lines = [Line(c.x, c.y, c.name.style, f"{abbreviate(c.name.label)} [{c.score:.3f}]") for c in named]
    lines += [Line(curve.x, curve.y, MUTED) for curve in others]
    x = _axis(x_label, 0, max(float(curve.x.max()) for curve in curves) or 1)
    return Chart(name, title, x, _axis(y_label, 0, 1), lines=lines, legend=_emptiest_corner(lines, x.high))


def speed_chart(title: str, y_label: str, speeds: Sequence[Speed]) -> Chart:
    """Each score with its interval, against speed on a logarithmic axis."""
    points = [Point(math.log10(speed.fps), speed.score.value, speed.name.style.color) for speed in speeds]
    bars = [
        Line(np.full(2, point.x), np.array([speed.score.low, speed.score.high]), Style(point.color))
        for point, speed in zip(points, speeds, strict=True)
        if speed.score.low is not None and speed.name.style != MUTED
    ]
    scores = [point.y for point in points] + [end for bar in bars for end in bar.y]
    x = _log_axis("Frames per second in the tracker", [point.x for point in points])
    y = _axis(y_label, max(0, math.floor(min(scores) * 10 - 0.1) / 10), min(1, math.ceil(max(scores) * 10 + 0.1) / 10))
    named = [speed for speed in speeds if speed.name.style != MUTED]
    short = all(len(speed.name.label) <= 18 for speed in named)
    labels = [abbreviate(speed.name.label) if short else f"#{speed.rank}" for speed in named]
    key = [
        Line(np.empty(0), np.empty(0), Style(speed.name.style.color), f"{label} {abbreviate(speed.name.label)}")
        for label, speed in zip(labels, named, strict=True)
        if not short
    ]
    return Chart("speed", title, x, y, lines=bars + key, points=points, texts=_place_labels(labels, points, x, y))


def timeline_chart(name: str, title: str, x_label: str, lanes: Sequence[Lane]) -> Chart:
    """One strip per tracker, filled up to its value. A frame without a value leaves a gap."""
    first, last = min(lane.frames[0] for lane in lanes), max(lane.frames[-1] for lane in lanes)
    x = _axis(x_label, first, max(last, first + 1), least_step=1)
    areas, texts = [], []
    for base, lane in enumerate(reversed(lanes)):
        frames, values = _thin(lane.frames, lane.values)
        known = np.flatnonzero(np.isfinite(values))
        for stretch in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if known.size else ():
            areas.append(Area(frames[stretch[[0, -1]]], np.full(2, base + _STRIP), base, "#eceff3"))
            areas.append(Area(frames[stretch], base + _STRIP * values[stretch].clip(0, 1), base, lane.name.style.color))
        texts.append(Text(x.low, base + 0.72, abbreviate(lane.name.label), "start"))
        texts.append(Text(x.high, base + 0.72, f"{lane.score:.3f}", "end"))
    y = Axis("", 0, len(lanes), ())
    return Chart(name, title, x, y, areas=areas, texts=texts, aspect=0.06 + 0.095 * len(lanes), grid=False)


def _thin(frames: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Means over equal stretches, so that a long clip costs the page no more than a short one."""
    if len(frames) <= _LANE_POINTS:
        return frames, values
    starts = np.linspace(0, len(frames), _LANE_POINTS, endpoint=False).astype(int)
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        means = np.add.reduceat(np.where(known, values, 0), starts) / np.add.reduceat(known, starts)
    return np.linspace(frames[0], frames[-1], _LANE_POINTS), means


def _axis(label: str, low: float, high: float, least_step: float = 0) -> Axis:
    magnitude = 10 ** math.floor(math.log10((high - low) / 6))
    step = max(least_step, next(m * magnitude for m in (1, 2, 5, 10) if (high - low) / (m * magnitude) < 6.01))
    ticks = np.arange(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1) * step
    decimals = max(0, -math.floor(math.log10(step) + 1e-6))
    return Axis(label, low, high, [(float(tick), f"{tick:,.{decimals}f}") for tick in ticks])


def _log_axis(label: str, logarithms: Sequence[float]) -> Axis:
    low, high = min(logarithms) - 0.25, max(logarithms) + 0.25
    multiples = next(steps for decades, steps in _LOG_STEPS if high - low < decades)
    values = [m * 10.0**power for power in range(math.floor(low), math.ceil(high)) for m in multiples]
    return Axis(label, low, high, [(math.log10(v), f"{v:,.10g}") for v in values if low <= math.log10(v) <= high])


def legend_size(lines: Sequence[Line]) -> tuple[float, float]:
    """Its width and height, as shares of the plotting area."""
    labels = [line.label for line in lines if line.label]
    return 0.11 + CHARACTER_WIDTH * max(map(len, labels), default=0), 0.02 + LINE_HEIGHT * len(labels)


def _emptiest_corner(lines: Sequence[Line], x_high: float) -> Place:
    """Where the legend hides least of the curves; below the chart if it would hide much."""
    width, height = (size + 0.02 for size in legend_size(lines))
    x = np.concatenate([line.x for line in lines]) / x_high
    y = np.concatenate([line.y for line in lines])
    hidden: dict[Place, np.floating] = {
        "lower left": np.mean((x < width) & (y < height)),
        "lower right": np.mean((x > 1 - width) & (y < height)),
        "upper right": np.mean((x > 1 - width) & (y > 1 - height)),
        "upper left": np.mean((x < width) & (y > 1 - height)),
    }
    best = min(hidden, key=hidden.__getitem__)
    return best if hidden[best] < 0.06 and width < 0.75 else "below"


def _place_labels(labels: Sequence[str], points: Sequence[Point], x: Axis, y: Axis) -> list[Text]:
    """Each label takes the nearest place beside its point that is inside the chart and free."""
    x_span, y_span = x.high - x.low, y.high - y.low
    spots = [((point.x - x.low) / x_span, (point.y - y.low) / y_span) for point in points]
    taken = [(across - 0.012, across + 0.012, up) for across, up in spots[: len(labels)]]
    texts = []
    for label, (across, up) in zip(labels, spots, strict=False):
        width = CHARACTER_WIDTH * len(label)
        options = [
            (across + 0.02 if to_right else across - 0.02 - width, up + lift * LINE_HEIGHT, to_right)
            for lift, to_right in itertools.product((0, 0.5, -0.5, 1, -1, 1.5, -1.5), (True, False))
        ]
        clashes = [
            sum(
                left < end and start < left + width and abs(level - at) < 0.85 * LINE_HEIGHT for start, end, at in taken
            )
            + len(taken) * (left < 0 or left + width > 1 or not 0.01 < level < 0.99)
            for left, level, _ in options
        ]
        left, level, to_right = options[clashes.index(min(clashes))]
        taken.append((left, left + width, level))
        edge = left if to_right else left + width
        texts.append(Text(x.low + edge * x_span, y.low + level * y_span, label, "start" if to_right else "end"))
    return texts
