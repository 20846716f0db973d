import os

import numpy as np
import pytest

from tests.tracker.checkpoints import contract_settings
from trackfleet.errors import UsageError
from trackfleet.io import synthetic
from trackfleet.io.media.source import open_source
from trackfleet.io.storage import Storage
from trackfleet.metrics.geometry import overlap
from trackfleet.tracker.base import Box, Start, Status
from trackfleet.tracker.ccft import Ccft, CcftSettings

SIZE = (320, 180)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return contract_settings(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="module")
def exact(generated):
    return CcftSettings(**generated | {"precision": "float32", "input_size": 48})


@pytest.fixture
def cuda():
    try:
        usable = Ccft.can_use_gpu()
    except UsageError:
        usable = False
    if not usable:
        (pytest.fail if os.environ.get("TRACKFLEET_REQUIRE_CUDA") == "1" else pytest.skip)("no CUDA device")


@pytest.fixture
def pretrained(monkeypatch):
    pytest.importorskip("torch")
    if not os.environ.get("TRACKFLEET_TEST_WEIGHTS"):
        pytest.skip("TRACKFLEET_TEST_WEIGHTS is not set")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return {"backbone": "vgg16", "weights": os.environ["TRACKFLEET_TEST_WEIGHTS"]}


@pytest.fixture
def lockstep(exact):
    """The CPU's runner, made to stack targets as a GPU's does."""
    from trackfleet.tracker.deep.runtime import lockstep_for

    runner = lockstep_for(exact, "cpu")
    runner.piece = 4
    yield runner
    runner.piece = 1


def clips():
    """Of different shapes and lengths. The last one's target jumps across the frame, which takes a second pass."""
    boxes = [[40 + 3 * at, 60, 30, 40] for at in range(4)] + [[230, 100 - at, 30, 40] for at in range(4)]
    scenes = [synthetic.motion(5 + seed, (320 + 40 * seed, 180), seed) for seed in range(4)]
    return [(list(scene), scene.boxes) for scene in (*scenes, synthetic.Scene(boxes, SIZE))]


def follow(settings, frames, box, device="cpu"):
    frames = iter(frames)
    follower = Ccft(settings, Start(next(frames), Box(*box), device=device))
    return [follower.update(frame) for frame in frames]


def follow_together(settings, clips, device="cpu"):
    """Each clip joins the batch one step after the one before, and leaves it when it ends."""
    followers, estimates = [], [[] for _ in clips]
    for step in range(max(index + len(frames) - 1 for index, (frames, _) in enumerate(clips))):
        if step < len(clips):
            followers.append(Ccft(settings, Start(clips[step][0][0], Box(*clips[step][1][0]), device=device)))
        running = [index for index in range(len(followers)) if step - index + 1 < len(clips[index][0])]
        frames = [clips[index][0][step - index + 1] for index in running]
        for index, estimate in zip(running, Ccft.step([followers[index] for index in running], frames), strict=True):
            estimates[index].append(estimate)
    return estimates


def boxes_of(*runs):
    return np.array([estimate.box for run in runs for estimate in run])


@pytest.fixture(scope="module")
def alone(exact):
    return [follow(exact, frames, boxes[0]) for frames, boxes in clips()]


def test_every_target_is_followed_even_across_a_jump(alone):
    assert overlap(boxes_of(*alone), np.concatenate([boxes[1:] for _, boxes in clips()])).min() > 0.7


def test_on_the_cpu_a_result_does_not_depend_on_its_company(exact, alone):
    assert follow_together(exact, clips()) == alone
    assert Ccft.batch_size(exact, "cpu") == 1


def test_stacked_targets_get_the_boxes_that_they_get_alone(exact, alone, lockstep):
    np.testing.assert_allclose(boxes_of(*follow_together(exact, clips())), boxes_of(*alone), atol=0.1)


@pytest.mark.parametrize("stage", ["learn", "respond"])
def test_out_of_memory_shrinks_the_batch_and_loses_nothing(exact, alone, lockstep, monkeypatch, stage):
    import torch

    original = getattr(lockstep.filter, stage)

    def cramped(model, *arguments):
        result = original(model, *arguments)
        if len(model.energy) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return result

    monkeypatch.setattr(lockstep.filter, stage, cramped)
    np.testing.assert_allclose(boxes_of(*follow_together(exact, clips())), boxes_of(*alone), atol=0.1)
    assert lockstep.piece < 3


def test_memory_for_one_target_is_waited_for_but_not_for_ever(exact, lockstep, monkeypatch):
    def full(*_):
        raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")

    pauses = []
    monkeypatch.setattr(lockstep.filter, "respond", full)
    monkeypatch.setattr("trackfleet.tracker.deep.lockstep.time.sleep", pauses.append)
    frames, boxes = clips()[0]
    with pytest.raises(RuntimeError, match="ALLOC_FAILED"):
        follow(exact, frames, boxes[0])
    assert len(pauses) == 3


@pytest.mark.parametrize("redetect", [True, False])
def test_a_target_that_leaves_for_50_frames_is_lost_and_found_elsewhere(generated, redetect):
    leaving = [[230 + 5 * at, 20, 34, 42] for at in range(18)]
    scene = synthetic.Scene(leaving + [[400, 20, 34, 42]] * 50 + [[30 + at, 120, 34, 42] for at in range(8)], SIZE)
    estimates = follow(CcftSettings(**generated, redetect=redetect), scene, scene.boxes[0])
    assert {estimate.status for estimate in estimates[:10]} == {Status.TRACKED}
    assert {estimate[1:] for estimate in estimates[20:67]} == {(0, Status.LOST)}
    assert {estimate.status for estimate in estimates[-6:]} == {Status.TRACKED if redetect else Status.LOST}
    assert (overlap(boxes_of(estimates[-6:]), scene.boxes[-6:]).min() > 0.7) == redetect


def test_an_unknown_device_is_refused(exact):
    with pytest.raises(UsageError, match="'cpu' or 'cuda'"):
        follow(exact, clips()[0][0], (1, 1, 9, 9), "gpu")


@pytest.mark.parametrize("runner", [1, 2])
def test_both_joggers_are_found_again_after_the_pole(real_data, pretrained, runner):
    first, last = 35, 90
    truth = np.loadtxt(real_data / f"otb/Jogging/groundtruth_rect.{runner}.txt")[first : last + 1]
    with open_source(str(real_data / "otb/Jogging/img"), Storage()) as source:
        frames = (picture.frame for picture in source.frames(first, last))
        estimates = follow(CcftSettings(**pretrained), frames, truth[0])
    assert {estimate.status for estimate in estimates} != {Status.TRACKED}
    assert overlap(boxes_of(estimates[-5:]), truth[-5:]).min() > 0.6


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_cuda_agrees_with_the_cpu(cuda, exact, alone, precision):
    on_gpu = follow_together(exact.model_copy(update={"precision": precision}), clips(), "cuda")
    assert overlap(boxes_of(*on_gpu), boxes_of(*alone)).mean() > 0.9


def test_cuda_goes_on_when_its_memory_is_short(cuda, generated):
    import torch

    from trackfleet.tracker.deep.runtime import lockstep_for

    settings, scene = CcftSettings(**generated | {"input_size": 224}), synthetic.motion(4, SIZE)
    followers = [Ccft(settings, Start(scene[0], Box(*scene.boxes[0]), device="cuda")) for _ in range(32)]
    torch.cuda.empty_cache()
    # Room for what 32 targets keep, but not for a pass over 64 patches.
    room = torch.cuda.memory_reserved() + 700e6
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        estimates = [Ccft.step(followers, [scene[at]] * 32) for at in (1, 2, 3)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert lockstep_for(settings, "cuda").piece < 32
    assert overlap(boxes_of(*estimates), scene.boxes[1:].repeat(32, axis=0)).min() > 0.7
