"""Overlap or confidence over time, for a few clips. Only their trajectories are read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow.compute as pc

from trackfleet.metrics.geometry import Floats
from trackfleet.report.blocks import Figure, Name
from trackfleet.report.charts import Lane, timeline_chart
from trackfleet.report.comparison import Entry
from trackfleet.report.text import shorten

MOST_CLIPS = 6
_MOST_ROWS_READ = 400_000  # Of one clip's trajectories.
_MOST_LANES = 10


class Wanted(NamedTuple):
    clip: str
    scores: Sequence[tuple[Entry, float]]
    """The trackers to show, the most important first, each with the figure to print."""


def timelines(
    title: str, name: str, caption: str, column: str, wanted: Sequence[Wanted], names: Mapping[Entry, Name]
) -> Iterator[Figure]:
    """One figure with a chart per clip, or nothing where no clip can be drawn."""
    shown = [Wanted(clip, scores[: _lanes_allowed(clip, scores[0][0])]) for clip, scores in wanted]
    complete = all(len(fewer.scores) == len(each.scores) for fewer, each in zip(shown, wanted, strict=True))
    shown = [each for each in shown if each.scores]
    if not shown:
        return
    runs = _first_runs(shown, column)
    charts = []
    for number, (clip, scores) in enumerate(shown, 1):
        lanes = [Lane(names[entry], *runs[clip, entry], score) for entry, score in scores]
        charts.append(timeline_chart(f"{name}-{number}", shorten(clip, 44), "Frame", lanes))
    caption += "" if complete else f" At most {_MOST_LANES} trackers are shown, and fewer on very long clips."
    if any(len(entry.rows["run"].unique()) > 1 for entry, _ in shown[0].scores):
        caption += " Of several runs on a clip, a strip shows the one whose name sorts first."
    yield Figure(title, charts, caption)


def _lanes_allowed(clip: str, entry: Entry) -> int:
    rows = pc.sum(entry.rows["frames"].filter(pc.equal(entry.rows["clip"], clip))).as_py()
    return min(_MOST_LANES, _MOST_ROWS_READ // rows)


def _first_runs(wanted: Sequence[Wanted], column: str) -> dict[tuple[str, Entry], tuple[Floats, Floats]]:
    """The frames and values of each clip and tracker. Clips that want the same trackers of a folder share one pass."""
    passes: dict[frozenset[Entry], list[str]] = defaultdict(list)
    for clip, scores in wanted:
        for url in {entry.results.url for entry, _ in scores}:
            passes[frozenset(entry for entry, _ in scores if entry.results.url == url)].append(clip)
    runs = {}
    for entries, clips in passes.items():
        results, by_tracker = next(iter(entries)).results, {entry.tracker: entry for entry in entries}
        for batch in results.trajectory_batches(by_tracker, clips):
            rows = batch.select(["clip", "tracker", "run", "frame", column])
            for clip in rows["clip"].unique():
                of_clip = rows.filter(pc.equal(rows["clip"], clip))
                for tracker in of_clip["tracker"].unique():
                    run = of_clip.filter(pc.equal(of_clip["tracker"], tracker))
                    run = run.filter(pc.equal(run["run"], pc.min(run["run"]))).sort_by("frame")
                    runs[clip.as_py(), by_tracker[tracker.as_py()]] = run["frame"].to_numpy(), run[column].to_numpy()
    return runs
