"""VOT's long-term precision and recall, whose confidence thresholds are shared by a whole dataset.

A run cannot know those thresholds, so it stores its frames and their summed overlap by level of confidence.
"""

from collections.abc import Iterable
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


class Batch(NamedTuple):
    """The levels of some whole clips, one clip after another."""

    levels: Levels
    clips: NDArray[np.intp]
    """Each level's clip, counted from 0."""
    visible: Floats
    """Each clip's number of frames that show the target."""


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


def shared_thresholds(batches: Iterable[Batch], frames: int) -> Floats:
    """Both infinities, and confidences evenly spaced by rank among all the `frames` that the batches hold."""
    ranked, filled = np.empty(frames), 0
    for levels, _, _ in batches:
        values = np.repeat(levels.confidence, levels.frames)
        ranked[filled : filled + len(values)] = values
        filled += len(values)
    ranked.sort()
    ranked = ranked[::-1]
    if frames > RANKED_THRESHOLDS:
        margin = frames // RANKED_THRESHOLDS
        ranked = ranked[np.linspace(margin, frames - margin, RANKED_THRESHOLDS).round().astype(int)]
    return np.concatenate([[np.inf], ranked, [-np.inf]])


def sweep(batches: Iterable[Batch], thresholds: Floats) -> LongTermCurve:
    """Each level changes its clip's precision and recall by a step, so no clips x thresholds array is needed."""
    steps, count = np.zeros((2, len(thresholds))), 0
    for levels, clips, visible in batches:
        first_passed = np.searchsorted(-thresholds, -levels.confidence)
        starts = _group_starts(clips)
        precision = _running_sums(levels.overlap, starts, clips) / _running_sums(levels.frames, starts, clips)
        changes = np.diff(precision, prepend=1.0)
        changes[starts] = precision[starts] - 1
        steps += [
            np.bincount(first_passed, each, len(thresholds)) for each in (changes, levels.overlap / visible[clips])
        ]
        count += len(visible)
    precision_change, recall = steps.cumsum(axis=1) / count
    return LongTermCurve(thresholds, np.clip(1 + precision_change, 0, 1), np.minimum(recall, 1))


def at_threshold(batch: Batch, threshold: float) -> tuple[Floats, Floats]:
    """Each clip's precision and recall."""
    levels, clips, visible = batch
    selected = levels.confidence >= threshold
    frames, overlap = (np.bincount(clips, values * selected) for values in (levels.frames, levels.overlap))
    return np.where(frames > 0, overlap / np.maximum(frames, 1), 1.0), overlap / visible


def _group_starts(values: NDArray) -> NDArray[np.intp]:
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))


def _running_sums(values: NDArray, starts: NDArray[np.intp], groups: NDArray[np.intp]) -> Floats:
    sums = values.cumsum(dtype=float)
    sums -= (sums[starts] - values[starts])[groups]
    return sums
