"""How far a score could move on another sample of clips: a seeded bootstrap over clips."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from trackfleet.metrics.aggregate import combine
from trackfleet.metrics.geometry import Floats

RESAMPLES = 2000
MOST_UNITS = 500
"""More clips than this are dealt at random into this many groups, which are resampled whole. A group's sum carries
the variance of its clips, so the intervals stay the same while the cost stops growing."""

_SEED = 2013
_NORMAL = NormalDist().inv_cdf(0.975)
_STUDENT = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}


class Bootstrap:
    """One fixed set of resamples of `clips` clips. Scores resampled by the same one are paired."""

    def __init__(self, clips: int) -> None:
        random = np.random.default_rng(_SEED)
        self._units = units = min(clips, MOST_UNITS)
        self._unit_of_clip = random.permutation(clips) % units
        draws = random.integers(units, size=(RESAMPLES, units)) + units * np.arange(RESAMPLES)[:, None]
        self._counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)

    def resample(self, clips: pa.Table, scores: Sequence[str]) -> dict[str, Floats]:
        """Each of `scores` in every resample of a table from `clip_scores`."""
        weights = clips["weight"].to_numpy()
        units: dict[str, np.ndarray] = {"weight": np.bincount(self._unit_of_clip, weights)}
        for score in scores:
            units[score] = np.bincount(self._unit_of_clip, weights * clips[score].to_numpy()) / units["weight"]
        return {score: combine(pa.table(units), score, self._counts) for score in scores}

    def interval(self, estimate: float, resampled: Floats) -> tuple[float, float] | None:
        """The 95% interval of a score, or of a difference between two. One clip gives none.

        Plain percentiles are too narrow on few clips (on five they cover about 85%), so they are stretched about the
        estimate by as much as Student's interval is wider than the normal one: 6% on 30 clips, 1% on 200.
        """
        if self._units < 2:
            return None
        stretch = (self._units / (self._units - 1)) ** 0.5 * _student(self._units - 1) / _NORMAL
        tail = int(0.025 * resampled.size)
        low, high = estimate + stretch * (np.sort(resampled)[[tail, -1 - tail]] - estimate)
        return float(low), float(high)


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t to within 0.1%, by its Cornish-Fisher series, since SciPy is slow to import."""
    z = _NORMAL
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return _STUDENT.get(freedom, z + sum(term / freedom**power for power, term in enumerate(terms, 1)))
