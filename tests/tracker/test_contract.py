"""What every built-in tracker promises, whatever it is shown."""

import itertools
import tracemalloc
from functools import cache

import cv2
import numpy as np
import pytest

import trackfleet
from tests.tracker.checkpoints import contract_settings
from trackfleet.io import synthetic
from trackfleet.metrics.geometry import center_error
from trackfleet.tracker.base import Box, Start, Status
from trackfleet.tracker.registry import BUILT_IN, follower_type

WIDTH, HEIGHT = SIZE = 320, 240
BLACK = np.zeros((HEIGHT, WIDTH, 3), np.uint8)

AWKWARD_BOXES = {
    "fractional": (100.5, 80.5, 40.2, 40.2),
    "wide and thin": (5, 5, 300, 2),
    "tall and thin": (150, 2, 1, 230),
    "one pixel": (100, 80, 1, 1),
    "under a pixel": (100, 80, 0.01, 0.01),
    "three pixels": (100, 80, 3, 3),
    "whole frame": (0, 0, WIDTH, HEIGHT),
    "over the frame": (-300, -200, 3 * WIDTH, 3 * HEIGHT),
    "half outside": (-20, -20, 60, 60),
}


@pytest.fixture(scope="module", params=BUILT_IN)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def settings(name, tmp_path_factory):
    return contract_settings(tmp_path_factory.mktemp("weights")) if name == "ccft" else {}


@pytest.fixture
def track(name, settings):
    """Follow a box through frames. Every answer is checked for sanity on the way."""

    def run(frames, box):
        frames = iter(frames)
        tracker = trackfleet.create_tracker(name, **settings)
        tracker.init(next(frames), box)
        estimates = [tracker.update(frame) for frame in frames]
        for found, confidence, status in estimates:
            assert np.isfinite(found).all() and found.w > 0 and found.h > 0
            assert 0 <= confidence <= 1
            assert isinstance(status, Status)
            assert status != Status.LOST or confidence == 0
        return estimates

    return run


@cache
def flight():
    scene = synthetic.motion(24, SIZE)
    return list(scene), scene.boxes


def boxes_of(estimates):
    return np.array([estimate.box for estimate in estimates])


def gray(frame):
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


@pytest.mark.parametrize("shrink", [0, 1, 2.5])
def test_a_still_video_gives_no_drift(track, shrink):
    frames, truth = flight()
    box = np.round(truth[0]) - (0, 0, shrink, shrink)
    estimates = track([frames[0]] * 40, box)
    assert np.abs(boxes_of(estimates) - box).max() < 0.5
    assert {estimate.status for estimate in estimates} == {Status.TRACKED}


@pytest.mark.parametrize("gray_frames", [(), range(24), [10]], ids=["colour", "gray", "gray amid colour"])
def test_a_moving_target_is_followed(track, gray_frames):
    frames, truth = flight()
    frames = [gray(frame) if index in gray_frames else frame for index, frame in enumerate(frames)]
    errors = center_error(boxes_of(track(frames, truth[0])), truth[1:])
    assert errors.mean() < 4 and errors[-1] < 5


@pytest.mark.parametrize("box", AWKWARD_BOXES.values(), ids=AWKWARD_BOXES)
def test_an_awkward_box_stays_put_on_a_still_video_and_keeps_its_size_on_a_moving_one(track, box):
    frames, _ = flight()
    boxes = boxes_of(track([frames[0]] * 3 + frames[:6], box))
    assert np.abs(boxes[:3] - box).max() < 1 + 0.01 * max(box[2:])
    assert (np.abs(np.log(boxes[:, 2:] / box[2:])) < np.log(2)).all()


def test_a_box_with_only_a_corner_in_view_stays_by_that_corner(track):
    box = (WIDTH - 5, HEIGHT - 5, 60, 60)
    assert np.abs(boxes_of(track(flight()[0][:1] * 6, box)) - box).max() < 60


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_video_moves_nothing(track, level):
    box = (5, 5, 300, 10)
    assert np.abs(boxes_of(track([BLACK + level] * 5, box)) - box).max() < 2


def test_a_frame_of_a_few_pixels_is_enough(track):
    assert len(track([frame[:3, :2] for frame in flight()[0][:4]], (0, 0, 2, 2))) == 3


class Watched:
    """A frame that counts the pixels asked of it."""

    def __init__(self, pixels):
        self.pixels, self.shape, self.asked = pixels, pixels.shape, 0

    def __getitem__(self, region):
        self.asked += self.pixels[region].size // 3
        return self.pixels[region]


def test_black_frames_lose_the_target_and_grow_nothing(name, settings):
    frames, truth = flight()
    kind = follower_type(name)
    follower = kind(kind.settings_type(**settings), Start(frames[0], Box(*truth[0].tolist())))
    for frame in frames[1:5]:
        follower.update(frame)
    black = Watched(BLACK)

    def hundred_frames():
        black.asked = 0
        estimates = [follower.update(black) for _ in range(100)]
        assert (boxes_of(estimates)[:, 2:] < 1.5 * truth[0, 2:]).all()
        return {estimate.status for estimate in estimates}, black.asked

    early_statuses, early_work = hundred_frames()
    tracemalloc.start()
    try:
        _, late_work = hundred_frames()
        kept_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert Status.LOST in early_statuses
    assert late_work < 2 * early_work  # A window at the edge of the frame asks for less.
    assert kept_bytes < 500_000


def test_a_target_that_leaves_is_doubted_and_its_box_stays_by_the_frame(track):
    scene = synthetic.leaving(100, SIZE)
    frames = 55
    estimates = track(itertools.islice(scene, frames), scene.boxes[0])
    boxes, visible = boxes_of(estimates), scene.visible[1:frames]
    confidence = np.array([estimate.confidence for estimate in estimates])
    assert confidence[visible == 0].min() < confidence[visible > 0.99].mean()
    assert (boxes[:, 2:] < 2 * scene.boxes[0, 2:]).all()
    assert (boxes[:, :2] + boxes[:, 2:] > -boxes[:, 2:]).all() and (boxes[:, :2] < SIZE + boxes[:, 2:]).all()


def test_results_depend_on_neither_memory_layout_nor_what_ran_before(track):
    frames, truth = flight()
    frames = frames[:8]
    first = track(frames, truth[0])
    track(frames[::-1], (30, 40, 90, 50))
    assert track([np.pad(frame, ((0, 0), (1, 2), (0, 0)))[:, 1:-2] for frame in frames], truth[0]) == first
    assert track([frame[..., ::-1].copy()[..., ::-1] for frame in frames], truth[0]) == first


def test_every_setting_is_described(name):
    assert all(field.description for field in follower_type(name).settings_type.model_fields.values())
