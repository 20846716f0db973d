"""Judging whether a tracker is still on its target.

A filter's peak cannot tell: a filter that slips onto the background soon learns it, and peaks as high as ever. So the
evidence is how much the box looks like the target of the first frames, and whether it moves on its own. The peak,
as a share of what is usual in this clip, serves to notice sudden trouble.
"""

from trackfleet.tracker.base import Status

_MOTION_WEIGHT = 0.5
_EVIDENCE_RATE = 0.3
_TRACKED_ABOVE = 0.32
_LOST_BELOW = 0.2
_LOST_AFTER = 5
_USUAL_RATE = 0.02
_FAINT, _WEAK, _STRONG = 0.3, 0.5, 0.8
_ACCEPT_ABOVE = 0.35
_ACCEPT_SHARE = 0.6
_ACCEPT_FACTOR = 1.5


class Trust:
    def __init__(self) -> None:
        self.status = Status.TRACKED
        self._evidence = self._strength = 1.0
        self._usual_height = self._usual_likeness = 0.0
        self._frames = self._failures = 0

    @property
    def confidence(self) -> float:
        """One half or more exactly when the target is tracked, and 0 when it is lost."""
        if self.status is Status.LOST:
            return 0.0
        odds = max(min(self._evidence / _TRACKED_ABOVE, self._strength / _FAINT), 0.01) ** 3
        return odds / (1 + odds)

    @property
    def worth_learning(self) -> bool:
        return self.status is not Status.LOST and self._strength > 0

    @property
    def sure(self) -> bool:
        return self.status is Status.TRACKED and self._strength > _STRONG

    def doubts(self, height: float) -> bool:
        """Whether to search elsewhere, given this frame's peak."""
        return self.status is not Status.TRACKED or height < _WEAK * self._usual_height

    def prefers(self, far: float, nearby: float) -> bool:
        """Whether a place far away is enough more like the target than the one nearby."""
        return far > max(_ACCEPT_ABOVE, _ACCEPT_SHARE * self._usual_likeness, _ACCEPT_FACTOR * nearby)

    def restart(self, likeness: float) -> None:
        """Forget the evidence of the place that the tracker has just left."""
        self._evidence = likeness

    def weigh(self, height: float, likeness: float, motion: float) -> None:
        """Call once a frame."""
        self._frames += 1
        self._evidence += _EVIDENCE_RATE * (likeness + _MOTION_WEIGHT * motion - self._evidence)
        self._strength = height / self._usual_height if self._usual_height > 0 else float(height > 0)
        self._failures = self._failures + 1 if self._evidence < _LOST_BELOW else 0
        if self._failures >= _LOST_AFTER:
            self.status = Status.LOST
        elif self._evidence >= _TRACKED_ABOVE and self._strength >= _FAINT:
            self.status = Status.TRACKED
            rate = max(_USUAL_RATE, 1 / self._frames)
            self._usual_height += rate * (height - self._usual_height)
            self._usual_likeness += rate * (likeness - self._usual_likeness)
        else:
            self.status = Status.UNCERTAIN
