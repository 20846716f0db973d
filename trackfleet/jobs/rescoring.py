"""Scores stored runs under other rules, without tracking again."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trackfleet.errors import UsageError
from trackfleet.io.tables import BOX_COLUMNS, TRUE_BOX_COLUMNS
from trackfleet.jobs.stored_runs import run_keys, split_runs
from trackfleet.metrics.rules import Rules
from trackfleet.metrics.scoring import SCORE_FIELDS, score_run

_COLUMNS = ("frame", *BOX_COLUMNS, "confidence", *TRUE_BOX_COLUMNS, "absent")
_FRAME, _BOX, _CONFIDENCE, _TRUTH = 0, slice(1, 5), 5, slice(6, 11)


def rescore(metrics: pa.Table, trajectories: Iterable[pa.Table], rules: Rules) -> pa.Table:
    """`metrics` with the scores that a fresh run under `rules` would have stored.

    A run's rows may be spread over several tables, and are held only until its last one has come. Rows of runs that
    `metrics` lacks are ignored.
    """
    positions = {key: position for position, key in enumerate(run_keys(metrics))}
    facts = metrics.select(["run", "frames", "width", "height"]).to_pylist()
    scores: list[dict[str, Any]] = [{}] * len(metrics)
    pending = defaultdict(list)
    for table in trajectories:
        for key, rows in split_runs(table, _COLUMNS):
            if (position := positions.get(key)) is None:
                continue
            pending[key].append(rows)
            if sum(map(len, pending[key])) == facts[position]["frames"]:
                truth_left = metrics["truth_left"][position].as_py() or []
                scores[position] = _score(rules, facts[position], np.concatenate(pending.pop(key)), truth_left)
                del positions[key]
    if positions:
        clip, tracker, *_ = next(iter(positions))
        raise UsageError(f"the stored trajectory of {tracker} on {clip} is incomplete, so it cannot be rescored")

    replaced = pa.Table.from_pylist(scores, SCORE_FIELDS).append_column("rules", pa.repeat(rules.name, len(metrics)))
    for field, column in zip(replaced.schema, replaced.columns, strict=True):
        metrics = metrics.set_column(metrics.schema.get_field_index(field.name), field, column)
    return metrics


def _score(rules: Rules, facts: dict[str, Any], rows: NDArray[np.float64], truth_left: list[float]) -> dict[str, Any]:
    rows = rows[rows[:, _FRAME].argsort()]
    truth = np.concatenate([rows[:, _TRUTH], np.reshape(truth_left, (-1, 5))])
    boxes, absent = truth[:, :4], truth[:, 4]
    if np.isnan(absent[0]):  # Only a run without truth has no flags.
        return {}
    size = (facts["width"], facts["height"]) if facts["width"] else None
    return score_run(rules, facts["run"], rows[:, _BOX], rows[:, _CONFIDENCE], boxes, absent == 1, size)
