"""The batched step of a shard, in this process."""

import pytest

from tests.jobs.support import make_clips, stored
from trackfleet.cluster.pulse import Pulse
from trackfleet.io.collection import read_collection
from trackfleet.io.lease import Lease
from trackfleet.io.output import Commit, Output
from trackfleet.io.storage import Storage
from trackfleet.jobs import playback, shard
from trackfleet.jobs.work import Assignment, Job, Limits, Unit
from trackfleet.tracker.base import Estimate, Follower, Settings, Status


class Batched(Follower):
    sizes = None
    victim = None

    def __init__(self, settings, start):
        self.box = start.box

    def update(self, frame):
        if self.box.x == self.victim:
            raise ArithmeticError
        return Estimate(self.box._replace(y=float(frame[:, :].mean())), 1.0, Status.TRACKED)

    @classmethod
    def step(cls, followers, frames):
        cls.sizes.append(len(followers))
        return super().step(followers, frames)

    @classmethod
    def load(cls):
        return cls, Settings()


@pytest.fixture
def process(tmp_path, monkeypatch):
    monkeypatch.setattr(shard, "use_one_thread", lambda: None)
    clips = read_collection(str(make_clips(tmp_path, 5)), Storage()).clips
    clips = [
        c._replace(truth=None, box=(n, 9, 9, 9), last_frame=last)
        for n, (c, last) in enumerate(zip(clips, (11, 2, 5, 4, 3), strict=True))
    ]

    def run(name, batch_size, has_gpu=False, trackers="t"):
        monkeypatch.setattr(Batched, "sizes", [])
        output = Output(str(tmp_path / name), Storage())
        Lease(output).release("stopped")
        assigned = {label: Assignment(Batched, "", has_gpu, batch_size) for label in trackers}
        passes = tuple(tuple(Unit(clip, "", label, 0, 0) for label in trackers) for clip in clips)
        job = Job(Storage(), output, assigned, "ope", "default", Limits())
        return shard.process_shard(Pulse(has_gpu), job, Commit(1, 1), passes), stored(output.url)

    return run


def test_a_slot_is_refilled_when_its_clip_ends(process):
    _, alone = process("alone", 1)
    report, together = process("together", 3, has_gpu=True)
    assert together == alone
    assert report.frames == len(alone) == 30
    assert Batched.sizes == [3, 3, 2, 3, 3, 2, 3, 2, 2, 1, 1]


def test_one_bad_target_does_not_fail_its_batch(process, monkeypatch):
    monkeypatch.setattr(Batched, "victim", 2)
    report, rows = process("out", 3)
    assert [unit.clip.name for unit, _ in report.failures] == ["c2"]
    assert len(rows) == 24


def test_a_source_is_opened_once_for_all_its_trackers(process, monkeypatch):
    opened, open_source = [], playback.open_source
    monkeypatch.setattr(playback, "open_source", lambda url, *rest: opened.append(url) or open_source(url, *rest))
    _, rows = process("out", 1, trackers="abc")
    assert (len(opened), len(rows)) == (5, 90)
