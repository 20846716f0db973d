"""fleet: a confined correlation filter helped by colour and motion, with shape filters and a re-detector."""

import copy
import math

from pydantic import Field

from trackfleet.tracker.base import Estimate, Follower, Frame, Start, Status
from trackfleet.tracker.parts.locator import Locator, LocatorSettings, Sighting, target_side
from trackfleet.tracker.parts.redetector import Redetector
from trackfleet.tracker.parts.sampler import View, has_color
from trackfleet.tracker.parts.shape import ANGLE, ASPECT, SIZE, Shape, ShapeFilter
from trackfleet.tracker.parts.trust import Trust

_SHAPE_RATE = 0.025
_RELAXATION = 0.01
_TEACH_INTERVAL = 10
_SEARCH_INTERVAL = 3
_CAUTION = 1.5


class FleetSettings(LocatorSettings):
    size_gain: float = Field(1.3, ge=0, le=2)
    """The factor on each measured change of size, which is about half the true one. 0 keeps the size fixed."""
    aspect_gain: float = Field(0.8, ge=0, le=2)
    """The factor on each measured change of aspect ratio. 0 keeps the ratio fixed."""
    angle_gain: float = Field(0.9, ge=0, le=2)
    """The factor on each measured turn. 0 ignores rotation. Boxes are upright either way."""
    search_budget: int = Field(40_000, ge=0)
    """Windows that the re-detector scans on every third frame while the target is in doubt. 0 turns it off."""


class Fleet(Follower):
    """The most accurate on a CPU: follows size, aspect and angle, and finds a lost target again."""

    settings_type = FleetSettings
    frame_seconds = 0.0007

    def __init__(self, settings: FleetSettings, start: Start) -> None:
        self._settings = settings
        self._shape = shape = Shape(start)
        view = self._view(start.frame, shape)
        self._locator = Locator(settings, view, shape, has_color(start.frame))
        # Aspect and angle change slowly, so they take turns.
        self._shape_filters = [
            (turns, ShapeFilter(freedom, view, shape, gain, _SHAPE_RATE * 2 / len(turns)))
            for freedom, gain, turns in (
                (SIZE, settings.size_gain, (0, 1)),
                (ASPECT, settings.aspect_gain, (0,)),
                (ANGLE, settings.angle_gain, (1,)),
            )
            if gain
        ]
        self._redetector = Redetector(start.frame, start.box, start.seed) if settings.search_budget else None
        self._sure_shape = copy.copy(shape)
        self._trust = Trust()
        self._frames = 0

    def update(self, frame: Frame) -> Estimate:
        locator, trust = self._locator, self._trust
        self._frames += 1
        view = self._view(frame, self._shape)
        sighting = locator.look(view, self._shape)
        search_due = self._frames % _SEARCH_INTERVAL == 0 and trust.doubts(sighting.height)
        if search_due and (found := self._search(frame, sighting)):
            view, self._shape, sighting = found
            trust.restart(sighting.likeness)
        shape = self._shape
        shape.move(sighting.x - shape.x, sighting.y - shape.y)
        locator.advance(sighting)
        trust.weigh(sighting.height, sighting.likeness, locator.motion_reliability)
        if trust.status is not Status.LOST and trust.strength > 0:
            self._fit_shape(view)
            locator.learn(sighting, trust.status is Status.TRACKED)
        if trust.sure and self._frames % _TEACH_INTERVAL == 0:
            self._sure_shape = copy.copy(shape)
            if self._redetector:
                self._redetector.learn(frame, shape.box)
        return Estimate(shape.box, trust.confidence, trust.status)

    def _view(self, frame: Frame, shape: Shape) -> View:
        return View(frame, math.sqrt(math.prod(shape.steps(target_side(self._settings)))))

    def _search(self, frame: Frame, nearby: Sighting) -> tuple[View, Shape, Sighting] | None:
        """The re-detector's best candidate elsewhere, if it is clearly more like the target than what is `nearby`."""
        if not self._redetector:
            return None
        size = self._sure_shape.box[2:]
        for box, _ in self._redetector.search(frame, size, budget=self._settings.search_budget, count=2):
            x, y = box.x + (box.w - 1) / 2, box.y + (box.h - 1) / 2
            if abs(x - nearby.x) < box.w / 2 and abs(y - nearby.y) < box.h / 2:
                continue
            shape = copy.copy(self._sure_shape)
            shape.move(x - shape.x, y - shape.y)
            shape.zoom(math.sqrt(box.w / size[0]))  # The re-detector's sizes are coarse, so go half way.
            view = self._view(frame, shape)
            far = self._locator.look(view, shape, afar=True)
            if self._trust.prefers(far.likeness, nearby.likeness):
                return view, shape, far
            break
        return None

    def _fit_shape(self, view: View) -> None:
        """A weak peak means a hidden or changing target, whose shape is measured badly: it then changes less."""
        shape = self._shape
        for turns, shape_filter in self._shape_filters:
            if self._frames % 2 in turns:
                shape_filter.update(view, shape, self._trust.strength**_CAUTION)
        # Small errors would add up without a pull towards the first box.
        shape.widen(-_RELAXATION * shape.stretch)
        shape.turn(-_RELAXATION * shape.angle)
