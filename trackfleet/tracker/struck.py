"""Struck, as in "Struck: Structured Output Tracking with Kernels"."""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from trackfleet.tracker.base import Box, Estimate, Follower, Frame, Settings, Start
from trackfleet.tracker.parts.arrays import Floats
from trackfleet.tracker.parts.gate import Gate
from trackfleet.tracker.parts.haar import HAAR_FEATURES, HaarFeatures
from trackfleet.tracker.parts.response import Peak
from trackfleet.tracker.parts.sampler import View, to_gray
from trackfleet.tracker.parts.structured_svm import StructuredSvm

Offsets = NDArray[np.int64]
"""N x (right, down), in model pixels."""

_RINGS, _ANGLES = 5, 16
_SMALLEST_SIDE, _LARGEST_SIDE = 10, 512
_VECTOR = 16
_DOUBTFUL_PSR = 2.0


class StruckSettings(Settings):
    radius: int = Field(30, ge=2, le=100)
    """How far the box may move in one frame, in pixels. Training boxes lie up to twice as far."""
    slack_cost: float = Field(100.0, ge=0.001, le=1e6)
    """The SVM's constant C. Raising it fits the training boxes more closely."""
    sharpness: float = Field(0.2, gt=0, le=100)
    """The factor on the squared distance in the Gaussian kernel."""
    budget: int = Field(100, ge=2, le=1000)
    """The most support vectors that are kept. Raising it costs time."""


class Struck(Follower):
    """A structured SVM on Haar features, which tries every whole-pixel movement within a radius, at a fixed size."""

    settings_type = StruckSettings
    frame_seconds = 0.003

    def __init__(self, settings: StruckSettings, start: Start) -> None:
        self._box = box = start.box
        self._radius = radius = settings.radius
        # The model's box has whole pixels. A tiny target gets some of its surroundings, and a huge one is shrunk.
        self._step = step = math.ceil(max(box.w, box.h) / _LARGEST_SIDE)
        self._size = np.maximum(np.rint(np.divide(box[2:], step)), _SMALLEST_SIDE).astype(int)
        self._origin = np.floor(np.add(box[:2], (box[2:] - self._size * step) / 2) + 0.5)
        self._moved = np.zeros(2, int)
        # Boxes stay inside the frame, or no further out of it than the first.
        self._least = np.minimum(-(self._origin // step), 0)
        self._most = np.maximum((start.frame.shape[1::-1] - self._origin) // step - self._size, 0)

        self._run = math.ceil((2 * radius + 1) / _VECTOR) * _VECTOR
        self._searched = np.indices((2 * radius + 1, self._run))[::-1].reshape(2, -1).T - radius
        self._in_reach = (self._searched**2).sum(1) <= radius**2
        self._trained = _rings(2 * radius)
        shared = np.maximum(self._size - np.abs(self._trained), 0).prod(1)
        self._losses = 1 - shared / (2 * self._size.prod() - shared)

        self._haar = HaarFeatures(*self._size.tolist())
        shape = len(self._trained), HAAR_FEATURES
        self._svm = StructuredSvm(shape, settings.slack_cost, settings.sharpness, settings.budget, start.seed)
        self._gate = Gate(_DOUBTFUL_PSR)
        self._learn(start.frame)

    def update(self, frame: Frame) -> Estimate:
        scores = self._svm.score(self._features(frame, self._searched[:: self._run], self._run))
        staying = scores[self._radius * (self._run + 1)]
        allowed = self._in_reach & self._allowed(self._searched)
        scores = scores[allowed]
        if scores.max() > staying + 1e-4:
            self._moved += self._searched[allowed][scores.argmax()]
        self._learn(frame)
        right, down = (self._moved * self._step).tolist()
        box = Box(self._box.x + right, self._box.y + down, self._box.w, self._box.h)
        height = float(scores.max() - scores.mean())
        return self._gate.judge(box, Peak(right, down, height, height / (float(scores.std()) + 1e-4)))

    def _learn(self, frame: Frame) -> None:
        allowed = self._allowed(self._trained)
        self._svm.learn(self._features(frame, self._trained[allowed]).T, self._losses[allowed])

    def _allowed(self, offsets: Offsets) -> NDArray[np.bool_]:
        (left, top), (right, bottom) = self._least - self._moved, self._most - self._moved
        return (offsets[:, 0] >= left) & (offsets[:, 0] <= right) & (offsets[:, 1] >= top) & (offsets[:, 1] <= bottom)

    def _features(self, frame: Frame, offsets: Offsets, run: int = 1) -> Floats:
        first = offsets.min(0)
        size = offsets.max(0) - first + self._size + (run - 1, 0)
        x, y = (self._origin + (self._moved + first + size / 2) * self._step - 0.5).tolist()
        patch = View(frame, self._step).patch(x, y, self._step, (int(size[1]), int(size[0])))
        return self._haar(to_gray(patch), np.ascontiguousarray(offsets - first), run)


def _rings(radius: int) -> Offsets:
    """No movement, then rings out to `radius`. Every other ring is turned by half a step."""
    ring = np.arange(1, _RINGS + 1)[:, None]
    points = (radius * ring / _RINGS * np.exp(2j * np.pi * (np.arange(_ANGLES) + ring % 2 / 2) / _ANGLES)).ravel()
    return np.vstack([(0, 0), np.rint(np.column_stack([points.real, points.imag]))]).astype(np.int64)
