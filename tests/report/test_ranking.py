import json

import numpy as np
import pytest

from tests.report.runs import make_run
from trackfleet.metrics.rules import RULES
from trackfleet.report.ranking import rankings

PERFECT = 20 / 21


def ranks(ranking):
    return {row["tracker"]: row["rank"] for row in ranking["trackers"]}


def test_failing_a_hard_clip_does_not_raise_a_rank(tmp_path):
    steady = {"a": 0.9, "b": 0.9, "hard": 0.1}
    run = make_run(tmp_path, {"quitter": {"a": 0.8, "b": 0.8, "hard": "crashed"}, "steady": steady})
    own_means = {label: scores["success_auc"] for label, scores in run.summary["trackers"].items()}
    assert own_means["quitter"] > own_means["steady"]

    (ranking,) = rankings([run])
    assert ranks(ranking) == {"steady": 1, "quitter": 2}
    assert (ranking["clips"], ranking["common_clips"]) == (3, 2)
    assert [row["success_auc"] for row in ranking["trackers"]] == pytest.approx([0.9 * PERFECT, 0.8 * PERFECT])
    assert [(row["clips"], row["failed"]) for row in ranking["trackers"]] == [(3, 0), (2, 1)]


def test_equal_scores_share_a_rank_unless_one_tracker_failed(tmp_path):
    done = {"a": 0.5, "b": 0.7, "c": 0.2}
    (ranking,) = rankings([make_run(tmp_path, {"failing": done | {"c": "crashed"}, "one": done, "two": done})])
    assert ranks(ranking) == {"one": 1, "two": 1, "failing": 3}


def test_a_tracker_with_nothing_in_common_does_not_empty_the_ranking(tmp_path):
    trackers = {
        "none": dict.fromkeys("abc", "crashed"),
        "other": {"a": "crashed", "b": "crashed", "c": 1.0},
        "most": {"a": 0.5, "b": 0.5, "c": "crashed"},
    }
    (ranking,) = rankings([make_run(tmp_path, trackers)])
    assert ranks(ranking) == {"most": 1, "none": None, "other": None}
    assert ranking["common_clips"] == 2


def test_pairing_shows_a_small_steady_lead_that_the_separate_intervals_hide(tmp_path):
    shares = dict(zip("abcdefghijkl", np.arange(3, 15) / 20, strict=True))
    trackers = {"ahead": {clip: share + 0.05 for clip, share in shares.items()}, "behind": shares}
    ahead, behind = rankings([make_run(tmp_path, trackers)])[0]["trackers"]
    assert ahead["intervals"]["success_auc"][0] < behind["success_auc"]
    assert behind["difference_interval"] == pytest.approx([-0.05 * PERFECT] * 2)


@pytest.mark.parametrize(("rules", "protocol"), [*((name, "ope") for name in RULES), ("otb", "tre"), ("otb", "sre")])
def test_scores_are_those_of_the_summary(tmp_path, rules, protocol):
    outcomes = {"a": 0.3, "b": 0.9, "c": 0.6}
    run = make_run(tmp_path, {"kcf": outcomes}, rules=rules, protocol=protocol, lengths={"b": 200})
    (ranking,) = json.loads(json.dumps(rankings([run]), allow_nan=False))
    (row,) = ranking["trackers"]
    for score in ranking["scores"]:
        low, high = row["intervals"][score]
        assert row[score] == run.summary["trackers"]["kcf"][score]
        assert 0 <= low <= row[score] + 1e-12 and row[score] - 1e-12 <= high <= 1
    assert row["fps"] == pytest.approx(run.summary["trackers"]["kcf"]["fps"])


def test_clips_without_truth_stay_out_of_the_scores(tmp_path):
    mixed = make_run(tmp_path / "mixed", {"kcf": {"a": 1.0, "b": 0.5}}, no_truth=["b"])
    (row,) = rankings([mixed])[0]["trackers"]
    assert (row["success_auc"], row["tracked_share"], row["clips"]) == (pytest.approx(PERFECT), 0.75, 2)
    (row,) = rankings([make_run(tmp_path / "blind", {"kcf": {"a": 0.5}}, no_truth=["a"])])[0]["trackers"]
    assert (row["rank"], row["success_auc"], row["tracked_share"]) == (None, None, 0.5)


def test_runs_merge_on_the_clips_they_share(tmp_path):
    whole = make_run(tmp_path / "whole", {"kcf": {"a": 0.5, "b": 0.5, "c": 1.0}})
    part = make_run(tmp_path / "part", {"cn2": {"b": 0.6, "a": 0.6}})
    (ranking,) = rankings([whole, part, whole])
    assert (ranks(ranking), ranking["common_clips"]) == ({"cn2": 1, "kcf": 2}, 2)


def test_one_label_with_other_settings_stays_apart_and_a_repeat_is_listed_once(tmp_path):
    runs = [
        make_run(tmp_path / folder / "out", {"kcf": {"a": share, "b": share}}, settings={"padding": padding})
        for folder, share, padding in (("small", 0.5, 1), ("large", 0.8, 2), ("again", 0.8, 2))
    ]
    assert ranks(rankings(runs)[0]) == {"kcf (large/out)": 1, "kcf (small/out)": 2}


@pytest.mark.parametrize(
    ("clips", "change"),
    [
        ("ab", {"dataset": "cars"}),
        ("ab", {"rules": "otb"}),
        ("ab", {"protocol": "sre"}),
        ("ab", {"left": 30.0}),
        ("ab", {"lengths": {"b": 40}}),
        ("cd", {}),
    ],
)
def test_other_datasets_rules_protocols_or_truth_never_mix(tmp_path, clips, change):
    first = make_run(tmp_path / "first", {"kcf": dict.fromkeys("ab", 0.5)})
    second = make_run(tmp_path / "second", {"cn2": dict.fromkeys(clips, 0.8)}, **change)
    assert [ranks(ranking) for ranking in rankings([first, second])] == [{"kcf": 1}, {"cn2": 1}]
