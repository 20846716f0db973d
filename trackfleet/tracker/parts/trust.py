"""Judging whether a tracker is still on its target.

A filter's peak cannot tell: a filter that slips onto the background soon learns it, and peaks as high as ever. So the
evidence is how much the box looks like the target of the first frames, and whether it moves on its own. The peak,
as a share of what is usual in this clip, serves to notice sudden trouble.
"""

from trackfleet.tracker.base import Status

_MOTION_WEIGHT = 0.5
_EVIDENCE_RATE = 0.3
_USUAL_RATE = 0.02
_LEAST_BAR = 0.28
_BAR_SHARE = 0.5
_LOST_SHARE = 0.6
_LOST_AFTER = 5
_FAINT, _WEAK, _STRONG = 0.3, 0.5, 0.8
_LEAST_TO_JUMP = 0.35
_JUMP_FACTOR = 1.5


class Trust:
    """Weighs each frame's sighting against the frames that were tracked before it."""

    def __init__(self) -> None:
        self.status = Status.TRACKED
        self.confidence = 1.0
        """One half or more exactly when the target is tracked, and 0 exactly when it is lost."""
        self.strength = 1.0
        """The last peak as a share of the usual one, from 0 to 1."""
        self._evidence = 2 * _LEAST_BAR
        self._usual_height = self._usual_likeness = 0.0
        self._tracked_frames = self._failures = 0

    @property
    def sure(self) -> bool:
        return self.status is Status.TRACKED and self.strength > _STRONG

    @property
    def _bar(self) -> float:
        """The evidence that `tracked` needs. More is asked of a target that is usually easy to recognise."""
        return max(_LEAST_BAR, _BAR_SHARE * self._usual_likeness)

    def doubts(self, height: float) -> bool:
        """Whether to search elsewhere, given this frame's peak."""
        return self.status is not Status.TRACKED or height < _WEAK * self._usual_height

    def prefers(self, far: float, nearby: float) -> bool:
        """Given their likenesses, whether to jump to a place far away."""
        return far > max(_LEAST_TO_JUMP, self._bar, _JUMP_FACTOR * nearby)

    def restart(self, likeness: float) -> None:
        """Forget the evidence of the place that the tracker has just left."""
        self._evidence = likeness

    def weigh(self, height: float, likeness: float, motion: float) -> None:
        """Call once a frame."""
        self.strength = min(max(height / max(self._usual_height, 1e-3), 0.0), 1.0)
        self._evidence += _EVIDENCE_RATE * (likeness + _MOTION_WEIGHT * motion * self.strength - self._evidence)
        self._failures = self._failures + 1 if self._evidence < _LOST_SHARE * self._bar else 0
        odds = max(min(self._evidence / self._bar, self.strength / _FAINT), 0.01) ** 3
        self.confidence = odds / (1 + odds)
        if self._failures >= _LOST_AFTER:
            self.status, self.confidence = Status.LOST, 0.0
        elif self.confidence < 0.5:
            self.status = Status.UNCERTAIN
        else:
            self.status = Status.TRACKED
            self._tracked_frames += 1
            rate = max(_USUAL_RATE, 1 / self._tracked_frames)
            self._usual_height += rate * (height - self._usual_height)
            self._usual_likeness += rate * (likeness - self._usual_likeness)
