"""Ranks the trackers of a comparison on the clips that all of them finished."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from trackfleet.io.results import Results
from trackfleet.io.tables import frames_per_second
from trackfleet.metrics.aggregate import clip_scores, combine
from trackfleet.metrics.geometry import Flags, Floats
from trackfleet.metrics.intervals import Bootstrap
from trackfleet.redaction import redact
from trackfleet.report.blocks import Estimate
from trackfleet.report.comparison import Comparison, Entry, compare


@dataclass(frozen=True)
class Standing:
    entry: Entry
    rank: int
    """Equal scores share a rank."""
    counted: Flags
    """Which of the entry's rows belong to the common clips."""
    clips: pa.Table
    """Its scores on each common clip. Every standing lists the clips in the same order."""
    scores: dict[str, Estimate]
    resampled: Floats
    """The ranking score in each resample."""
    fps: float | None
    finished: int
    """How many clips with truth it finished, common or not."""


@dataclass(frozen=True)
class Ranking:
    comparison: Comparison
    standings: Sequence[Standing]
    unranked: Sequence[Entry]
    """Trackers that finished no clip with truth, or that would have left the others no clip in common."""
    scored_clips: int
    """How many clips with truth any tracker finished."""
    bootstrap: Bootstrap

    @property
    def common_clips(self) -> int:
        return len(self.standings[0].clips)

    def headline(self, standing: Standing) -> Estimate:
        return standing.scores[self.comparison.rules.headline]

    def difference(self, first: Standing, second: Standing) -> Estimate:
        """`first` minus `second`, with both scored on the same resamples."""
        value = self.headline(first).value - self.headline(second).value
        # Rounding keeps floating-point noise from telling equal trackers apart.
        resampled = (first.resampled - second.resampled).round(12)
        return _estimate(self.bootstrap, round(value, 12), resampled, least=-1.0)


def rank(comparison: Comparison) -> Ranking | None:
    """None where no clip with ground truth was finished."""
    positions = {entry: comparison.positions(entry.rows) for entry in comparison.entries}
    finished = {entry: np.zeros(len(comparison.clips), bool) for entry in comparison.entries}
    for entry, flags in finished.items():
        flags[positions[entry][entry.has_truth]] = True
    common, ranked = np.ones(len(comparison.clips), bool), []
    for entry in sorted(finished, key=lambda entry: -finished[entry].sum()):
        if (common & finished[entry]).any():
            common &= finished[entry]
            ranked.append(entry)
    if not ranked:
        return None

    rules, bootstrap = comparison.rules, Bootstrap(int(common.sum()))
    standings = []
    for entry in ranked:
        counted = common[positions[entry]]
        rows = entry.rows if counted.all() else entry.rows.filter(counted)
        clips = clip_scores(rows, rules)
        resampled = bootstrap.resample(clips, rules.scores)
        scores = {
            name: _estimate(bootstrap, float(combine(clips, name, np.ones(len(clips)))), resampled[name], least=0.0)
            for name in rules.scores
        }
        fps, count = frames_per_second(rows), int(finished[entry].sum())
        standings.append(Standing(entry, 0, counted, clips, scores, resampled[rules.headline], fps, count))
    unranked = [entry for entry in comparison.entries if entry not in ranked]
    scored_clips = int(np.any(list(finished.values()), axis=0).sum())
    return Ranking(comparison, _in_order(standings, rules.headline), unranked, scored_clips, bootstrap)


def rankings(results: Sequence[Results]) -> list[dict[str, Any]]:
    """Every comparison as plain data for a terminal or JSON, each with its trackers best first.

    A tracker that is not ranked, as is every one where there is no ground truth, has None for its rank and scores.
    """
    return [_as_data(comparison, rank(comparison)) for comparison in compare(results)]


def share_tracked(rows: pa.Table) -> float | None:
    return _mean_over_frames(rows, "tracked_share")


def mean_confidence(rows: pa.Table) -> float | None:
    return _mean_over_frames(rows, "mean_confidence")


def _mean_over_frames(rows: pa.Table, column: str) -> float | None:
    values, frames = rows[column].to_numpy(), rows["frames"].to_numpy()
    known = np.isfinite(values)
    return float(np.average(values[known], weights=frames[known])) if known.any() else None


def _estimate(bootstrap: Bootstrap, value: float, resampled: Floats, least: float) -> Estimate:
    interval = bootstrap.interval(value, resampled)
    return Estimate(value, max(interval[0], least), min(interval[1], 1.0)) if interval else Estimate(value)


def _in_order(standings: Sequence[Standing], score: str) -> list[Standing]:
    """Best first. Of two with equal scores, the one that finished more clips ranks higher."""

    def merit(standing: Standing) -> tuple[float, int]:
        return -round(standing.scores[score].value, 12), -standing.finished

    ordered = sorted(standings, key=lambda standing: (merit(standing), standing.entry.label))
    merits = [merit(standing) for standing in ordered]
    return [replace(standing, rank=merits.index(merit(standing)) + 1) for standing in ordered]


def _as_data(comparison: Comparison, ranking: Ranking | None) -> dict[str, Any]:
    standings = {standing.entry: standing for standing in ranking.standings} if ranking else {}
    trackers = []
    for entry in dict.fromkeys([*standings, *comparison.entries]):
        row = {
            "tracker": entry.label,
            "url": redact(entry.results.url),
            "rank": None,
            **dict.fromkeys(comparison.rules.scores),
            "intervals": dict.fromkeys(comparison.rules.scores),
            "difference": None,
            "difference_interval": None,
            "fps": frames_per_second(entry.rows),
            "tracked_share": share_tracked(entry.rows),
            "clips": len(entry.rows["clip"].unique()),
            "failed": len(entry.failures),
        }
        if ranking and (standing := standings.get(entry)):
            difference = ranking.difference(standing, ranking.standings[0])
            row |= {name: score.value for name, score in standing.scores.items()}
            row |= {
                "rank": standing.rank,
                "intervals": {name: _bounds(score) for name, score in standing.scores.items()},
                "difference": difference.value,
                "difference_interval": _bounds(difference),
                "fps": standing.fps,
            }
        trackers.append(row)
    return {
        "dataset": comparison.dataset,
        "rules": comparison.rules.name,
        "protocol": comparison.protocol,
        "scores": list(comparison.rules.scores),
        "clips": len(comparison.clips),
        "common_clips": ranking.common_clips if ranking else 0,
        "trackers": trackers,
    }


def _bounds(estimate: Estimate) -> list[float | None] | None:
    return None if estimate.low is None else [estimate.low, estimate.high]
