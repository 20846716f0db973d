"""Inputs for the scoring tests."""

import math

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

from trackfleet.metrics.rules import RULES
from trackfleet.metrics.scoring import SCORE_FIELDS, score_run

NAN_BOX = [math.nan] * 4
BOX = [10, 10, 20, 20]

# Quarters are exact in binary, so that two ways to compute a value land on the same side of a threshold.
_position = st.integers(-20, 120).map(lambda quarters: quarters / 4)
_side = st.integers(8, 160).map(lambda quarters: quarters / 4)
good_boxes = st.tuples(_position, _position, _side, _side).map(list)
any_boxes = st.one_of(
    good_boxes, good_boxes, st.sampled_from([NAN_BOX, [0, 0, 0, 0], [5, 5, -3, 8], [math.nan, 5, 9, 9]])
)


@st.composite
def runs(draw, boxes=any_boxes, stops_early=True):
    """Boxes, confidence, truth and absence, as lists."""
    frames = draw(st.lists(st.tuples(boxes, st.integers(0, 8), boxes, st.integers(0, 4)), max_size=25))
    first = draw(good_boxes)
    answered = frames[: draw(st.sampled_from([len(frames), len(frames) // 2]))] if stops_early else frames
    return (
        [first, *(frame[0] for frame in answered)],
        [1.0, *(frame[1] / 8 for frame in answered)],
        [first, *(frame[2] for frame in frames)],
        [False, *(frame[3] == 4 for frame in frames)],
    )


def score(rules, boxes, truth, absent=None, *, confidence=None, run="ope", size=None):
    def array(values, kind=float):
        return None if values is None else np.array(values, kind)

    return score_run(RULES[rules], run, array(boxes), array(confidence), array(truth), array(absent, bool), size)


def table(rules, scores, **columns):
    """A metrics table with a row for each of `scores`; by default each row is a clip of its own."""
    count = len(scores)
    defaults = {"tracker": "t", "protocol": "ope", "run": "ope", "rules": rules}
    facts = {"clip": [f"c{i:03d}" for i in range(count)], **{k: [v] * count for k, v in defaults.items()}, **columns}
    rows = pa.Table.from_pylist(scores, SCORE_FIELDS)
    for name, values in facts.items():
        rows = rows.append_column(name, pa.array(values, pa.string()))
    return rows
