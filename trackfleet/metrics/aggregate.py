"""Scores over many clips, from one tracker's rows of the metrics table alone.

The runs of a clip are pooled by frames. Rows without scored frames are ignored.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trackfleet.errors import UsageError
from trackfleet.metrics import long_term
from trackfleet.metrics.geometry import Floats
from trackfleet.metrics.rules import Rules
from trackfleet.metrics.scoring import CURVES, FRAME_SCORES, LEVEL_COLUMNS

_LONG_TERM_SCORES = ("long_term_f", "long_term_precision", "long_term_recall")
_CURVE_BATCH_ROWS = 8192
_LEVEL_BATCH_CLIPS = 1024


class MeanCurve(NamedTuple):
    thresholds: Floats
    values: Floats


def columns_needed(rules: Rules) -> list[str]:
    """The columns of the metrics table that `aggregate` and `clip_scores` read. They leave out the curves."""
    levels = LEVEL_COLUMNS if rules.long_term else ()
    return ["clip", "tracker", "protocol", "run", "rules", "scored_frames", *FRAME_SCORES, *levels]


def aggregate(metrics: pa.Table, rules: Rules) -> dict[str, float | None]:
    """Every score that the rules define, None where no clip has truth."""
    names = [*FRAME_SCORES, *(_LONG_TERM_SCORES if rules.long_term else ())]
    clips = clip_scores(metrics, rules)
    if not len(clips):
        return dict.fromkeys(names)
    return {name: float(combine(clips, name, np.ones(len(clips)))) for name in names}


def clip_scores(metrics: pa.Table, rules: Rules) -> pa.Table:
    """One row per clip with truth, by name: `clip`, `scored_frames`, its `weight` in the whole, and its scores.

    Long-term scores are those at the threshold that is best for all these clips together.
    """
    runs = _Runs(metrics, rules)
    columns = {"clip": runs.clip_names, "scored_frames": runs.clip_frames.astype(np.int64), "weight": runs.clip_weights}
    for name in FRAME_SCORES:
        columns[name] = np.bincount(runs.clips, runs.column(name).to_numpy() * runs.shares).astype(float)
    if rules.long_term:
        precision = recall = np.zeros(0)
        if len(runs.rows):
            curve = runs.sweep()
            best = curve.thresholds[long_term.f_score(curve.precision, curve.recall).argmax()]
            precision, recall = np.hstack([long_term.at_threshold(batch, best) for batch in runs.batches()])
        columns.update(zip(_LONG_TERM_SCORES, (long_term.f_score(precision, recall), precision, recall), strict=True))
    return pa.table(columns)


def combine(clips: pa.Table, score: str, counts: NDArray) -> Floats:
    """The score of a selection from `clip_scores` that holds clip i `counts[..., i]` times.

    Flags select an attribute's clips, and a matrix of counts gives one score per bootstrap sample.
    """
    if score == "long_term_f":
        return long_term.f_score(*(combine(clips, name, counts) for name in _LONG_TERM_SCORES[1:]))
    weights = clips["weight"].to_numpy()
    return (counts * (weights * clips[score].to_numpy())).sum(axis=-1) / (counts * weights).sum(axis=-1)


def mean_curves(metrics: pa.Table, rules: Rules) -> Mapping[str, MeanCurve]:
    """Each of CURVES, weighted as the scores are. Empty where no clip has truth."""
    runs = _Runs(metrics, rules)
    if not len(runs.rows):
        return {}
    weights = np.zeros(len(metrics))
    weights[runs.rows] = runs.shares * runs.clip_weights[runs.clips] / runs.clip_weights.sum()
    curves = {}
    for name, curve in zip(CURVES, (rules.success, rules.precision, rules.normalized_precision), strict=True):
        total = np.zeros(curve.points)
        for start in range(0, len(metrics), _CURVE_BATCH_ROWS):
            batch = weights[start : start + _CURVE_BATCH_ROWS]
            values = pc.list_flatten(metrics[name].slice(start, len(batch)).filter(pa.array(batch > 0)))
            total += batch[batch > 0] @ values.to_numpy().reshape(-1, curve.points)
        curves[name] = MeanCurve(curve.thresholds, total)
    return curves


def long_term_curve(metrics: pa.Table, rules: Rules) -> long_term.LongTermCurve | None:
    """Precision against recall. None under other rules, or where no clip has truth."""
    runs = _Runs(metrics, rules)
    return runs.sweep() if rules.long_term and len(runs.rows) else None


class _Runs:
    """The scored rows, in order of clip and run, so that no sum depends on which worker finished first."""

    def __init__(self, metrics: pa.Table, rules: Rules) -> None:
        frames = metrics["scored_frames"].fill_null(0).to_numpy()
        order = pc.sort_indices(metrics, [("clip", "ascending"), ("run", "ascending")]).to_numpy()
        self.metrics, self.rows = metrics, order[frames[order] > 0]
        for name in ("tracker", "protocol"):
            if len(found := self.column(name).unique()) > 1:
                raise UsageError(f"one score cannot mix the {name}s {', '.join(found.to_pylist())}")
        if others := set(self.column("rules").unique().to_pylist()) - {rules.name}:
            raise UsageError(f"rows scored under {min(others)} rules must be rescored under {rules.name} rules first")

        encoded = self.column("clip").combine_chunks().dictionary_encode()
        self.clip_names, self.clips = encoded.dictionary, encoded.indices.to_numpy().astype(np.intp)
        self.clip_frames = np.bincount(self.clips, frames[self.rows]).astype(float)
        self.clip_weights = self.clip_frames if rules.pool_frames else np.ones(len(self.clip_frames))
        self.shares = frames[self.rows] / self.clip_frames[self.clips]

    def column(self, name: str) -> pa.ChunkedArray:
        return self.metrics[name].take(self.rows)

    def sweep(self) -> long_term.LongTermCurve:
        frames = pc.sum(pc.list_flatten(self._levels["level_frames"])).as_py()
        return long_term.sweep(self.batches(), long_term.shared_thresholds(self.batches(), frames))

    def batches(self) -> Iterator[long_term.Batch]:
        for first in range(0, len(self.clip_names), _LEVEL_BATCH_CLIPS):
            visible = self.clip_frames[first : first + _LEVEL_BATCH_CLIPS]
            span = slice(*np.searchsorted(self.clips, [first, first + len(visible)]))
            rows = self._levels.take(self.rows[span])
            clips = np.repeat(self.clips[span] - first, pc.list_value_length(rows["level_frames"]).to_numpy())
            columns = [pc.list_flatten(column).to_numpy() for column in rows.columns]
            if len(rows) > len(visible):  # Merge the levels of each clip's runs.
                order = np.lexsort((-columns[0], clips))
                columns = [column[order] for column in columns]
            yield long_term.Batch(long_term.Levels(*columns), clips, visible)

    @cached_property
    def _levels(self) -> pa.Table:
        """In one chunk, or Arrow would join the chunks again for every batch."""
        return self.metrics.select(LEVEL_COLUMNS).combine_chunks()
