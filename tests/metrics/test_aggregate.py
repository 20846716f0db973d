from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.metrics import reference
from tests.metrics.cases import BOX, NAN_BOX, runs, score, table
from trackfleet.errors import UsageError
from trackfleet.metrics.aggregate import aggregate, clip_scores, columns_needed, combine, long_term_curve, mean_curves
from trackfleet.metrics.long_term import MAX_LEVELS
from trackfleet.metrics.rules import RULES

FAR = [200, 200, 20, 20]
LONG_TERM = ("long_term_f", "long_term_precision", "long_term_recall")


def hits_and_misses(rules, hits, misses):
    return score(rules, [BOX] * hits + [FAR] * misses, [BOX] * (hits + misses))


def metrics_of(rules, clips):
    """Each clip is a list of runs."""
    rows = [
        (f"c{number}", f"r{index}", score(rules, boxes, truth, absent, confidence=confidence))
        for number, clip in enumerate(clips)
        for index, (boxes, confidence, truth, absent) in enumerate(clip)
    ]
    names, run_names, scores = zip(*rows, strict=True)
    return table(rules, scores, clip=names, run=run_names)


def test_clips_weigh_the_same_except_under_got10k_rules():
    for rules, expected in (("otb", (1 + 1 / 10) / 2), ("got10k", 1 / 10)):
        metrics = table(rules, [hits_and_misses(rules, 2, 0), hits_and_misses(rules, 1, 9)])
        assert aggregate(metrics, RULES[rules])["success_rate"] == approx(expected)


def test_the_runs_of_a_clip_are_pooled_by_frames():
    scores = [hits_and_misses("otb", 1, 9), hits_and_misses("otb", 4, 0), hits_and_misses("otb", 2, 0)]
    metrics = table("otb", scores, clip=["a", "b", "a"], run=["tre-01", "tre-01", "tre-02"])
    clips = clip_scores(metrics, RULES["otb"]).select(["clip", "scored_frames", "weight", "precision"])
    assert clips.to_pydict() == {"clip": ["a", "b"], "scored_frames": [12, 4], "weight": [1, 1], "precision": [0.25, 1]}
    assert aggregate(metrics, RULES["otb"])["precision"] == approx(0.625)


@pytest.mark.parametrize("rules", RULES)
def test_rows_without_truth_are_ignored(rules):
    unscored, scored = score(rules, [BOX], None), hits_and_misses(rules, 3, 2)
    both, alone = table(rules, [unscored, scored]), table(rules, [scored])
    assert aggregate(both, RULES[rules]) == aggregate(alone, RULES[rules])
    assert (mean_curves(both, RULES[rules])["success_curve"].values == scored["success_curve"]).all()
    for nothing in (both[:1], both[:0]):
        assert aggregate(nothing, RULES[rules]) == dict.fromkeys(aggregate(alone, RULES[rules]))
        assert mean_curves(nothing, RULES[rules]) == {}
        assert long_term_curve(nothing, RULES[rules]) is None


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [("protocol", ["ope", "tre"], "ope, tre"), ("tracker", ["a", "b"], "a, b"), ("rules", ["otb", "lasot"], "lasot")],
)
def test_scores_never_mix(column, values, message):
    metrics = table("otb", [hits_and_misses("otb", 1, 1)] * 2)
    metrics = metrics.drop_columns(column).append_column(column, pa.array(values))
    with pytest.raises(UsageError, match=message):
        aggregate(metrics, RULES["otb"])


@pytest.mark.parametrize("name", ["default", "got10k", "trackingnet", "long-term"])
@given(clips=st.lists(st.lists(runs(), min_size=1, max_size=2), min_size=1, max_size=3))
def test_order_does_not_matter_and_the_curves_agree_with_the_scores(name, clips):
    rules, metrics = RULES[name], metrics_of(name, clips)
    whole = aggregate(metrics, rules)
    assert aggregate(metrics.take(np.arange(len(metrics))[::-1]).select(columns_needed(rules)), rules) == whole
    if curves := mean_curves(metrics, rules):
        assert rules.success.summarize(curves["success_curve"].values) == approx(whole["success_auc"], abs=1e-6)
        assert rules.precision.summarize(curves["precision_curve"].values) == approx(whole["precision"], abs=1e-6)


@pytest.mark.parametrize("rules", ["otb", "got10k"])
def test_a_bootstrap_sample_scores_like_a_table_of_its_clips(rules):
    scores = [hits_and_misses(rules, 2, 1), hits_and_misses(rules, 5, 20), hits_and_misses(rules, 9, 0)]
    counts = np.array([[2, 1, 0], [0, 1, 2]])
    samples = [table(rules, [scores[i] for i in np.repeat(range(3), row)]) for row in counts]
    combined = combine(clip_scores(table(rules, scores), RULES[rules]), "success_rate", counts)
    assert combined == approx([aggregate(sample, RULES[rules])["success_rate"] for sample in samples])


@pytest.mark.parametrize("answer_when_absent", [NAN_BOX, BOX])
def test_long_term_recall_of_a_perfect_tracker_does_not_exceed_one(answer_when_absent):
    absent = [0, 0, 0, 1, 1, 1, 1, 0, 0, 0]
    truth, boxes = ([other if hidden else BOX for hidden in absent] for other in (NAN_BOX, answer_when_absent))
    metrics = metrics_of("long-term", [[(boxes, [1 - hidden for hidden in absent], truth, absent)]])
    scores = aggregate(metrics, RULES["long-term"])
    assert [scores[name] for name in LONG_TERM] == approx([10 / 11, 1, 5 / 6])  # The given frame earns nothing.


def test_long_term_scores_without_a_confidence_select_every_frame():
    metrics = metrics_of("long-term", [[([BOX] * 5, [np.nan] * 5, [BOX] * 5, [0, 0, 0, 0, 1])]])
    scores = aggregate(metrics, RULES["long-term"])
    assert (scores["long_term_precision"], scores["long_term_recall"]) == approx((3 / 5, 3 / 4))


@given(clips=st.lists(st.lists(runs(), min_size=1, max_size=3), min_size=1, max_size=6))
def test_long_term_f_equals_the_obvious_scorer(clips):
    metrics = metrics_of("long-term", clips)
    expected = reference.long_term(clips)[0]
    with mock.patch("trackfleet.metrics.aggregate._LEVEL_BATCH_CLIPS", 2):
        assert aggregate(metrics, RULES["long-term"])["long_term_f"] == approx(expected, abs=1e-9)
    _, precision, recall = long_term_curve(metrics, RULES["long-term"])
    assert (precision[0], recall[0]) == (1, 0) and (np.diff(recall) >= 0).all()


@pytest.mark.parametrize(("frames", "tolerance"), [(MAX_LEVELS, 1e-9), (3000, 1e-3)])
def test_long_term_levels_are_exact_for_short_runs_and_close_for_long_ones(frames, tolerance):
    random, clips = np.random.default_rng(1), []
    for skill in (0.3, 1, 3):
        confidence = random.beta(skill, 1, frames) * (random.random(frames) > 0.1)
        boxes = BOX + random.normal(0, 12, (frames, 1)) * (1 - confidence[:, None]) * [1, 1, 0, 0]
        absent = (confidence < 0.2) & (random.random(frames) < 0.5) & (np.arange(frames) > 0)
        clips.append([(boxes.tolist(), confidence.tolist(), [BOX] * frames, absent.tolist())])
    metrics = metrics_of("long-term", clips)
    assert max(map(len, metrics["level_frames"])) <= MAX_LEVELS
    scores = aggregate(metrics, RULES["long-term"])
    assert scores["long_term_f"] == approx(reference.long_term(clips)[0], abs=tolerance)
