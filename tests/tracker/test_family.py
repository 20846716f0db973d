"""How the paper's six trackers behave on known motion, zoom and occlusion."""

import numpy as np
import pytest

import trackfleet
from trackfleet.io import synthetic
from trackfleet.metrics.geometry import center_error, overlap
from trackfleet.tracker.base import Box, Start, Status
from trackfleet.tracker.fs_emkcf import FsEmkcf, FsEmkcfSettings
from trackfleet.tracker.parts.gate import LOST_AFTER, Gate
from trackfleet.tracker.parts.response import Peak

SIZE = 320, 240
SCALING = [("fs-kcf", {}), ("fs-kcf", {"hog_dimensions": 18}), ("fs-mkcf", {}), ("fs-emkcf", {})]


def follow(name, frames, box, **settings):
    first, *later = frames
    tracker = trackfleet.create_tracker(name, **settings)
    tracker.init(first, box)
    boxes, _, statuses = zip(*map(tracker.update, later), strict=True)
    return np.array(boxes), np.array(statuses)


@pytest.mark.parametrize(("name", "settings"), SCALING)
def test_a_steady_movement_is_measured_to_under_a_pixel(name, settings):
    scene = synthetic.Scene([(60 + 2.3 * step, 150 - 1.1 * step, 44, 56) for step in range(40)], SIZE)
    boxes, _ = follow(name, scene, scene.boxes[0], **settings)
    assert center_error(boxes, scene.boxes[1:]).mean() < 1


@pytest.mark.parametrize(("name", "settings"), SCALING)
@pytest.mark.parametrize("growth", [2, 0.5])
def test_a_zoom_is_followed_both_ways(name, settings, growth):
    scene = synthetic.zoom(60, SIZE, growth=growth)
    boxes, _ = follow(name, scene, scene.boxes[0], **settings)
    # The still scenery in FS-KCF's wide window holds it back by some pixels, at which a shrinking target seems larger.
    tolerance, least_overlap = (0.3, 0.55) if name == "fs-kcf" and growth < 1 else (0.08, 0.75)
    assert boxes[-1, 2:] == pytest.approx(scene.boxes[-1, 2:], rel=tolerance)
    assert overlap(boxes, scene.boxes[1:]).min() > least_overlap


@pytest.mark.parametrize(
    ("name", "settings"), [("kcf", {}), ("cn2", {}), ("struck", {}), ("fs-emkcf", {"scale_step": 1})]
)
def test_a_fixed_size_stays_fixed(name, settings):
    scene = synthetic.zoom(10, SIZE, growth=1.3)
    boxes, _ = follow(name, scene, scene.boxes[0], **settings)
    assert (boxes[:, 2:] == scene.boxes[0, 2:]).all()


def test_fs_emkcf_learns_nothing_while_the_target_is_hidden():
    shown = synthetic.Scene([(140, 90, 44, 56)], SIZE)
    hidden = synthetic.Scene([(-100, 90, 44, 56)], SIZE, seed=1)
    boxes, statuses = follow("fs-emkcf", [shown[0]] * 5 + [hidden[0]] * 60, shown.boxes[0])
    assert statuses.tolist() == ["tracked"] * 4 + ["uncertain"] * (LOST_AFTER - 1) + ["lost"] * (61 - LOST_AFTER)
    assert (boxes[4:, 2:] == boxes[3, 2:]).all()
    _, ungated = follow("fs-emkcf", [shown[0]] * 5 + [hidden[0]] * 60, shown.boxes[0], psr_threshold=0)
    assert Status.LOST not in ungated.tolist()


def test_the_side_search_catches_a_jump_out_of_the_window():
    scene = synthetic.Scene([(100, 90, 44, 56)], SIZE)
    frames, landing = [scene[0]] * 5 + [np.roll(scene[0], 55, 1)], scene.boxes + np.array([55, 0, 0, 0])
    caught, missed = (follow("fs-emkcf", frames, scene.boxes[0], side_reach=reach)[0][-1:] for reach in (0.3, 0))
    assert overlap(missed, landing) < 0.5 < 0.8 < overlap(caught, landing)


def test_a_large_target_costs_one_slice_of_no_more_pixels_than_a_small_one():
    class Recorded:
        def __init__(self, pixels):
            self.pixels, self.shape, self.sizes = pixels, pixels.shape, []

        def __getitem__(self, region):
            self.sizes.append(self.pixels[region].size)
            return self.pixels[region]

    picture = synthetic.motion(1, (480, 270))[0].repeat(8, 0).repeat(8, 1)
    small, large = Recorded(picture), Recorded(picture)
    for frame, side in ((small, 100.0), (large, 1000.0)):
        FsEmkcf(FsEmkcfSettings(), Start(picture, Box(1400.0, 600.0, side, side))).update(frame)
    assert len(small.sizes) == len(large.sizes) == 1
    assert large.sizes[0] < 2 * small.sizes[0]


def test_the_gate_wants_a_sharp_peak_of_about_the_usual_height():
    gate, box = Gate(8, 0.3), Box(0, 0, 1, 1)
    assert gate.judge(box, Peak(0, 0, height=1, psr=8)) == (box, 0.5, Status.TRACKED)
    assert not gate.passes(Peak(0, 0, height=1, psr=7.9))
    assert not gate.passes(Peak(0, 0, height=0.2, psr=12))
    assert gate.passes(Peak(0, 0, height=0.2, psr=16))
    weak = [gate.judge(box, Peak(0, 0, height=1, psr=4)) for _ in range(LOST_AFTER)]
    assert weak[-2:] == [(box, 0.2, Status.UNCERTAIN), (box, 0, Status.LOST)]
    assert gate.judge(box, Peak(0, 0, height=1, psr=24)) == (box, 0.9, Status.TRACKED)
