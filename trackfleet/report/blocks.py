"""What a report is made of, as plain data. The page and the saved files are two renderings of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trackfleet.metrics.geometry import Floats


class Style(NamedTuple):
    color: str
    dashes: tuple[float, ...] = ()
    """Lengths of stroke and gap, in line widths."""


class Estimate(NamedTuple):
    """A score, or a difference between two, and its 95% interval where there is one."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


class Name(NamedTuple):
    """A tracker's label, shown next to its colour."""

    label: str
    style: Style


Cell = str | int | float | Estimate | Name | None
Kind = Literal["name", "word", "text", "count", "score", "shaded", "share", "speed", "bar", "interval", "difference"]
"""How a column is shown. The last three hold estimates, and `shaded` holds scores that are coloured by size."""


class Column(NamedTuple):
    heading: str
    kind: Kind
    brief: str = ""
    """What heads it on the page, where `heading` is too long."""
    best: float | None = None
    """The value that is set in bold."""


@dataclass(frozen=True)
class Table:
    name: str
    """The end of its file's name."""
    title: str
    columns: Sequence[Column]
    rows: Iterable[Sequence[Cell]]
    """Read once. The page takes only the first few, so a long table makes its rows on demand."""
    length: int
    caption: str = ""
    folded: bool = False
    page_rows: int = 100
    page_columns: int = 18


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]


class Line(NamedTuple):
    """A line without a label stays out of the legend and is drawn thin."""

    x: Floats
    y: Floats
    style: Style
    label: str = ""


class Area(NamedTuple):
    """Filled between `base` and `y`."""

    x: Floats
    y: Floats
    base: float
    color: str


class Point(NamedTuple):
    x: float
    y: float
    color: str


class Text(NamedTuple):
    x: float
    y: float
    text: str
    anchor: Literal["start", "end"]


Place = Literal["lower left", "lower right", "upper left", "upper right", "below"]


@dataclass(frozen=True)
class Chart:
    name: str
    """The end of its files' names."""
    title: str
    x: Axis
    y: Axis
    areas: Sequence[Area] = ()
    lines: Sequence[Line] = ()
    points: Sequence[Point] = ()
    texts: Sequence[Text] = ()
    legend: Place = "below"
    aspect: float = 0.85
    """The height of the plotting area over its width."""
    grid: bool = True


@dataclass(frozen=True)
class Figure:
    """Charts that stand side by side."""

    title: str
    charts: Sequence[Chart]
    caption: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    facts: Sequence[str] = ()
    notes: Sequence[str] = ()
    """What a reader must know before trusting the numbers."""
    blocks: list[Table | Figure] = field(default_factory=list)
