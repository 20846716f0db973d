"""A target's size, aspect ratio and angle, each followed by a one-dimensional correlation filter."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy import float32
from numpy.typing import NDArray

from trackfleet.tracker.base import Box, Start
from trackfleet.tracker.parts.arrays import Floats
from trackfleet.tracker.parts.cell_features import CELL
from trackfleet.tracker.parts.fhog import HOG_CHANNELS, fhog
from trackfleet.tracker.parts.fourier import wrapped_offsets
from trackfleet.tracker.parts.pose import Pose
from trackfleet.tracker.parts.sampler import View, to_gray
from trackfleet.tracker.parts.scale import ScaleModel

_THINNEST_SIDE = 6.0
_MOST_OBLONG = 6.0
_MOST_STRETCH = 0.7
_MODEL_AREA = 900
_DETAIL = 1.5
_LABEL_SIGMA = 0.8
_STEPS_BETWEEN = 10
_REGULARIZATION = 0.01
_NEGLIGIBLE = 0.3


class Shape(Pose):
    """A pose that can also stretch and turn. Its width is multiplied, and its height divided, by exp(`stretch`)."""

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        self.stretch = self.angle = 0.0
        width, height = max(self.width, _THINNEST_SIDE), max(self.height, _THINNEST_SIDE)
        self._side = math.sqrt(width * height)
        oblong = math.sqrt(min(max(width / height, 1 / _MOST_OBLONG), _MOST_OBLONG))
        self._squeeze = width / self._side / oblong
        self._proportions = oblong, 1 / oblong

    def model_size(self, side: float) -> tuple[float, float]:
        """The target's width and height in a model where their geometric mean is `side`. Slivers are widened."""
        return side * self._proportions[0], side * self._proportions[1]

    def steps(self, side: float) -> tuple[float, float]:
        """Image pixels per pixel of that model, along the target's own axes."""
        step, ratio = self._side * self.scale / side, self._squeeze * math.exp(self.stretch)
        return step * ratio, step / ratio

    def axes(self, side: float) -> tuple[float, float, float, float]:
        """That model's axes, as `View.warp` takes them."""
        (across, down), cosine, sine = self.steps(side), math.cos(self.angle), math.sin(self.angle)
        return across * cosine, -down * sine, across * sine, down * cosine

    @property
    def box(self) -> Box:
        """The upright box around the ellipse that fills the turned one. Few targets reach their box's corners."""
        ratio, cosine, sine = math.exp(self.stretch), math.cos(self.angle), math.sin(self.angle)
        along, across = self.width * self.scale * ratio, self.height * self.scale / ratio
        width, height = math.hypot(along * cosine, across * sine), math.hypot(along * sine, across * cosine)
        return Box(self.x - (width - 1) / 2, self.y - (height - 1) / 2, width, height)

    def widen(self, change: float) -> None:
        self.stretch = min(max(self.stretch + change, -_MOST_STRETCH), _MOST_STRETCH)

    def turn(self, change: float) -> None:
        self.angle = math.remainder(self.angle + change, math.tau)


class Freedom(NamedTuple):
    """One way in which a shape can change, with `samples` that lie `step` apart. Points are x + iy."""

    samples: int
    step: float
    warp: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]
    apply: Callable[[Shape, float], None]


SIZE = Freedom(7, 0.06, lambda points, by: points * np.exp(by), lambda shape, by: shape.zoom(math.exp(by)))
ASPECT = Freedom(7, 0.08, lambda points, by: points.real * np.exp(by) + 1j * points.imag / np.exp(by), Shape.widen)
ANGLE = Freedom(7, 0.15, lambda points, by: points * np.exp(1j * by), Shape.turn)


class ShapeFilter:
    """The filter of "Discriminative Scale Space Tracking", along any freedom. `gain` scales what it measures."""

    def __init__(self, freedom: Freedom, view: View, shape: Shape, gain: float, rate: float) -> None:
        self._freedom, self._gain, self._rate = freedom, gain, rate
        count = freedom.samples
        self._side = _DETAIL * math.sqrt(_MODEL_AREA)
        across, down = (
            ((np.arange(pixels) + 0.5) / pixels - 0.5) * length
            for length in shape.model_size(self._side)
            for pixels in [CELL * round(length / _DETAIL / CELL)]
        )
        self._stack_shape = count, len(down), len(across)
        # Every sample is read from one gray patch that follows the shape, so their places in it never change.
        changes = (np.arange(count) - count // 2) * freedom.step
        points = freedom.warp((across + 1j * down[:, None]).ravel(), changes[:, None])
        height, width = self._patch_shape = 2 * math.ceil(points.imag.max()) + 2, 2 * math.ceil(points.real.max()) + 2
        self._places = (points.real + (width - 1) / 2).astype(float32), (points.imag + (height - 1) / 2).astype(float32)

        # What all samples share is taken out before the window, or it would pull every answer towards no change.
        transform = np.fft.rfft(np.hanning(count + 2)[1:-1, None] * (np.eye(count) - 1 / count), axis=0)
        self._transform = np.concatenate([transform.real, transform.imag]).astype(float32)
        frequencies = np.arange(len(transform))
        label = np.fft.rfft(np.exp(-0.5 * (wrapped_offsets(count) / _LABEL_SIGMA) ** 2)).real
        self._offsets = wrapped_offsets((count - 1) * _STEPS_BETWEEN + 1) / _STEPS_BETWEEN
        waves = np.exp(2j * np.pi * np.outer(self._offsets, frequencies) / count)
        interpolation = (waves * label * np.where(frequencies, 2, 1) / count).astype(np.complex128)
        self._model = ScaleModel(self._sample(view, shape), _REGULARIZATION, interpolation)

    def update(self, view: View, shape: Shape, damping: float) -> None:
        """Fit `shape` to the target along this freedom, and learn there."""
        sample = self._sample(view, shape)
        offset = damping * self._gain * float(self._offsets[self._model.respond(sample).argmax()])
        self._freedom.apply(shape, offset * self._freedom.step)
        self._model.learn(sample if abs(offset) < _NEGLIGIBLE else self._sample(view, shape), self._rate)

    def _sample(self, view: View, shape: Shape) -> Floats:
        gray = to_gray(view.warp(shape.x, shape.y, shape.axes(self._side), self._patch_shape))
        stack = cv2.remap(gray, *self._places, cv2.INTER_LINEAR).reshape(self._stack_shape)
        return self._transform @ fhog(stack, CELL)[:HOG_CHANNELS].swapaxes(0, 1).reshape(len(stack), -1)  # type: ignore[arg-type]
