"""Slow, obvious scorers, one per benchmark, that share nothing with the package."""

import math
from statistics import fmean

import numpy as np

NAN_BOX = [math.nan] * 4


def iou(a, b):
    if any(map(math.isnan, [*a, *b])):
        return 0.0
    width = max(0, min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0]))
    height = max(0, min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1]))
    return width * height / (a[2] * a[3] + b[2] * b[3] - width * height) if width * height else 0.0


def distance(a, b, unit=(1, 1)):
    if not min(unit) > 0:
        return math.inf
    dx, dy = ((a[i] + (a[i + 2] - 1) / 2 - b[i] - (b[i + 2] - 1) / 2) / unit[i] for i in (0, 1))
    return math.sqrt(dx * dx + dy * dy)


def has_area(box):
    return not any(map(math.isnan, box)) and box[2] > 0 and box[3] > 0


def repaired(boxes, truth, is_missing):
    boxes = [list(box) for box in boxes]
    for i in range(1, len(boxes)):
        bad = is_missing(map(math.isnan, boxes[i])) or boxes[i][2] <= 0 or boxes[i][3] <= 0
        if bad and not any(map(math.isnan, truth[i])):
            boxes[i] = boxes[i - 1]
    return [truth[0], *boxes[1:]]


def one_pass(name, boxes, truth, absent):
    """Success AUC, precision and normalised precision under the default, otb or lasot rules."""
    boxes = repaired(boxes, truth, any if name == "lasot" else all)
    boxes += [NAN_BOX] * (len(truth) - len(boxes))
    frames = []
    for box, true, hidden in zip(boxes, truth, absent, strict=True):
        if name == "default" and (hidden or not has_area(true)):
            continue
        if name == "lasot" and hidden:
            frames.append((0, math.inf, math.inf))
        elif name != "default" and not all(value > 0 for value in true):
            frames.append((0, 0, 0))
        else:
            frames.append((iou(box, true), distance(box, true), distance(box, true, true[2:])))
    return {
        "success_auc": fmean(overlap > k / 20 for overlap, _, _ in frames for k in range(21)),
        "precision": fmean(error <= 20 for _, error, _ in frames),
        "normalized_precision": fmean(error <= 0.2 for _, _, error in frames),
    }


def trackingnet(boxes, truth):
    boxes, truth = ([[round(value) for value in box] for box in rows] for rows in ([truth[0], *boxes[1:]], truth))
    pairs = list(zip(boxes, truth, strict=True))

    def area(last, passes):
        return np.trapezoid([fmean(passes(a, b, t) for a, b in pairs) for t in np.linspace(0, last, 21)], dx=1 / 20)

    return {
        "success_auc": area(1, lambda a, b, t: iou(a, b) >= t),
        "precision": area(50, lambda a, b, t: distance(a, b) <= t),
        "normalized_precision": area(0.5, lambda a, b, t: distance(a, b, b[2:]) <= t),
    }


def long_term(clips):
    """The best F with its precision and recall. A clip is a list of runs: boxes, confidence, truth, absent."""
    answers, visible = [], []
    for runs in clips:
        answers.append([])
        visible.append(0)
        for boxes, confidence, truth, absent in runs:
            shown = [has_area(true) and not hidden for true, hidden in zip(truth, absent, strict=True)]
            visible[-1] += sum(shown)
            answers[-1].append((0.0, 0.0))
            answers[-1] += [(confidence[i], iou(boxes[i], truth[i]) * shown[i]) for i in range(1, len(boxes))]
    ranked = sorted((confidence for clip in answers for confidence, _ in clip), reverse=True)
    if len(ranked) > 98:
        margin = len(ranked) // 98
        ranked = [ranked[round(rank)] for rank in np.linspace(margin, len(ranked) - margin, 98)]
    points = []
    for threshold in [math.inf, *ranked, -math.inf]:
        chosen = [[overlap for confidence, overlap in clip if confidence >= threshold] for clip in answers]
        precision = fmean(fmean(overlaps) if overlaps else 1 for overlaps in chosen)
        recall = fmean(sum(overlaps) / count for overlaps, count in zip(chosen, visible, strict=True))
        points.append((2 * precision * recall / (precision + recall) if recall else 0, precision, recall))
    return max(points, key=lambda point: point[0])
