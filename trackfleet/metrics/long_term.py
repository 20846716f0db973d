"""VOT's long-term precision and recall, whose confidence thresholds are shared by a whole dataset.

A run cannot know those thresholds, so it stores its frames and their summed overlap by level of confidence.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackfleet.metrics.geometry import Floats

MAX_LEVELS = 256
RANKED_THRESHOLDS = 98


class Levels(NamedTuple):
    """Frames grouped by confidence, the highest first."""

    confidence: Floats
    frames: NDArray[np.int32]
    overlap: Floats


class LongTermCurve(NamedTuple):
    """The means over clips at each threshold, from +inf down to -inf."""

    thresholds: Floats
    precision: Floats
    recall: Floats


def levels_of(confidence: Floats, overlaps: Floats) -> Levels:
    """Exact up to MAX_LEVELS distinct confidences. Beyond that, neighbours in rank share their median."""
    order = np.argsort(-confidence, kind="stable")
    ranked = confidence[order]
    starts = _group_starts(ranked)
    if len(starts) > MAX_LEVELS:
        starts = starts[_group_starts(starts * MAX_LEVELS // len(ranked))]
    frames = np.append(starts[1:], len(ranked)) - starts
    return Levels(ranked[starts + frames // 2], frames.astype(np.int32), np.add.reduceat(overlaps[order], starts))


def f_score(precision: Floats, recall: Floats) -> Floats:
    return 2 * precision * recall / np.maximum(precision + recall, np.finfo(float).tiny)


def sweep(levels: Levels, clips: NDArray[np.intp], visible: Floats) -> LongTermCurve:
    """`clips` numbers each level's clip in rising order, and `visible` counts each clip's frames with a target.

    Each level changes its clip's precision and recall by a step. Adding up steps needs no clips x thresholds array.
    """
    thresholds = _thresholds(levels)
    first_passed = np.searchsorted(-thresholds, -levels.confidence)
    starts = _group_starts(clips)
    precision = _running_sums(levels.overlap, starts, clips) / _running_sums(levels.frames, starts, clips)
    precision_steps = np.diff(precision, prepend=1.0)
    precision_steps[starts] = precision[starts] - 1

    def mean(steps: Floats) -> Floats:
        return np.bincount(first_passed, steps, len(thresholds)).cumsum() / len(visible)

    recall = mean(levels.overlap / visible[clips])
    return LongTermCurve(thresholds, np.clip(1 + mean(precision_steps), 0, 1), np.minimum(recall, 1))


def at_threshold(levels: Levels, clips: NDArray[np.intp], visible: Floats, threshold: float) -> tuple[Floats, Floats]:
    """Each clip's precision and recall."""
    selected = levels.confidence >= threshold
    frames, overlap = (np.bincount(clips, values * selected) for values in (levels.frames, levels.overlap))
    return np.where(frames > 0, overlap / np.maximum(frames, 1), 1.0), overlap / visible


def _thresholds(levels: Levels) -> Floats:
    ranked = np.repeat(levels.confidence, levels.frames)
    ranked.sort()
    ranked = ranked[::-1]
    if len(ranked) > RANKED_THRESHOLDS:
        margin = len(ranked) // RANKED_THRESHOLDS
        ranked = ranked[np.linspace(margin, len(ranked) - margin, RANKED_THRESHOLDS).round().astype(int)]
    return np.concatenate([[np.inf], ranked, [-np.inf]])


def _group_starts(values: NDArray) -> NDArray[np.intp]:
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))


def _running_sums(values: NDArray, starts: NDArray[np.intp], groups: NDArray[np.intp]) -> Floats:
    sums = values.cumsum(dtype=float)
    sums -= (sums[starts] - values[starts])[groups]
    return sums
