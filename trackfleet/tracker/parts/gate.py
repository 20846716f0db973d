"""Judging a detection by its peak-to-sidelobe ratio (PSR)."""

from trackfleet.tracker.base import Box, Estimate, Status

_LOST_AFTER = 10


class Gate:
    """Passes detections whose PSR reaches `threshold`, and calls a target lost after a run of failures."""

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self.failures = 0
        """How many frames in a row have failed."""

    def passes(self, psr: float) -> bool:
        return psr >= self.threshold

    def judge(self, box: Box, psr: float) -> Estimate:
        """Call once a frame. Confidence is one half at the threshold, and 0 for a lost target."""
        self.failures = 0 if self.passes(psr) else self.failures + 1
        if self.failures >= _LOST_AFTER:
            return Estimate(box, 0.0, Status.LOST)
        confidence = psr**2 / (psr**2 + self.threshold**2) if psr > 0 else 0.0
        return Estimate(box, confidence, Status.UNCERTAIN if self.failures else Status.TRACKED)
