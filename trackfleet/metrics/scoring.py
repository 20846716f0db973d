"""The scores of one run under one set of rules."""

from typing import Any

import numpy as np
import pyarrow as pa

from trackfleet.metrics import geometry
from trackfleet.metrics.geometry import Flags, Floats
from trackfleet.metrics.long_term import levels_of
from trackfleet.metrics.protocols import SRE_SCALES
from trackfleet.metrics.rules import Rules

FRAME_SCORES = (
    "precision",
    "success_auc",
    "success_rate",
    "success_rate_75",
    "normalized_precision",
    "average_overlap",
)
"""The scores that are means over frames, so that runs pool exactly when weighted by `scored_frames`."""

CURVES = ("success_curve", "precision_curve", "normalized_precision_curve")
LEVEL_COLUMNS = ("level_confidence", "level_frames", "level_overlap")

SCORE_FIELDS = pa.schema(
    [
        ("scored_frames", pa.int64()),
        *((name, pa.float64()) for name in FRAME_SCORES),
        *((name, pa.list_(pa.float32())) for name in CURVES),
        ("level_confidence", pa.list_(pa.float64())),
        ("level_frames", pa.list_(pa.int32())),
        ("level_overlap", pa.list_(pa.float64())),
    ]
)
"""The score columns of the metrics table. The levels are null except under long-term rules."""

_NO_SCORES = dict.fromkeys(SCORE_FIELDS.names)


@np.errstate(all="ignore")
def score_run(
    rules: Rules,
    run_name: str,
    boxes: Floats,
    confidence: Floats | None,
    truth_boxes: Floats | None,
    absent: Flags | None,
    frame_size: tuple[int, int] | None,
) -> dict[str, Any]:
    """One value for each of SCORE_FIELDS, all None without truth. No argument is changed.

    Every array begins at the run's first frame. Where `boxes` ends before the truth, the frames left are misses.
    `frame_size` is width, height; without it no box is bounded by the frame.
    """
    if truth_boxes is None:
        return dict(_NO_SCORES)
    truth = np.asarray(truth_boxes, float)
    if not 0 < len(boxes) <= len(truth):
        raise ValueError(f"cannot score {len(boxes)} boxes against {len(truth)} rows of truth")
    overlaps, errors = _compare(rules, _predictions(rules, run_name, boxes, truth), truth, frame_size)
    scored = _settle_frames_without_target(rules, truth, absent, overlaps, errors)
    count = int(np.count_nonzero(scored))
    if not count:
        return {**_NO_SCORES, "scored_frames": 0}

    scores = {**_NO_SCORES, "scored_frames": count}
    if rules.long_term:
        scores.update(zip(LEVEL_COLUMNS, levels_of(*_claims(confidence, overlaps, len(boxes))), strict=True))
    overlaps, errors = overlaps[scored], errors[:, scored]
    overlaps.sort()
    errors.sort()  # NaN goes last, past every threshold.
    failures = overlaps.searchsorted(rules.success.thresholds, "left" if rules.success_includes_threshold else "right")
    success = (count - failures) / count
    precision = errors[0].searchsorted(rules.precision.thresholds, "right") / count
    normalized = errors[1].searchsorted(rules.normalized_precision.thresholds, "right") / count
    scores.update(
        precision=rules.precision.summarize(precision),
        success_auc=rules.success.summarize(success),
        success_rate=rules.success.at(success, 0.5),
        success_rate_75=rules.success.at(success, 0.75),
        normalized_precision=rules.normalized_precision.summarize(normalized),
        average_overlap=float(np.maximum(overlaps, 0).sum()) / count,
        success_curve=success.astype(np.float32),
        precision_curve=precision.astype(np.float32),
        normalized_precision_curve=normalized.astype(np.float32),
    )
    return scores


def _predictions(rules: Rules, run_name: str, given: Floats, truth: Floats) -> Floats:
    """The boxes as the benchmark scores them."""
    boxes = np.array(given, float)
    if rules.repeat_after and not boxes.min() > 0:
        missing = np.isnan(boxes).all(axis=1) if rules.repeat_after == "all NaN" else np.isnan(boxes).any(axis=1)
        repeats = (missing | (boxes[:, 2] <= 0) | (boxes[:, 3] <= 0)) & ~np.isnan(truth[: len(boxes)]).any(axis=1)
        boxes = boxes[np.maximum.accumulate(np.where(repeats, 0, np.arange(len(boxes))))]
    if run_name in SRE_SCALES:
        boxes = geometry.resize(boxes, boxes[:, 2:] / SRE_SCALES[run_name])
    boxes[0] = truth[0]
    return boxes


def _compare(rules: Rules, boxes: Floats, truth: Floats, frame_size: tuple[int, int] | None) -> tuple[Floats, Floats]:
    """Each frame's overlap, and 2 x N errors: in pixels, and normalised. A miss at every threshold is -1 and inf."""
    overlaps, errors = np.full(len(truth), -1.0), np.full((2, len(truth)), np.inf)
    count = len(boxes)
    truth = truth[:count]
    if rules.whole_pixels:
        boxes, truth = boxes.round(), truth.round()
    errors[0, :count] = geometry.center_error(boxes, truth)
    errors[1, :count] = geometry.center_error(boxes, truth, np.maximum(truth[:, 2:], rules.smallest_unit))
    if rules.bounds and frame_size:
        bound = geometry.slide_inside if rules.bounds == "slide" else geometry.crop
        boxes, truth = bound(boxes, frame_size), bound(truth, frame_size)
    overlaps[:count] = geometry.overlap(boxes, truth)
    return overlaps, errors


def _settle_frames_without_target(
    rules: Rules, truth: Floats, absent: Flags | None, overlaps: Floats, errors: Floats
) -> Flags:
    """Write the hits and misses that the rules dictate into `overlaps` and `errors`, and say which frames count."""
    valid = geometry.usable(truth) if rules.valid_truth == "area" else np.isfinite(truth).all(axis=1)
    if rules.valid_truth == "positive":
        valid &= (truth > 0).all(axis=1)
    scored = np.ones(len(truth), bool)
    if not valid.all():
        overlaps[~valid], errors[:, ~valid] = -1, 0
        scored[~valid] = rules.invalid_truth != "left out"
    if absent is not None and rules.absent != "ignored" and np.any(absent):
        absent = np.asarray(absent, bool)
        overlaps[absent], errors[:, absent] = -1, np.inf
        scored[absent] = rules.absent != "left out"
    if rules.first_frame == "left out":
        scored[0] = False
    return scored


def _claims(confidence: Floats | None, overlaps: Floats, count: int) -> tuple[Floats, Floats]:
    """The confidence and overlap of the frames that the tracker answered. VOT's first frame has neither."""
    claimed = np.zeros(count) if confidence is None else np.where(np.isfinite(confidence), confidence, 0.0)
    earned = np.maximum(overlaps[:count], 0)
    claimed[0] = earned[0] = 0
    return claimed.astype(float), earned
