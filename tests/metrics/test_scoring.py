import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.metrics import reference
from tests.metrics.cases import BOX, NAN_BOX, good_boxes, runs, score
from trackfleet.errors import UsageError
from trackfleet.metrics import geometry
from trackfleet.metrics.rules import RULES, SCORE_TITLES, rules_named
from trackfleet.metrics.scoring import SCORE_FIELDS, score_run

ANSWERS = [BOX, BOX, [20, 10, 20, 20], [50, 50, 20, 20]]
LAST_ABSENT = [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("rules", "last_row", "auc", "precision"),
    [
        ("otb", [0, 0, 0, 0], 47 / 84, 1.0),
        ("tc128", [0, 0, 0, 0], 47 / 84, 1.0),
        ("nfs", [0, 0, 0, 0], 47 / 84, 1.0),
        ("uav123", NAN_BOX, 47 / 84, 1.0),
        ("lasot", [0, 0, 0, 0], 47 / 84, 0.75),
        ("got10k-ope", [0, 0, 0, 0], 47 / 84, 0.75),
        ("got10k-ope", NAN_BOX, 47 / 63, 1.0),
        ("default", [0, 0, 0, 0], 47 / 63, 1.0),
        ("long-term", [0, 0, 0, 0], 47 / 63, 1.0),
        # Success is 4/4 at 0, 3/4 up to 0.3 and 2/4 beyond. Precision is 2/4 below 10 pixels and 3/4 from there.
        ("trackingnet", [0, 0, 0, 0], (1 / 2 + 6 * 0.75 + 13.5 * 0.5) / 20, (3.5 * 0.5 + 16.5 * 0.75) / 20),
    ],
)
def test_worked_case(rules, last_row, auc, precision):
    scores = score(rules, ANSWERS, [BOX] * 3 + [last_row], LAST_ABSENT)
    assert (scores["success_auc"], scores["precision"]) == approx((auc, precision))


def test_worked_case_under_got10k_rules():
    scores = score("got10k", ANSWERS, [BOX] * 3 + [[0, 0, 0, 0]], LAST_ABSENT, size=(100, 100))
    assert (scores["average_overlap"], scores["success_rate"], scores["scored_frames"]) == approx((2 / 3, 0.5, 2))


def test_nan_truth_rows_score_differently_under_each_toolkits_rules():
    truth = [BOX] * 7 + [NAN_BOX] * 3
    answers = [BOX] * 5 + [[90, 90, 20, 20]] * 5
    official, got10k = (score(rules, answers, truth) for rules in ("uav123", "got10k-ope"))
    assert (official["success_rate"], official["precision"]) == approx((5 / 10, 8 / 10))
    assert (got10k["success_rate"], got10k["precision"]) == approx((5 / 7, 5 / 7))


@pytest.mark.parametrize(("rules", "share", "frames"), [("lasot", 0.6, 10), ("default", 1, 6), ("otb", 1, 10)])
def test_absent_frames_that_still_carry_a_box(rules, share, frames):
    scores = score(rules, [BOX] * 10, [BOX] * 10, [0] * 6 + [1] * 4)
    assert scores["scored_frames"] == frames
    assert [scores[name] for name in ("success_rate", "precision", "normalized_precision")] == approx([share] * 3)


@pytest.mark.parametrize(("rules", "auc"), [("otb", 20 / 21), ("default", 20 / 21), ("trackingnet", 1)])
def test_perfect_tracker(rules, auc):
    truth = np.random.default_rng(0).uniform(1, 300, (500, 4))
    scores = score(rules, truth, truth)
    assert (scores["success_auc"], scores["precision"], scores["average_overlap"]) == approx((auc, 1, 1))


def test_box_at_the_frames_edge_is_valid_truth_except_under_otb_rules():
    truth = [BOX, [0, 10, 20, 20]]
    assert score("default", truth, truth)["success_rate"] == 1
    assert score("otb", truth, truth)["success_rate"] == 0.5


@pytest.mark.parametrize("rules", RULES)
def test_frames_after_an_early_stop_are_misses_and_not_repeats(rules):
    scores = score(rules, [BOX] * 3, [BOX] * 9)
    share = 2 / 8 if rules == "got10k" else 3 / 9
    assert [scores[name] for name in ("success_rate", "precision", "average_overlap")] == approx([share] * 3)
    assert scores["success_curve"][0] == approx(share)


def test_got10k_slides_a_box_into_the_frame_and_long_term_rules_crop_it():
    answers, truth = [BOX, [-10, 0, 20, 20]], [BOX, [0, 0, 20, 20]]
    assert score("got10k", answers, truth, size=(100, 100))["average_overlap"] == 1
    assert score("got10k", answers, truth)["average_overlap"] == approx(1 / 3)
    assert score("long-term", answers, truth, size=(100, 100))["average_overlap"] == approx((1 + 1 / 2) / 2)


def test_sre_scale_is_undone():
    answers, truth = [[8, 8, 24, 24]] * 3, [BOX] * 3
    assert score("otb", answers, truth, run="sre-scale-1.2")["average_overlap"] == 1
    assert score("otb", answers, truth, run="sre-left")["average_overlap"] == approx((1 + 2 * 400 / 576) / 3)
    assert score("otb", [[9.6, 10.4, 20.2, 20]] * 3, truth, run="sre-left")["average_overlap"] == 1


def test_nothing_to_score():
    assert score("otb", [BOX], None) == dict.fromkeys(SCORE_FIELDS.names)
    assert score("got10k", [BOX], [BOX]) == dict.fromkeys(SCORE_FIELDS.names) | {"scored_frames": 0}


@pytest.mark.parametrize("rules", ["default", "otb", "lasot"])
@given(run=runs())
def test_one_pass_rules_equal_the_obvious_scorer(rules, run):
    boxes, _, truth, absent = run
    expected = reference.one_pass(rules, boxes, truth, absent)
    scores = score(rules, boxes, truth, absent)
    assert {name: scores[name] for name in expected} == approx(expected)


@given(run=runs(good_boxes, stops_early=False))
def test_trackingnet_rules_equal_the_obvious_scorer(run):
    boxes, _, truth, absent = run
    expected = reference.trackingnet(boxes, truth)
    scores = score("trackingnet", boxes, truth, absent)
    assert {name: scores[name] for name in expected} == approx(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@given(run=runs(st.lists(st.floats(), min_size=4, max_size=4)), name=st.sampled_from(["ope", "sre-scale-0.8"]))
def test_any_numbers_give_monotone_curves_and_change_no_argument(rules, run, name):
    arrays = [np.array(values) for values in run]
    for array in arrays:
        array.flags.writeable = False
    scores = score_run(rules, name, *arrays, (64, 48))
    if scores["scored_frames"]:
        assert all(0 <= scores[name] <= 1 for name in SCORE_TITLES if name in scores)
        assert (np.diff(scores["success_curve"]) <= 0).all() and (np.diff(scores["precision_curve"]) >= 0).all()


@given(a=good_boxes, b=good_boxes)
def test_overlap_is_the_share_of_covered_quarter_pixels(a, b):
    masks = np.zeros((2, 320, 320), bool)
    for mask, box in zip(masks, (a, b), strict=True):
        x, y, w, h = (round(4 * value) for value in box)
        mask[y + 20 : y + 20 + h, x + 20 : x + 20 + w] = True
    assert geometry.overlap(np.array([a]), np.array([b])) == approx([masks.all(0).sum() / masks.any(0).sum()])


def test_rules_are_found_by_name():
    assert rules_named("LaSOT") is RULES["lasot"]
    with pytest.raises(UsageError, match=r"unknown rules 'mot'.*trackingnet"):
        rules_named("mot")
