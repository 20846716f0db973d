"""Judging a detection against the clip's own history, since peaks differ widely from one target to the next."""

from trackfleet.tracker.base import Box, Estimate, Status

_USUAL_RATE = 0.02
_WEAK = 0.5
_LOST_AFTER = 10


class Trust:
    def __init__(self) -> None:
        self.usual = 0.0
        self._frames = 0
        self._failures = 0

    def strength(self, height: float) -> float:
        """A peak's height as a share of the usual one."""
        return height / self.usual if self.usual > 0 else float(height > 0)

    def judge(self, box: Box, height: float) -> Estimate:
        strength = self.strength(height)
        self._frames += 1
        rate = max(_USUAL_RATE, 1 / self._frames) * (0.25 if strength < _WEAK else 1)
        self.usual += rate * (height - self.usual)
        self._failures = self._failures + 1 if strength < _WEAK else 0
        if self._failures >= _LOST_AFTER:
            return Estimate(box, 0.0, Status.LOST)
        return Estimate(box, min(max(strength, 0.0), 1.0), Status.UNCERTAIN if self._failures else Status.TRACKED)
