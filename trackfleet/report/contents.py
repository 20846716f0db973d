"""The whole report as plain data: one section for each comparison."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from trackfleet.io.results import Results
from trackfleet.report.accuracy import accuracy_blocks
from trackfleet.report.blocks import Name, Section
from trackfleet.report.charts import MUTED, STYLES
from trackfleet.report.comparison import Comparison, Entry, compare, folder_names
from trackfleet.report.confidence import confidence_blocks
from trackfleet.report.ranking import Ranking, rank
from trackfleet.report.records import failure_blocks, provenance_blocks
from trackfleet.report.text import counted, shorten


def contents(results: Sequence[Results]) -> list[Section]:
    comparisons = compare(results)
    rankings = [rank(comparison) for comparison in comparisons]
    orders = [_best_first(*pair) for pair in zip(comparisons, rankings, strict=True)]
    labels = list(dict.fromkeys(entry.label for order in orders for entry in order))
    palette = STYLES if len(labels) > 1 else STYLES[1:]  # Red, the field's colour for the best, alone reads as a fault.
    sections = []
    for comparison, ranking, order, title in zip(comparisons, rankings, orders, _titles(comparisons), strict=True):
        # A tracker keeps its style through the report if there are enough for all; otherwise the best get one.
        styles = dict(zip(labels if len(labels) <= len(STYLES) else [e.label for e in order], palette, strict=False))
        names = {entry: Name(entry.label, styles.get(entry.label, MUTED)) for entry in order}
        blocks = [
            *(accuracy_blocks(ranking, names) if ranking else ()),
            *confidence_blocks(comparison, names),
            *failure_blocks(names),
            *provenance_blocks(comparison, names),
        ]
        sections.append(Section(title, _facts(comparison), list(_notes(comparison, ranking, comparisons)), blocks))
    return sections


def _best_first(comparison: Comparison, ranking: Ranking | None) -> list[Entry]:
    return (
        [*(standing.entry for standing in ranking.standings), *ranking.unranked] if ranking else [*comparison.entries]
    )


def _titles(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """A dataset's name, and whatever tells it from others of that name."""
    folders = folder_names([result for comparison in comparisons for result in comparison.results])
    for comparison in comparisons:
        others = [other for other in comparisons if other.dataset == comparison.dataset and other is not comparison]
        marks = []
        if any(other.protocol != comparison.protocol for other in others):
            marks.append(comparison.protocol.upper())
        if any(other.rules != comparison.rules for other in others):
            marks.append(f"{comparison.rules.name} rules")
        if _has_namesake(comparison, comparisons):
            marks.append(folders[comparison.results[0].url])
        yield shorten(comparison.dataset + (f" ({', '.join(marks)})" if marks else ""), 120)


def _has_namesake(comparison: Comparison, comparisons: Sequence[Comparison]) -> bool:
    uses = Counter((other.dataset, other.protocol, other.rules.name) for other in comparisons)
    return uses[comparison.dataset, comparison.protocol, comparison.rules.name] > 1


def _facts(comparison: Comparison) -> list[str]:
    failures = sum(len(entry.failures) for entry in comparison.entries)
    facts = [counted(len(comparison.clips), "clip"), counted(len(comparison.entries), "tracker")]
    if any(entry.has_truth.any() for entry in comparison.entries):
        facts += [comparison.protocol.upper(), f"{comparison.rules.name} rules"]
    return [*facts, counted(failures, "failure") if failures else "no failures"]


def _notes(comparison: Comparison, ranking: Ranking | None, comparisons: Sequence[Comparison]) -> Iterator[str]:
    if _has_namesake(comparison, comparisons):
        yield "Another dataset in this report has the same name but other clips or other truth, so they stay apart."
    for results in comparison.results:
        yield from results.notes()
    finished = np.zeros(len(comparison.clips), bool)
    for entry in comparison.entries:
        finished[comparison.positions(entry.rows)] = True
    if not finished.all():
        yield f"Clips that no tracker finished: {np.count_nonzero(~finished):,} of {len(finished):,}."
    if ranking is None:
        return
    if ranking.common_clips < ranking.scored_clips:
        short = [each for each in ranking.standings if each.finished < ranking.scored_clips]
        short.sort(key=lambda each: each.finished)
        yield (
            f"The ranking uses {ranking.common_clips:,} of {ranking.scored_clips:,} clips with ground truth, so that "
            "every tracker is scored on the same ones. Not finished: "
            + _some([f"{ranking.scored_clips - each.finished:,} by {shorten(each.entry.label, 80)}" for each in short])
        )
    for finished_some, reason in ((False, "no clip with ground truth"), (True, "none of the clips the others share")):
        if labels := [shorten(e.label, 80) for e in ranking.unranked if e.has_truth.any() == finished_some]:
            yield f"Not ranked, having finished {reason}: {_some(labels)}"


def _some(items: Sequence[str], limit: int = 5) -> str:
    return "; ".join(items[:limit]) + (f"; and {len(items) - limit:,} more." if len(items) > limit else ".")
