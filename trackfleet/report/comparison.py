"""Sorts the trackers of several output folders into the groups whose scores may be compared."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trackfleet.io.results import IMPORTED, Results
from trackfleet.metrics.aggregate import columns_needed
from trackfleet.metrics.geometry import Flags
from trackfleet.metrics.protocols import RUN_NAMES
from trackfleet.metrics.rules import Rules, rules_named
from trackfleet.metrics.scoring import SCORE_FIELDS
from trackfleet.redaction import redact

_FACTS = ["frames", "ended", "seconds", "device", "tracked_share", "mean_confidence"]
_OUTCOME = ["clip", "run", "frames", "device", "mean_confidence", "average_overlap"]


@dataclass(eq=False)
class Entry:
    """One tracker of one output folder."""

    label: str
    """Unique in its comparison."""
    tracker: str
    """Its label in its own folder."""
    results: Results
    rows: pa.Table
    """Its metrics without the curves, in their stored order."""

    @property
    def description(self) -> dict[str, Any]:
        return self.results.manifest["trackers"][self.tracker]

    @property
    def is_imported(self) -> bool:
        return self.description["digest"] == IMPORTED

    @cached_property
    def failures(self) -> pa.Table:
        failures = self.results.failures
        return failures.filter(pc.equal(failures["tracker"], self.tracker))

    @cached_property
    def has_truth(self) -> Flags:
        """For each row, whether it was scored."""
        return self.rows["scored_frames"].fill_null(0).to_numpy() > 0


@dataclass(frozen=True)
class Comparison:
    """Trackers that ran on one dataset, under one protocol and one set of rules."""

    dataset: str
    rules: Rules
    protocol: str
    results: Sequence[Results]
    clips: pa.Table
    """`clip`, `source` and `attributes`, one row for each clip of any of the folders."""
    entries: Sequence[Entry]

    def positions(self, rows: pa.Table) -> NDArray[np.intp]:
        """Where in `clips` the clip of each row is."""
        return pc.index_in(rows["clip"], self.clips["clip"]).to_numpy()


def compare(results: Sequence[Results]) -> list[Comparison]:
    groups: list[list[Results]] = []
    for result in {(result.url, result.protocol): result for result in results}.values():
        group = next((group for group in groups if _belongs(result, group)), None)
        if group is None:
            groups.append([result])
        else:
            group.append(result)
    return [_merge(group) for group in groups]


def folder_names(results: Sequence[Results]) -> dict[str, str]:
    """For each URL, its last parts: as few as tell the folders apart."""
    parts = {result.url: redact(result.url).split("/") for result in results}
    for depth in range(1, max(map(len, parts.values())) + 1):
        names = {url: "/".join(path[-depth:]) for url, path in parts.items()}
        if len(set(names.values())) == len(names):
            return names
    return {url: f"run {number}" for number, url in enumerate(parts, 1)}


def _merge(group: Sequence[Results]) -> Comparison:
    rules = rules_named(group[0].rules)
    clips = group[0].targets.select(["clip", "source", "attributes"])
    for result in group[1:]:
        more = result.targets.select(clips.column_names)
        clips = pa.concat_tables([clips, more.filter(pc.invert(pc.is_in(more["clip"], clips["clip"])))])
    entries: list[Entry] = []
    for result in group:
        entries += [entry for entry in _entries(result, rules) if not any(_repeats(entry, old) for old in entries)]
    folders, uses = folder_names(group), Counter(entry.label for entry in entries)
    for entry in entries:
        if uses[entry.label] > 1:
            entry.label += f" ({folders[entry.results.url]})"
    return Comparison(group[0].manifest["dataset"], rules, group[0].protocol, group, clips, entries)


def _metrics(result: Results, columns: Sequence[str]) -> pa.Table:
    metrics = result.metrics
    if not len(metrics):  # With no result at all, the table has no score columns.
        metrics = pa.unify_schemas([metrics.schema, SCORE_FIELDS]).empty_table()
    return metrics.select(columns)


def _entries(result: Results, rules: Rules) -> list[Entry]:
    metrics = _metrics(result, [*columns_needed(rules), *_FACTS]).combine_chunks()
    entries = []
    for tracker in result.manifest["trackers"]:
        own = pc.equal(metrics["tracker"], tracker)
        entry = Entry(redact(tracker), tracker, result, metrics if pc.all(own).as_py() else metrics.filter(own))
        if len(entry.rows) or len(entry.failures):
            entries.append(entry)
    return entries


def _repeats(entry: Entry, other: Entry) -> bool:
    """Whether the same tracker gave the same results in two folders."""
    if (entry.tracker, entry.description) != (other.tracker, other.description) or not len(entry.rows):
        return False
    first, second = (
        each.rows.select(_OUTCOME).sort_by([("clip", "ascending"), ("run", "ascending")]) for each in (entry, other)
    )
    return first.equals(second)


def _belongs(result: Results, group: Sequence[Results]) -> bool:
    """A name alone does not identify a dataset, since many are called `manifest`: the clips must agree as well."""
    first = group[0]
    if (result.manifest["dataset"], result.rules, result.protocol) != (
        first.manifest["dataset"],
        first.rules,
        first.protocol,
    ):
        return False
    overlaps = any(pc.any(pc.is_in(result.targets["clip"], other.targets["clip"])).as_py() for other in group)
    return overlaps and all(_same_truth(result, other) for other in group)


def _same_truth(first: Results, second: Results) -> bool:
    """Whether the clips that both finished have the same truth, and as many of its frames were scored."""
    ours, theirs = _first_runs(first), _first_runs(second)
    ours = ours.filter(pc.is_in(ours["clip"], theirs["clip"]))
    return ours.equals(theirs.take(pc.index_in(ours["clip"], theirs["clip"])))


def _first_runs(result: Results) -> pa.Table:
    """One finished run of each clip."""
    rows = _metrics(result, ["clip", "run", "truth_digest", "scored_frames"])
    rows = rows.filter(pc.equal(rows["run"], RUN_NAMES[result.protocol][0]))
    return rows.take(pc.index_in(rows["clip"].unique(), rows["clip"]))
