"""FS-MKCF: the two kernels of "Multi-kernel Correlation Filter for Visual Tracking", with a scale filter."""

import numpy as np
from numpy import float32
from pydantic import Field

from trackfleet.compiled import kernel
from trackfleet.tracker.base import Estimate, Follower, Frame, Start
from trackfleet.tracker.parts.arrays import Floats
from trackfleet.tracker.parts.color_names import table_digest
from trackfleet.tracker.parts.gate import Gate
from trackfleet.tracker.parts.pose import Pose
from trackfleet.tracker.parts.sampler import View
from trackfleet.tracker.parts.scale import ScaleFilter
from trackfleet.tracker.parts.two_kernels import TwoKernelModel, TwoKernelSettings


class FsMkcfSettings(TwoKernelSettings):
    sum_penalty: float = Field(0.001, ge=0, le=1000)
    """How hard the two kernel weights are pulled towards a sum of 1, nu."""
    rounds: int = Field(3, ge=0, le=100)
    """How often the filter and the weights are solved in turn on each frame. 0 weighs both kernels equally."""


class FsMkcf(Follower):
    """Colour and gradient kernels, weighed afresh on every frame by an analytic solve, with scale search."""

    settings_type = FsMkcfSettings
    frame_seconds = 0.00025

    def __init__(self, settings: FsMkcfSettings, start: Start) -> None:
        self._settings = settings
        self._pose = pose = Pose(start)
        self._model = model = TwoKernelModel(settings, start, pose)
        view = View(start.frame, model.window.step)
        self._scale = ScaleFilter(view, pose, step=settings.scale_step, rate=settings.scale_rate)
        self._gate = Gate()

    @classmethod
    def prepare(cls, settings: FsMkcfSettings) -> str:
        return table_digest(settings.color_table)

    def update(self, frame: Frame) -> Estimate:
        pose, model, settings = self._pose, self._model, self._settings
        kernels, parseval = model.template_kernels(), model.fourier.multiplicity
        weights = solve_weights(
            kernels, model.label, parseval, settings.regularization, settings.sum_penalty, settings.rounds
        )
        alpha = model.label / (weights[0] * kernels[0] + weights[1] * kernels[1] + settings.regularization)
        view = View(frame, model.window.step * pose.scale)
        found = model.detect(view, pose, np.array(weights, float32)[:, None, None] * alpha)
        pose.move_cells(model.window, found.peak.right, found.peak.down)
        self._scale.update(view, pose)
        model.learn(found)
        return self._gate.judge(pose.box, found.peak)


@kernel
def solve_weights(
    kernels: Floats, label: Floats, multiplicity: Floats, regularization: float, sum_penalty: float, rounds: int
) -> tuple[float, float]:
    """Alternate between the filter and the weights, starting from equal weights. Arrays are half spectra."""
    rows, columns = label.shape
    cells = 0.0
    for column in range(columns):
        cells += rows * multiplicity[column]
    weights = (0.5, 0.5)
    for _ in range(rounds):
        # With u_m the response of kernel m alone: B[m, n] = 2 <u_m, u_n> and c[m] = <2y - lambda alpha, u_m>.
        b11 = b12 = b22 = c1 = c2 = 0.0
        for row in range(rows):
            for column in range(columns):
                first, second = kernels[0, row, column], kernels[1, row, column]
                alpha = label[row, column] / (weights[0] * first + weights[1] * second + regularization)
                weight = multiplicity[column] * alpha / cells
                b11 += 2 * weight * alpha * first * first
                b12 += 2 * weight * alpha * first * second
                b22 += 2 * weight * alpha * second * second
                c1 += weight * first * (2 * label[row, column] - regularization * alpha)
                c2 += weight * second * (2 * label[row, column] - regularization * alpha)
        weights = _best_candidate(b11, b12, b22, c1, c2, 2 * sum_penalty)
    return weights


@kernel
def _best_candidate(b11: float, b12: float, b22: float, c1: float, c2: float, penalty: float) -> tuple[float, float]:
    """Of either kernel alone and the mixture that solves (B + penalty) d = c + penalty, the one of least loss.

    The mixture is then scaled to sum to 1. Up to a constant, four times the loss is d'Bd - 2c'd.
    """
    p11, p12, p22, q1, q2 = b11 + penalty, b12 + penalty, b22 + penalty, c1 + penalty, c2 + penalty
    determinant, trace = p11 * p22 - p12 * p12, p11 + p22
    if determinant > 1e-12 * trace * trace:
        d1, d2 = (p22 * q1 - p12 * q2) / determinant, (p11 * q2 - p12 * q1) / determinant
    else:  # The pseudo-inverse of a symmetric matrix of rank one is the matrix over its squared trace.
        d1, d2 = (p11 * q1 + p12 * q2) / trace**2, (p12 * q1 + p22 * q2) / trace**2
    first, second = b11 - 2 * c1, b22 - 2 * c2
    mixed = b11 * d1 * d1 + 2 * b12 * d1 * d2 + b22 * d2 * d2 - 2 * (c1 * d1 + c2 * d2)
    if d1 >= 0 and d2 >= 0 and d1 + d2 > 0 and mixed <= min(first, second):
        return d1 / (d1 + d2), d2 / (d1 + d2)
    return (1.0, 0.0) if first < second else (0.0, 1.0)
