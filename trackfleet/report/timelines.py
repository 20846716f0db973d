"""Overlap or confidence over time, for a few clips. Only their trajectories are read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.metrics.protocols import RUN_NAMES
from trackfleet.report.blocks import Figure, Name
from trackfleet.report.charts import Lane, timeline_chart
from trackfleet.report.comparison import MOST_ROWS_READ, Entry
from trackfleet.report.text import shorten

MOST_CLIPS = 6
_MOST_LANES = 10


class Wanted(NamedTuple):
    clip: str
    scores: Sequence[tuple[Entry, float]]
    """The trackers to show, the most important first, each with the figure to print."""


def timelines(
    title: str, name: str, caption: str, column: str, wanted: Sequence[Wanted], names: Mapping[Entry, Name]
) -> Iterator[Figure]:
    """One figure with a chart per clip, or nothing where no clip can be drawn."""
    charts, complete = [], True
    for clip, scores in wanted:
        rows = scores[0][0].rows
        length = pc.sum(rows["frames"].filter(pc.equal(rows["clip"], clip))).as_py()
        shown = scores[: min(_MOST_LANES, MOST_ROWS_READ // length)]
        complete &= len(shown) == len(scores)
        runs = _first_runs(clip, [entry for entry, _ in shown], column)
        lanes = [
            Lane(names[entry], runs[entry]["frame"].to_numpy(), runs[entry][column].to_numpy(), score)
            for entry, score in shown
        ]
        if lanes:
            charts.append(timeline_chart(f"{name}-{len(charts) + 1}", shorten(clip, 44), "Frame", lanes))
    if charts:
        caption += "" if complete else f" At most {_MOST_LANES} trackers are shown, and fewer on very long clips."
        if (protocol := wanted[0].scores[0][0].results.protocol) != "ope":
            caption += f" The strips show the run {RUN_NAMES[protocol][0]}."
        yield Figure(title, charts, caption)


def _first_runs(clip: str, entries: Sequence[Entry], column: str) -> dict[Entry, pa.Table]:
    by_folder = defaultdict(list)
    for entry in entries:
        by_folder[entry.results.url].append(entry)
    runs = {}
    for group in by_folder.values():
        results = group[0].results
        rows = results.trajectories([clip], [entry.tracker for entry in group])
        rows = rows.select(["tracker", "frame", column]).filter(pc.equal(rows["run"], RUN_NAMES[results.protocol][0]))
        runs |= {entry: rows.filter(pc.equal(rows["tracker"], entry.tracker)).sort_by("frame") for entry in group}
    return runs
