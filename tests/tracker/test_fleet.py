import cv2
import numpy as np
import pytest

from trackfleet.io import synthetic
from trackfleet.metrics.geometry import overlap
from trackfleet.tracker.base import Box, Start, Status
from trackfleet.tracker.fleet import Fleet, FleetSettings
from trackfleet.tracker.parts.cell_features import box_means
from trackfleet.tracker.parts.color_likelihood import color_bins, color_histograms, likelihood
from trackfleet.tracker.parts.fourier import Fourier, hann
from trackfleet.tracker.parts.motion import OwnMotion

SIZE = 320, 240


def follow(frames, box, **settings):
    """Boxes, confidences and statuses from the second frame on."""
    first, *rest = frames
    fleet = Fleet(FleetSettings(**settings), Start(first, Box(*map(float, box))))
    return [np.array(column) for column in zip(*map(fleet.update, rest), strict=True)]


def texture(height, width, seed):
    coarse = np.random.default_rng(seed).integers(20, 256, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("make", [synthetic.motion, synthetic.zoom])
def test_a_plain_target_is_followed_closely_and_always_called_tracked(make):
    scene = make(80, SIZE)
    boxes, _, statuses = follow(scene, scene.boxes[0])
    assert overlap(boxes, scene.boxes[1:]).min() > 0.8
    assert set(statuses) == {Status.TRACKED}


@pytest.mark.parametrize("growth", [1.5, 1 / 1.5])
def test_the_box_follows_a_change_of_aspect(growth):
    widths = 60 * growth ** np.linspace(0, 1, 60)
    scene = synthetic.Scene([(160 - width / 2, 80, width, 80) for width in widths], SIZE)
    boxes, _, _ = follow(scene, scene.boxes[0])
    followed = np.log(boxes[-1, 2] / boxes[-1, 3] / (60 / 80)) / np.log(growth)
    assert 0.5 < followed < 1.1
    assert overlap(boxes, scene.boxes[1:]).min() > 0.8


@pytest.mark.parametrize("direction", [1, -1])
def test_the_box_encloses_a_target_that_turns(direction):
    card = np.zeros((240, 320, 3), np.uint8)
    card[96:144, 112:208] = texture(48, 96, 1)
    background = texture(240, 320, 2) // 4
    turned = [
        cv2.warpAffine(card, cv2.getRotationMatrix2D((159.5, 119.5), direction * angle, 1), (320, 240))
        for angle in range(0, 91, 2)
    ]
    boxes, _, _ = follow([np.where(image > 0, image, background) for image in turned], (112, 96, 96, 48))
    assert overlap(boxes[-1:], np.array([[136.0, 72, 48, 96]]))[0] > 0.85


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", [synthetic.leaving, synthetic.occlusion])
def test_a_target_that_vanishes_is_not_called_tracked_and_is_found_again(make, seed):
    scene = make(100, SIZE, seed)
    boxes, confidences, statuses = follow(scene, scene.boxes[0])
    overlaps, tracked = overlap(boxes, scene.boxes[1:]), statuses == Status.TRACKED
    assert tracked[scene.visible[1:] == 0].mean() < 0.1
    assert overlaps[-10:].min() > 0.7
    assert tracked[-10:].all()
    assert ((confidences >= 0.5) == tracked).all()
    assert ((confidences == 0) == (statuses == Status.LOST)).all()


def test_a_long_absence_does_not_erase_the_target():
    away = [(-500, 0, 60, 80)] * 250
    scene = synthetic.Scene([(420, 60, 60, 80)] * 15 + away + [(60, 200, 60, 80)] * 15, (512, 320))
    boxes, _, statuses = follow(scene, scene.boxes[0])
    assert (statuses[30:260] == Status.LOST).mean() > 0.9
    assert overlap(boxes, scene.boxes[1:])[-1] > 0.7
    assert statuses[-1] == Status.TRACKED


def test_without_the_redetector_a_target_that_returns_elsewhere_stays_lost():
    scene = synthetic.leaving(100, SIZE)
    boxes, _, statuses = follow(scene, scene.boxes[0], search_budget=0)
    assert overlap(boxes, scene.boxes[1:])[-1] == 0
    assert statuses[-1] != Status.TRACKED


class CountingFrame:
    def __init__(self, pixels):
        self.pixels, self.shape, self.read = pixels, pixels.shape, 0

    def __getitem__(self, region):
        self.read += self.pixels[region].size
        return self.pixels[region]


def test_a_large_target_in_4k_reads_no_more_pixels_than_a_small_one():
    image, read = cv2.resize(texture(272, 480, 3), (3840, 2160)), {}
    for side in (100, 1000):
        frame = CountingFrame(image)
        follow([frame] * 17, (1400, 600, side, side))
        read[side] = frame.read
    assert read[1000] < 1.5 * read[100]


def test_colour_likelihood_marks_the_target_wherever_it_goes():
    patch = np.full((100, 100, 3), (30, 160, 40), np.uint8)
    patch[38:62, 42:58] = 220, 30, 30
    histograms = color_histograms(color_bins(patch), 0.0, 0.0, 4.0, 6.0)
    cells = likelihood(histograms, color_bins(np.roll(patch, (-12, 20), (0, 1))))
    np.testing.assert_allclose(histograms.sum(axis=1), 1, atol=1e-4)
    assert cells[7:12, 16:19].min() > 0.99
    assert cells[:, :14].max() < 0.01


@pytest.mark.parametrize("own_speed", [0, 4])
def test_motion_marks_only_what_moves_against_a_panning_background(own_speed):
    scenery, target = texture(400, 400, 4)[..., 0], texture(40, 40, 5)[..., 0]

    def window(index):
        world = scenery.copy()
        world[170:210, 170 + own_speed * index : 210 + own_speed * index] = target
        return world[100 - 3 * index :, 100 + 6 * index :][:180, :180].copy()

    motion = OwnMotion(window(0), (1.0, 1.0), (10.0, 10.0), hann(45, 45, inner=True), Fourier(45, 45))
    changes = motion.measure(motion.snapshot(window(1), (1.0, 1.0)))
    inside, _ = box_means(changes, (own_speed - 6) / 4, 0.75, 10.0, 10.0)
    assert changes[2:12, 2:-4].mean() < 0.02
    assert (inside > 0.25) if own_speed else (inside < 0.02)
