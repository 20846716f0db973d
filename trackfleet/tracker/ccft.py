"""CCFT, the long-term tracker of patent CN107424177B.

Three templates share the work: Rt, a continuous filter on VGG features, finds the position; Rs finds the scale and Rd
says whether the box holds the target, both on HOG. Random ferns and a vote of neighbours find a target that was lost.
This module does not import PyTorch until a target is started.
"""

import copy
import math
from collections.abc import Generator, Sequence
from types import ModuleType
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from trackfleet.errors import JobStoppedError, UsageError
from trackfleet.tracker.base import Estimate, Follower, Frame, Settings, Start, Status
from trackfleet.tracker.deep.label import Label
from trackfleet.tracker.deep.messages import GPU_PIECE, Answer, Lesson, Query
from trackfleet.tracker.parts.arrays import Pixels
from trackfleet.tracker.parts.memory import LongTermMemory
from trackfleet.tracker.parts.pose import Pose
from trackfleet.tracker.parts.redetector import Redetector
from trackfleet.tracker.parts.sampler import View
from trackfleet.tracker.parts.scale import ScaleFilter

# Rt's peak is judged as a share of its usual height, which differs from target to target.
_TRUSTED, _DOUBTED, _MISSING = 0.85, 0.7, 0.4
_FOUND = 0.55
_USUAL_RATE = 0.03
_HIGHEST_USUAL = 0.6  # A still target peaks near 1, and is not missing just because it starts to move.
_LOST_AFTER = 3  # Frames in a row.
_TEACH_EVERY = 3  # Trusted frames per lesson of the re-detector.
_HOG_SIDE = 48  # About how many pixels across the target Rs and Rd look at.


class CcftSettings(Settings):
    backbone: Literal["vgg19", "vgg16"] = "vgg19"
    """The network whose third, fourth and fifth blocks give the features."""
    weights: str | None = None
    """A checkpoint's path or URL, or a Hugging Face name. By default, torchvision's ImageNet weights."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The network's number format. `auto` is half precision where the hardware gains from it."""
    input_size: int = Field(224, ge=32, le=512, multiple_of=16)
    """The side in pixels to which the search window is resampled. The cost grows with its square."""
    padding: float = Field(1.8, gt=0, le=8)
    """What the search window adds to each side length of the box, in units of sqrt(w * h)."""
    learnt_padding: float = Field(0.9, ge=0, le=8)
    """The same for the part of the window that is learnt. More background makes the filter cling to it."""
    label_factor: float = Field(0.125, gt=0, le=1)
    """The width of the wanted response, in units of sqrt(w * h)."""
    bandwidth: int = Field(14, ge=1, le=64)
    """The highest frequency kept, in cycles per window. The default label has almost nothing above 14."""
    regularization: float = Field(1e-4, gt=0)
    """The filter's lambda."""
    rate: float = Field(0.01, ge=0, le=1)
    """How fast Rt and Rd learn."""
    scale_rate: float = Field(0.025, ge=0, le=1)
    """How fast Rs learns."""
    newton: bool = True
    """Refine the best point of the grid by Newton's method."""
    redetect: bool = True
    """Search the whole frame while the target is missing."""
    redetect_below: float = Field(0.25, ge=0, le=1)
    """Rd's confidence under which the target may be missing, and which a candidate must exceed."""
    trust_above: float = Field(0.38, ge=0, le=1)
    """Rd's confidence over which a box is trusted, whatever Rt's response."""


class _Sighting(NamedTuple):
    """Where Rt puts the target in one patch, and what Rd thinks of that."""

    pose: Pose
    state: Any
    offset: tuple[float, float]
    """From the patch's centre, in windows."""
    peak: float
    recognition: float
    view: View


class Ccft(Follower):
    """Long-term tracker on VGG features that finds a lost target again; batched on GPUs. Needs the `deep` extra."""

    settings_type = CcftSettings
    wants_gpu = True
    frame_seconds = 0.1

    def __init__(self, settings: CcftSettings, start: Start) -> None:
        try:
            self.prepare(settings)
        except UsageError as error:  # Another node could prepare, so this is a fault of the cluster and not the clip.
            raise JobStoppedError(str(error)) from error
        self._lockstep = _runtime().lockstep_for(settings, start.device)
        self._settings = settings
        self._pose = pose = Pose(start)
        sides, side = np.array([pose.width, pose.height]), math.sqrt(pose.width) * math.sqrt(pose.height)
        window = sides + settings.padding * side
        self._side, self._window = side, window.tolist()
        grid_points = 2 * (settings.input_size // 8) + 1  # 2K + 1, for the finest layer's K.
        self._label = Label(settings.label_factor * side / window, self._lockstep.filter.reach, grid_points)
        # Rt learns each patch during the next pass, the first one included.
        self._state: Any = self._patch(start.frame, pose)
        self._lesson = Lesson(0, 0, *((sides + settings.learnt_padding * side) / window).tolist(), rate=1)  # type: ignore[misc]
        view = self._view(start.frame, pose)
        self._scale = ScaleFilter(view, pose, rate=settings.scale_rate)
        self._memory = LongTermMemory(view, pose, settings.rate)
        self._redetector = Redetector(start.frame, pose.box, start.seed) if settings.redetect else None
        self._usual_peak = _HIGHEST_USUAL / 2  # Until the first frame that is learnt.
        self._learnt_frames = self._trusted_frames = self._missing_frames = 0

    @classmethod
    def prepare(cls, settings: CcftSettings) -> str:
        return _runtime().weights_digest(settings)

    @classmethod
    def can_use_gpu(cls) -> bool:
        return _runtime().has_cuda()

    @classmethod
    def batch_size(cls, settings: CcftSettings, device: str) -> int:
        """Two pieces on a GPU, so that the host works on one while the device works on the other."""
        return 1 if device == "cpu" else 2 * GPU_PIECE

    def update(self, frame: Frame) -> Estimate:
        return self.step([self], [frame])[0]

    @classmethod
    def step(cls, followers: Sequence[Self], frames: Sequence[Frame]) -> list[Estimate]:
        """One pass for all targets, and another for the few whose re-detector has a candidate."""
        turns = [_Turn(follower._follow(frame)) for follower, frame in zip(followers, frames, strict=True)]
        while waiting := [turn for turn in turns if turn.estimate is None]:
            followers[0]._lockstep.sweep(waiting)
        return [turn.estimate for turn in turns if turn.estimate]

    def _follow(self, frame: Frame) -> Generator[Query, Answer, Estimate]:
        """One frame. Each `yield` waits for Rt to answer for the whole batch."""
        answer = yield Query(self._state, self._lesson, self._patch(frame, self._pose))
        sighting = self._locate(frame, self._pose, answer)
        if self._falls_under(_MISSING, sighting) and (candidate := self._redetect(frame, sighting)):
            answer = yield Query(sighting.state, self._lesson._replace(rate=0), self._patch(frame, candidate))
            found = self._locate(frame, candidate, answer)
            if found.peak > _FOUND * self._usual_peak:
                sighting = found
        missing, doubted = self._falls_under(_MISSING, sighting), self._falls_under(_DOUBTED, sighting)
        self._state, self._pose = sighting.state, sighting.pose
        x, y = sighting.offset
        self._lesson = self._lesson._replace(x=x, y=y, rate=0 if missing else self._settings.rate)
        self._missing_frames = self._missing_frames + 1 if missing else 0
        if not missing:
            self._scale.update(sighting.view, self._pose)
            self._remember(frame, sighting)
        if self._missing_frames >= _LOST_AFTER:
            return Estimate(self._pose.box, 0.0, Status.LOST)
        confidence = min(max(sighting.peak / _HIGHEST_USUAL, 0.0), 1.0)
        return Estimate(self._pose.box, confidence, Status.UNCERTAIN if doubted else Status.TRACKED)

    def _locate(self, frame: Frame, searched: Pose, answer: Answer) -> _Sighting:
        pose = copy.copy(searched)
        width, height = (side * pose.scale for side in self._window)
        right, down, peak = self._label.find_peak(answer.response, newton=self._settings.newton)
        pose.move(right * width, down * height)
        offset = (pose.x - searched.x) / width, (pose.y - searched.y) / height
        view = self._view(frame, pose)
        return _Sighting(pose, answer.state, offset, peak, self._memory.recognise(view, pose).confidence, view)

    def _falls_under(self, share: float, sighting: _Sighting) -> bool:
        """Rd alone doubts every target that bends or turns, so Rt's peak must have fallen too."""
        return sighting.recognition < self._settings.redetect_below and sighting.peak < share * self._usual_peak

    def _redetect(self, frame: Frame, sighting: _Sighting) -> Pose | None:
        """Of the boxes that pass the ferns and the vote, the one that Rd is surest of, moved to Rd's peak."""
        if not self._redetector:
            return None
        best, to_beat = None, self._settings.redetect_below
        for box, _ in self._redetector.search(frame, sighting.pose.box[2:]):
            pose = copy.copy(sighting.pose)
            pose.zoom(box.w / pose.box.w)
            pose.move(box.x + (box.w - 1) / 2 - pose.x, box.y + (box.h - 1) / 2 - pose.y)
            confidence, right, down = self._memory.recognise(self._view(frame, pose), pose)
            pose.move(right, down)
            if confidence > to_beat:
                best, to_beat = pose, confidence
        return best

    def _remember(self, frame: Frame, sighting: _Sighting) -> None:
        """Rd and the re-detector learn from trusted frames only, which makes their memory long."""
        self._learnt_frames += 1
        rate = max(_USUAL_RATE, 1 / self._learnt_frames)
        self._usual_peak += rate * (min(sighting.peak, _HIGHEST_USUAL) - self._usual_peak)
        if sighting.recognition > self._settings.trust_above or sighting.peak > _TRUSTED * self._usual_peak:
            self._memory.learn(sighting.view, self._pose)
            self._trusted_frames += 1
            if self._redetector and self._trusted_frames % _TEACH_EVERY == 0:
                self._redetector.learn(frame, self._pose.box)

    def _patch(self, frame: Frame, pose: Pose) -> Pixels:
        """The search window, stretched to the network's square input."""
        size = self._settings.input_size
        across, down = (side * pose.scale / size for side in self._window)
        return View(frame, min(across, down)).patch(pose.x, pose.y, across, (size, size), down / across)

    def _view(self, frame: Frame, pose: Pose) -> View:
        return View(frame, self._side * pose.scale / _HOG_SIDE)


class _Turn:
    """Carries one target's frame through the passes of a step."""

    def __init__(self, course: Generator[Query, Answer, Estimate]) -> None:
        self._course = course
        self._query: Query | None = None
        self.estimate: Estimate | None = None

    def ask(self) -> Query:
        self._query = self._query or next(self._course)
        return self._query

    def take(self, answer: Answer) -> None:
        try:
            self._query = self._course.send(answer)
        except StopIteration as end:
            self._query, self.estimate = None, end.value


def _runtime() -> ModuleType:
    try:
        from trackfleet.tracker.deep import runtime
    except ModuleNotFoundError as error:
        raise UsageError(
            f"ccft needs {error.name}: install the deep extra on each node (pip install '.[deep]' in a clone)"
        ) from error
    return runtime
