"""Judging a detection by its peak-to-sidelobe ratio (PSR), and by the height of its peak."""

from trackfleet.tracker.base import Box, Estimate, Status
from trackfleet.tracker.parts.response import Peak

PSR_THRESHOLD = 8.0
HEIGHT_SHARE = 0.33
LOST_AFTER = 10

_MEMORY = 20
_BEYOND_DOUBT = 2.0


class Gate:
    """Passes peaks whose PSR reaches `threshold`, and calls a target lost after a run of failures.

    Background alone often reaches the threshold, but with a low peak. So a peak must also have `share` of the usual
    height, unless its PSR is twice the threshold.
    """

    def __init__(self, threshold: float = PSR_THRESHOLD, share: float = HEIGHT_SHARE) -> None:
        self._threshold, self._share = threshold, share
        self._usual_height = 0.0
        self._passed = self._failures = 0

    def passes(self, peak: Peak) -> bool:
        return self._margin(peak) >= 1

    def judge(self, box: Box, peak: Peak) -> Estimate:
        """Call once a frame. Confidence is one half for a peak that just passes, and 0 for a lost target."""
        margin = self._margin(peak)
        confidence = margin**2 / (1 + margin**2)
        if margin < 1:
            self._failures += 1
            if self._failures >= LOST_AFTER:
                return Estimate(box, 0.0, Status.LOST)
            return Estimate(box, confidence, Status.UNCERTAIN)
        self._passed, self._failures = self._passed + 1, 0
        self._usual_height += (peak.height - self._usual_height) / min(self._passed, _MEMORY)
        return Estimate(box, confidence, Status.TRACKED)

    def _margin(self, peak: Peak) -> float:
        """How many times over the peak meets the harder of its two tests."""
        sharpness = peak.psr / max(self._threshold, 1e-6)
        needed = self._share * self._usual_height
        return min(sharpness, max(peak.height / needed, sharpness / _BEYOND_DOUBT)) if needed > 0 else sharpness
