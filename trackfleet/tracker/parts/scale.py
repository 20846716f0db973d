"""The fast scale filter of "Discriminative Scale Space Tracking": 17 sampled scales, interpolated to 33."""

import math

import cv2
import numpy as np
from numpy import float32
from numpy.typing import NDArray
from pydantic import Field

from trackfleet.compiled import kernel
from trackfleet.tracker.base import Settings
from trackfleet.tracker.parts.arrays import Floats, blend
from trackfleet.tracker.parts.fhog import HOG_CHANNELS, fhog
from trackfleet.tracker.parts.fourier import wrapped_offsets
from trackfleet.tracker.parts.pose import Pose
from trackfleet.tracker.parts.sampler import View, to_gray

SAMPLES, STEPS = 17, 33

_CELL = 4
_MODEL_AREA = 512
_DETAIL = 1.5
_EXPONENTS = (np.arange(SAMPLES) - SAMPLES // 2) * STEPS / SAMPLES
_FREQUENCIES = np.arange(SAMPLES // 2 + 1)
_LABEL = np.fft.rfft(np.exp(-0.5 * (wrapped_offsets(SAMPLES) * 16 / SAMPLES) ** 2)).real
_TRANSFORM = np.fft.rfft(np.diag(np.hanning(SAMPLES)), axis=0)
_TRANSFORM_PARTS = np.concatenate([_TRANSFORM.real, _TRANSFORM.imag]).astype(float32)
_INTERPOLATION = np.exp(2j * np.pi * np.outer(np.arange(STEPS), _FREQUENCIES) / STEPS)
_INTERPOLATION *= _LABEL * np.where(_FREQUENCIES, 2, 1) / SAMPLES
_OFFSETS = wrapped_offsets(STEPS).tolist()


class ScaleSettings(Settings):
    scale_step: float = Field(1.02, ge=1, le=1.05)
    """The ratio between neighbours among the 33 scales. 1 keeps the size fixed."""
    scale_rate: float = Field(0.025, ge=0, le=1)
    """How fast the scale filter learns."""


def scale_spectrum(features: Floats) -> Floats:
    """The windowed DFT across 17 scales x features: 9 rows of real parts, then 9 of imaginary ones."""
    return _TRANSFORM_PARTS @ features


class ScaleModel:
    """A one-dimensional correlation filter on the results of `scale_spectrum`.

    The paper compresses samples by QR, which changes no response. The factorisation would cost several times what
    the whole filter costs without it, so it is left out.
    """

    def __init__(
        self, sample: Floats, regularization: float, interpolation: NDArray[np.complex128] = _INTERPOLATION
    ) -> None:
        """`interpolation` is steps x frequencies: the label times the inverse transform onto the steps."""
        self._regularization, self._interpolation = regularization, interpolation
        self._template = sample.copy()
        self._power = _power(sample)

    def respond(self, sample: Floats) -> NDArray[np.float64]:
        """The response at each step, in wrapped order."""
        return _respond(self._template, self._power, self._regularization, sample, self._interpolation)

    def learn(self, sample: Floats, rate: float) -> None:
        blend(self._template, sample, rate)
        blend(self._power, _power(sample), rate)


@kernel
def _power(sample: Floats) -> Floats:
    power = np.zeros(len(sample) // 2, float32)
    for row in range(len(sample)):
        squares = float32(0)
        for at in range(sample.shape[1]):
            squares += sample[row, at] * sample[row, at]
        power[row % power.size] += squares
    return power


@kernel
def _respond(
    template: Floats, power: Floats, penalty: float, sample: Floats, interpolation: NDArray[np.complex128]
) -> NDArray[np.float64]:
    response = np.zeros(len(interpolation))
    for frequency in range(power.size):
        x_real, x_imaginary = template[frequency], template[power.size + frequency]
        z_real, z_imaginary = sample[frequency], sample[power.size + frequency]
        real = imaginary = float32(0)
        for at in range(z_real.size):
            real += x_real[at] * z_real[at] + x_imaginary[at] * z_imaginary[at]
            imaginary += x_real[at] * z_imaginary[at] - x_imaginary[at] * z_real[at]
        for step in range(response.size):
            wave = interpolation[step, frequency]
            response[step] += (real * wave.real - imaginary * wave.imag) / (power[frequency] + penalty)
    return response


class ScaleFilter:
    """Follows a target's size. It learns its first sample when it is created."""

    def __init__(
        self, view: View, pose: Pose, *, step: float = 1.02, rate: float = 0.025, regularization: float = 0.01
    ) -> None:
        self._step, self._rate = step, rate
        self._pixel = max(math.sqrt(pose.width * pose.height / _MODEL_AREA), max(pose.width, pose.height) / 128)
        self._shape = tuple(_CELL * max(2, int(side / self._pixel / _CELL)) for side in (pose.height, pose.width))
        # All scales are read from one small gray patch that follows the target, so their positions in it never change.
        factors = _DETAIL * step**_EXPONENTS
        down, across = (
            np.outer(factors, np.arange(count) - (count - 1) / 2) * max(1.0, side / self._pixel / count)
            for count, side in zip(self._shape, (pose.height, pose.width), strict=True)
        )
        height, width = self._patch_shape = (2 * math.ceil(down.max()) + 2, 2 * math.ceil(across.max()) + 2)
        ys, xs = np.broadcast_arrays(down[:, :, None] + (height - 1) / 2, across[:, None, :] + (width - 1) / 2)
        self._xs, self._ys = (positions.reshape(SAMPLES, -1).astype(float32) for positions in (xs, ys))
        self._model = ScaleModel(self.sample(view, pose), regularization)

    def sample(self, view: View, pose: Pose) -> Floats:
        gray = to_gray(view.patch(pose.x, pose.y, self._pixel * pose.scale / _DETAIL, self._patch_shape))
        patches = cv2.remap(gray, self._xs, self._ys, cv2.INTER_LINEAR).reshape(SAMPLES, *self._shape)
        return scale_spectrum(fhog(patches, _CELL)[:HOG_CHANNELS].swapaxes(0, 1).reshape(SAMPLES, -1))  # type: ignore[arg-type]

    def detect(self, sample: Floats) -> float:
        """The factor by which the target in `sample` has grown."""
        return self._step ** _OFFSETS[self._model.respond(sample).argmax()]

    def learn(self, sample: Floats) -> None:
        self._model.learn(sample, self._rate)

    def update(self, view: View, pose: Pose) -> None:
        """Zoom `pose` to the target's size, and learn there."""
        sample, before = self.sample(view, pose), pose.scale
        pose.zoom(self.detect(sample))
        self.learn(sample if pose.scale == before else self.sample(view, pose))
