import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackfleet.errors import InputError, UsageError
from trackfleet.metrics.protocols import runs

BOX, SIZE = (30, 40, 25, 30), (160, 120)


def moving(frames):
    return np.array(BOX, float) + np.arange(frames)[:, None] * [0.25, 0, 0, 0]


def test_one_pass_starts_from_the_given_box():
    assert runs("ope", (-1.5, 2, 3, 4), None, None, SIZE, ()) == [("ope", 0, (-1.5, 2, 3, 4))]


def test_tre_spreads_twenty_runs_that_start_from_the_truth():
    truth = moving(114)  # 95 frames leave 20 to go.
    found = runs("tre", BOX, truth, None, SIZE, ())
    assert [run.offset for run in found] == [*range(0, 95, 5), 94]
    assert [run.name for run in found[::19]] == ["tre-01", "tre-20"]
    assert all(run.box == tuple(truth[run.offset]) for run in found)


def test_tre_avoids_omitted_absent_and_invalid_frames():
    truth, absent = moving(60), np.zeros(60, bool)
    truth[10:15], truth[15, 0], absent[20:30] = np.nan, 0, True
    found = runs("tre", BOX, truth, absent, SIZE, [(-5, 4), (40, 500), (-9, -7)])
    assert [run.offset for run in found] == [*range(5, 10), *range(16, 20), *range(30, 40), 39]


@pytest.mark.parametrize(("truth", "message"), [(None, "needs ground truth"), (moving(19), "19 frames")])
def test_tre_needs_enough_truth(truth, message):
    with pytest.raises(InputError, match=message):
        runs("tre", BOX, truth, None, SIZE, ())


def test_sre_disturbs_the_box_as_otb_does():
    assert {run.name: run.box for run in runs("sre", BOX, None, None, SIZE, ())} == {
        "sre-left": (27, 40, 25, 30),
        "sre-right": (33, 40, 25, 30),
        "sre-up": (30, 37, 25, 30),
        "sre-down": (30, 43, 25, 30),
        "sre-top-left": (28, 37, 27, 33),
        "sre-top-right": (30, 37, 28, 33),
        "sre-bottom-left": (28, 40, 27, 33),
        "sre-bottom-right": (30, 40, 28, 33),
        "sre-scale-0.8": (33, 43, 20, 24),
        "sre-scale-0.9": (31, 42, 23, 27),
        "sre-scale-1.1": (29, 39, 28, 33),
        "sre-scale-1.2": (28, 37, 30, 36),
    }


def test_sre_moves_a_box_in_at_the_near_edges_and_shortens_it_at_the_far_ones():
    boxes = {run.name: run.box for run in runs("sre", (2, 91, 40, 30), None, None, SIZE, ())}
    assert (boxes["sre-left"], boxes["sre-down"]) == ((1, 91, 40, 30), (2, 94, 40, 27))


@given(box=st.tuples(st.floats(-50, 159), st.floats(-50, 119), st.floats(0.1, 500), st.floats(0.1, 500)))
def test_every_sre_run_can_start(box):
    for _, _, (x, y, w, h) in runs("sre", box, None, None, SIZE, ()):
        assert 0 < x < SIZE[0] and 0 < y < SIZE[1] and min(w, h) >= 1


def test_unknown_protocol():
    with pytest.raises(UsageError, match="ope, tre, sre"):
        runs("reset", BOX, None, None, SIZE, ())
