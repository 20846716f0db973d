import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from trackfleet.metrics.intervals import Bootstrap


def interval(values, weights=None, bootstrap=None):
    weights = np.ones(len(values)) if weights is None else weights
    bootstrap = bootstrap or Bootstrap(len(values))
    resampled = bootstrap.resample(pa.table({"weight": weights, "score": values}), ["score"])["score"]
    return bootstrap.interval(np.average(values, weights=weights), resampled)


@pytest.mark.parametrize("clips", [5, 30, 400, 100_000])
def test_the_interval_of_normal_scores_is_students(clips):
    values = 0.5 + 0.1 * stats.norm.ppf((np.arange(clips) + 0.5) / clips)
    expected = stats.t.interval(0.95, clips - 1, values.mean(), stats.sem(values))
    assert interval(values) == pytest.approx(expected, abs=0.06 * (expected[1] - expected[0]))


@pytest.mark.parametrize("clips", [3, 6, 30])
def test_intervals_cover_the_true_mean_about_19_times_in_20(clips):
    bootstrap = Bootstrap(clips)
    samples = np.random.default_rng(1).beta(3, 2, (1000, clips))
    intervals = np.array([interval(values, bootstrap=bootstrap) for values in samples])
    assert 0.91 < np.mean((intervals[:, 0] < 0.6) & (intervals[:, 1] > 0.6)) < 0.98


def test_weights_decide_which_clips_matter():
    values, weights = np.repeat([0.8, 0.1], 1000), np.repeat([1000.0, 1.0], 1000)
    assert interval(values, weights) == pytest.approx((0.7993, 0.7993), abs=0.001)


def test_intervals_repeat_and_need_two_clips():
    values = np.random.default_rng(2).random(40)
    assert interval(values) == interval(values)
    assert interval(values[:1]) is None
