"""fleet: a confined correlation filter helped by colour and motion, with shape filters and a re-detector."""

import math

from pydantic import Field

from trackfleet.tracker.base import Box, Estimate, Follower, Frame, Start
from trackfleet.tracker.parts.locator import Locator, LocatorSettings, Sighting, target_side
from trackfleet.tracker.parts.redetector import Redetector
from trackfleet.tracker.parts.sampler import View, has_color
from trackfleet.tracker.parts.shape import ANGLE, ASPECT, SIZE, Shape, ShapeFilter
from trackfleet.tracker.parts.trust import Trust

_SHAPE_RATE = 0.025
_RELAXATION = 0.01
_SEARCH_BELOW = 0.5
_ACCEPT_ABOVE = 0.55
_ACCEPT_FACTOR = 1.4
_TEACH_ABOVE = 0.8
_TEACH_INTERVAL = 8


class FleetSettings(LocatorSettings):
    size_gain: float = Field(1.0, ge=0, le=1)
    """The share of a measured change of size that is taken. 0 keeps the size fixed."""
    aspect_gain: float = Field(0.4, ge=0, le=1)
    """The same for the aspect ratio."""
    angle_gain: float = Field(0.6, ge=0, le=1)
    """The same for the angle. Boxes are always upright: they enclose the turned target."""
    search_budget: int = Field(40_000, ge=0)
    """Windows that the re-detector scans on every second frame while the target is in doubt. 0 turns it off."""


class Fleet(Follower):
    """The default: the most accurate on a CPU. Follows size, aspect and angle, and finds a lost target again."""

    settings_type = FleetSettings
    frame_seconds = 0.0008

    def __init__(self, settings: FleetSettings, start: Start) -> None:
        self._settings = settings
        self._shape = shape = Shape(start)
        view = self._view(start.frame)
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
        self._trust = Trust()
        self._frames = 0

    def update(self, frame: Frame) -> Estimate:
        shape, locator, trust = self._shape, self._locator, self._trust
        self._frames += 1
        view = self._view(frame)
        sighting = locator.look(view, shape, shape.x, shape.y)
        if trust.strength(sighting.height) < _SEARCH_BELOW and self._frames % 2:
            sighting = self._search(frame, view, sighting)
        shape.move(sighting.x - shape.x, sighting.y - shape.y)
        locator.advance(sighting)
        strength = trust.strength(sighting.height)
        if strength > 0:
            self._fit_shape(view)
            locator.learn(sighting)
        if self._redetector and strength > _TEACH_ABOVE and self._frames % _TEACH_INTERVAL == 0:
            self._redetector.learn(frame, shape.box)
        return trust.judge(shape.box, sighting.height)

    def _view(self, frame: Frame) -> View:
        return View(frame, math.sqrt(math.prod(self._shape.steps(target_side(self._settings)))))

    def _search(self, frame: Frame, view: View, nearby: Sighting) -> Sighting:
        """The re-detector's best candidate if the filter clearly prefers it, or else `nearby`."""
        if not self._redetector:
            return nearby
        box: Box
        for box, _ in self._redetector.search(frame, self._shape.box[2:], budget=self._settings.search_budget, count=1):
            x, y = box.x + box.w / 2, box.y + box.h / 2
            if abs(x - nearby.x) > box.w / 2 or abs(y - nearby.y) > box.h / 2:
                far = self._locator.look(view, self._shape, x, y)
                if self._trust.strength(far.height) > _ACCEPT_ABOVE and far.height > _ACCEPT_FACTOR * nearby.height:
                    return far
        return nearby

    def _fit_shape(self, view: View) -> None:
        shape = self._shape
        for turns, shape_filter in self._shape_filters:
            if self._frames % 2 in turns:
                shape_filter.update(view, shape)
        # Small errors would add up without a pull towards the first box.
        shape.widen(-_RELAXATION * shape.stretch)
        shape.turn(-_RELAXATION * shape.angle)
