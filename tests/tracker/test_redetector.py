import numpy as np
import pytest

from trackfleet.io import synthetic
from trackfleet.metrics.geometry import overlap
from trackfleet.tracker.base import Box, Start
from trackfleet.tracker.parts.ferns import SIDE, Ferns
from trackfleet.tracker.parts.memory import LongTermMemory
from trackfleet.tracker.parts.neighbours import CAPACITY, Neighbours, describe
from trackfleet.tracker.parts.pose import Pose
from trackfleet.tracker.parts.redetector import Redetector
from trackfleet.tracker.parts.sampler import View


class CountingFrame:
    def __init__(self, pixels):
        self._pixels, self.shape, self.read = pixels, pixels.shape, 0

    def __getitem__(self, region):
        self.read += self._pixels[region].size
        return self._pixels[region]


def moved(zoom=1.0, detail=1, seed=0):
    """A scene whose target is far away in its last frame, and a re-detector that has seen the others."""
    boxes = [[60 + 2 * at, 50, 44, 56] for at in range(6)] + [[500, 270, 44 * zoom, 56 * zoom]]
    scene = synthetic.Scene(np.multiply(boxes, detail), (640 * detail, 360 * detail))
    redetector = Redetector(scene[0], Box(*scene.boxes[0]), seed)
    for at in range(1, 6):
        redetector.learn(scene[at], Box(*scene.boxes[at]))
    return scene, redetector


def hits(candidates, scene):
    return any(overlap(np.array([box]), scene.boxes[-1:])[0] > 0.6 for box, _ in candidates[:3])


def test_the_scan_scores_each_window_as_learning_saw_it():
    random = np.random.default_rng(0)
    ferns, image = Ferns(random), random.integers(256, size=(40, 90), dtype=np.uint8)
    patch = image[None, 7 : 7 + SIDE, 61 : 61 + SIDE].copy()
    ferns.learn(patch, np.array([True]))
    assert np.argwhere(ferns.scan(image) > 0.5).tolist() == [[7, 61]]
    ferns.learn(patch, np.array([False]))
    assert ferns.scan(image)[7, 61] == pytest.approx(0.5, abs=0.01)


def test_one_negative_among_the_k_nearest_loses_the_vote():
    random = np.random.default_rng(0)
    patch = random.integers(60, 200, (1, SIDE, SIDE))
    near, far, farther = (describe(patch + random.normal(0, noise, (4, SIDE, SIDE))) for noise in (2, 20, 50))
    neighbours = Neighbours(np.concatenate([near, farther]), k=5)
    assert neighbours.margins(describe(patch)) > 0
    neighbours.negatives.add(far[:1])
    assert neighbours.margins(describe(patch)) < 0


def test_the_first_positives_are_never_forgotten():
    vectors = describe(np.random.default_rng(0).integers(256, size=(3 * CAPACITY, SIDE, SIDE)))
    neighbours = Neighbours(vectors[:5], k=5)
    neighbours.positives.add(vectors[5:])
    known = neighbours.positives.similarities(vectors).max(axis=1) > 0.999
    assert known.sum() == CAPACITY
    assert known[:5].all() and known[-100:].all()


@pytest.mark.parametrize("zoom", [1, 1.2, 0.85])
def test_the_target_is_found_across_the_frame_at_nearby_scales(zoom):
    scene, redetector = moved(zoom)
    assert hits(redetector.search(scene[-1], (44, 56)), scene)


def test_a_seed_decides_the_candidates():
    first, again, other = (found.search(scene[-1], (44, 56)) for scene, found in (moved(seed=s) for s in (1, 1, 2)))
    assert first == again != other


def test_a_small_budget_reads_little_and_resumes():
    scene, redetector = moved()
    frames = [CountingFrame(scene[-1]) for _ in range(30)]
    found = [hits(redetector.search(frame, (44, 56), budget=2000), scene) for frame in frames]
    assert 0 < sum(found) < 10
    assert max(frame.read for frame in frames) < scene[-1].size / 2


def test_4k_costs_no_more_pixels_than_720p():
    read = []
    for detail in (2, 6):
        scene, redetector = moved(detail=detail)
        frame = CountingFrame(scene[-1])
        assert hits(redetector.search(frame, (44 * detail, 56 * detail)), scene)
        read.append(frame.read)
    assert read[1] < 1.5 * read[0]


@pytest.mark.parametrize("box", [(5, 5, 1, 1), (-30, -30, 35, 35), (0, 10, 64, 0.5), (-50, -50, 200, 150)])
def test_odd_boxes_on_a_flat_frame_give_no_candidate(box):
    frame = np.full((48, 64, 3), 90, np.uint8)
    redetector = Redetector(frame, Box(*box), 0)
    redetector.learn(frame, Box(*box))
    redetector.learn(frame, Box(*box))
    assert redetector.search(frame, box[2:], budget=50_000) == []


def test_the_memory_knows_its_target_and_says_where_it_lies():
    scene = synthetic.Scene([[60, 50, 44, 56], [65, 47, 44, 56], [500, 270, 44, 56]])
    pose = Pose(Start(scene[0], Box(*scene.boxes[0])))
    memory = LongTermMemory(View(scene[0], 1), pose)
    same, shifted, gone = (memory.recognise(View(frame, 1), pose) for frame in scene)
    assert same.confidence > 0.9 > shifted.confidence > 0.38 and gone.confidence < 0.25
    assert shifted[1:] == pytest.approx((5, -3), abs=1)
