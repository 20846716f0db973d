"""FS-EMKCF: two kernels learnt through an upper bound with history, a scale filter, and a gate on learning."""

import numpy as np
from numpy import float32
from numpy.typing import NDArray
from pydantic import Field

from trackfleet.compiled import kernel
from trackfleet.tracker.base import Estimate, Follower, Frame, Start
from trackfleet.tracker.parts.arrays import Floats
from trackfleet.tracker.parts.color_names import table_digest
from trackfleet.tracker.parts.gate import HEIGHT_SHARE, PSR_THRESHOLD, Gate
from trackfleet.tracker.parts.pose import Pose
from trackfleet.tracker.parts.sampler import View
from trackfleet.tracker.parts.scale import ScaleFilter
from trackfleet.tracker.parts.two_kernels import Detection, TwoKernelModel, TwoKernelSettings

_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1))
_SIDE_ADVANTAGE = 1.2
_SIDE_PATIENCE = 5


class FsEmkcfSettings(TwoKernelSettings):
    psr_threshold: float = Field(PSR_THRESHOLD, ge=0)
    """Below this peak-to-sidelobe ratio the target counts as hidden, and nothing is learnt. 0 always learns."""
    height_share: float = Field(HEIGHT_SHARE, ge=0, le=1)
    """A peak near the threshold must also have this share of the usual height. The paper has 0."""
    retry_psr: float = Field(10.0, ge=0)
    """Below this ratio, as when it counts as hidden, the target is searched for again. The paper has 0."""
    side_reach: float = Field(0.3, ge=0, le=1)
    """If that does not help, four windows this far to the sides are searched, in window sides. The paper has 0."""
    rounds: int = Field(3, ge=1, le=100)
    """How often the filter and the kernel weights are solved in turn."""
    solve_interval: int = Field(6, ge=1)
    """On colour video, the filter is solved on every so many frames. Raising it lengthens the filter's memory."""


class FsEmkcf(Follower):
    """The paper's tracker: colour and gradient kernels learnt with history, scale search and an occlusion gate."""

    settings_type = FsEmkcfSettings
    frame_seconds = 0.00025

    def __init__(self, settings: FsEmkcfSettings, start: Start) -> None:
        self._settings = settings
        self._pose = pose = Pose(start)
        self._model = model = TwoKernelModel(settings, start, pose)
        view = View(start.frame, model.window.step)
        self._scale = ScaleFilter(view, pose, step=settings.scale_step, rate=settings.scale_rate)
        self._doubts = 0
        self._gate = Gate(settings.psr_threshold, settings.height_share)
        self._learner = UpperBoundLearner(
            model.label, model.fourier.multiplicity, settings.regularization, settings.rounds
        )
        self._alphas = self._learner.solve(model.template_kernels(), (1.0, 1.0))
        self._interval = settings.solve_interval if model.color else 1

    @classmethod
    def prepare(cls, settings: FsEmkcfSettings) -> str:
        return table_digest(settings.color_table)

    def update(self, frame: Frame) -> Estimate:
        pose, model, gate = self._pose, self._model, self._gate
        view = View(frame, model.window.step * pose.scale)
        found = self._locate(view)
        if gate.passes(found.peak):
            self._scale.update(view, pose)
            model.learn(found)
            if model.frames_learnt % self._interval == 0:
                self._alphas = self._learner.solve(model.template_kernels(), model.rates)
        return gate.judge(pose.box, found.peak)

    def _locate(self, view: View) -> Detection:
        """Move to the best peak. While it is doubtful, look again from there, and then to the sides."""
        pose, window, settings = self._pose, self._model.window, self._settings
        x, y = pose.x, pose.y
        found = self._search(view, x, y)
        self._doubts = self._doubts + 1 if self._is_doubtful(found) else 0
        if not self._doubts:
            return found
        found = self._search(view, pose.x, pose.y, found, found.peak.height)
        # A long doubt is seldom a jump, so the dearer search then runs only now and then.
        is_due = self._doubts < _SIDE_PATIENCE or self._doubts % _SIDE_PATIENCE == 0
        if self._is_doubtful(found) and settings.side_reach and is_due:
            reach, to_beat = settings.side_reach * window.cell_pixels(pose), _SIDE_ADVANTAGE * found.peak.height
            for right, down in _SIDES:
                side = x + right * reach * window.columns, y + down * reach * window.rows
                found = self._search(view, *side, found, max(to_beat, found.peak.height))
        return found

    def _is_doubtful(self, found: Detection) -> bool:
        return found.peak.psr < self._settings.retry_psr or not self._gate.passes(found.peak)

    def _search(self, view: View, x: float, y: float, best: Detection | None = None, to_beat: float = 0) -> Detection:
        """Search around (x, y) and move to the peak, unless that is too low to replace `best`."""
        pose = self._pose
        before = pose.x, pose.y
        pose.move(x - pose.x, y - pose.y)
        found = self._model.detect(view, pose, self._alphas)
        if best is not None and found.peak.height <= to_beat:
            pose.x, pose.y = before
            return best
        pose.move_cells(self._model.window, found.peak.right, found.peak.down)
        return found


class UpperBoundLearner:
    """The recurrences of "High-speed Tracking with Multi-kernel Correlation Filters", with weights that sum to 1."""

    def __init__(self, label: Floats, multiplicity: Floats, regularization: float, rounds: int) -> None:
        self._share = label.ravel() * float32(0.5)
        self._multiplicity = np.tile(multiplicity, len(label))
        self._regularization, self._rounds = regularization, rounds
        self._alpha_history = np.zeros((2, 2, label.size), float32)
        self._weight_history = np.zeros((2, 2))

    def solve(self, kernels: Floats, rates: tuple[float, float]) -> Floats:
        """Take in both kernels' spectra. Returns the filter's spectrum times each kernel's weight."""
        return _solve(
            kernels.reshape(2, -1),
            self._share,
            self._multiplicity,
            self._regularization,
            self._rounds,
            rates,
            self._alpha_history,
            self._weight_history,
        ).reshape(kernels.shape)


@kernel
def _solve(
    kernels: Floats,
    share: Floats,
    multiplicity: Floats,
    regularization: float,
    rounds: int,
    rates: tuple[float, float],
    alpha_history: Floats,
    weight_history: NDArray[np.float64],
) -> Floats:
    """Both histories are kernel x (numerator, denominator). Every round starts from the last frame's."""
    size, penalty = share.size, float32(regularization)
    alpha, alphas = np.empty(size, float32), np.empty((2, size), float32)
    alpha_terms, weight_terms = np.empty((2, 2, size), float32), np.empty((2, 2))
    weights = (0.5, 0.5)
    for _ in range(rounds):
        for which in range(2):
            weight, rate, kept = float32(weights[which]), float32(rates[which]), float32(1 - rates[which])
            for at in range(size):
                value = weight * kernels[which, at]
                alpha_terms[which, 0, at] = kept * alpha_history[which, 0, at] + rate * value * share[at]
                alpha_terms[which, 1, at] = kept * alpha_history[which, 1, at] + rate * value * (value + penalty)
        for at in range(size):
            denominator = alpha_terms[0, 1, at] + alpha_terms[1, 1, at] + float32(1e-12)
            alpha[at] = (alpha_terms[0, 0, at] + alpha_terms[1, 0, at]) / denominator
        for which in range(2):
            fit = power = float32(0)
            for at in range(size):
                response = kernels[which, at] * alpha[at]
                fit += multiplicity[at] * response * (share[at] + share[at] - penalty * alpha[at])
                power += multiplicity[at] * response * response
            weight_terms[which, 0] = (1 - rates[which]) * weight_history[which, 0] + rates[which] * fit
            weight_terms[which, 1] = (1 - rates[which]) * weight_history[which, 1] + rates[which] * 2 * power
        first = max(weight_terms[0, 0] / (weight_terms[0, 1] + 1e-30), 1e-6)
        second = max(weight_terms[1, 0] / (weight_terms[1, 1] + 1e-30), 1e-6)
        weights = (first / (first + second), second / (first + second))
    for which in range(2):
        for term in range(2):
            weight_history[which, term] = weight_terms[which, term]
            for at in range(size):
                alpha_history[which, term, at] = alpha_terms[which, term, at]
        for at in range(size):
            alphas[which, at] = float32(weights[which]) * alpha[at]
    return alphas
