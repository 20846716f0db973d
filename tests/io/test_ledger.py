"""The commit protocol, with a crash at every step."""

import tempfile
from contextlib import suppress
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.jobs.support import stored
from trackfleet.errors import JobStoppedError, UsageError
from trackfleet.io import lease
from trackfleet.io.ledger import read_records, tidy
from trackfleet.io.output import Commit, Output
from trackfleet.io.storage import Storage
from trackfleet.io.tables import FAILURES
from trackfleet.jobs import recording
from trackfleet.metrics.rules import RULES

CLIPS = pa.array(list("abc"))


class Crash(BaseException):
    pass


def crashing_after(steps):
    """Storage on which the given number of changes succeed."""
    left = [steps]

    def counted(change):
        def method(*arguments):
            left[0] -= 1
            if left[0] < 0:
                raise Crash
            change(*arguments)

        return method

    return type("Crashing", (Storage,), {"write": counted(Storage.write), "delete": counted(Storage.delete)})()


def record(output, commit, clips):
    """Five rows for each clip, whose x is the commit's number."""
    recorder = recording.Recorder(output, commit, RULES["default"])
    for clip in clips:
        trajectory = recorder.start(recording.RunKey(clip, "t", "ope", "ope"), 0, None)
        for _ in range(5):
            trajectory.add_boxes(np.full((1, 4), float(commit.sequence)), np.ones(1))
        trajectory.finish("f", "end", 1.0, "cpu", (9, 9))
    recorder.commit()


def fail(output, commit, clips):
    rows = [{"clip": clip, "tracker": "t", "protocol": "ope", "error": "e"} for clip in clips]
    output.write_table(commit.record("failures"), pa.Table.from_pylist(rows, FAILURES))


steps = st.tuples(st.sampled_from([record, fail, tidy]), st.sets(st.sampled_from("abc"), min_size=1), st.integers(0, 8))


@given(st.lists(steps, max_size=7))
def test_after_any_crashes_each_clip_has_the_rows_of_its_last_commit(history):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(recording, "PART_ROWS", 4):
        output, expected = Output(folder, Storage()), {}
        lease.Lease(output).release("stopped")
        for sequence, (action, clips, changes) in enumerate(history):
            with suppress(Crash):
                doomed = Output(folder, crashing_after(changes))
                if action is tidy:
                    tidy(doomed, 1, CLIPS)
                else:
                    action(doomed, Commit(1, sequence), sorted(clips))
                    expected |= dict.fromkeys(clips, sequence if action is record else None)
        tidy(output, 1, CLIPS)
        done = sorted(clip for clip in expected if expected[clip] is not None)
        assert [(row["clip"], row["x"]) for row in stored(folder)] == [(c, expected[c]) for c in done for _ in range(5)]
        assert [row["clip"] for row in stored(folder, "metrics")] == done
        assert [row["clip"] for row in stored(folder, "failures")] == sorted(set(expected) - set(done))


def test_rows_that_were_already_written_can_be_taken_back(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "PART_ROWS", 2)
    output = Output(str(tmp_path), Storage())
    lease.Lease(output).release("stopped")
    recorder = recording.Recorder(output, Commit(1, 1), RULES["default"])
    good, bad = (recorder.start(recording.RunKey(clip, "t", "ope", "ope"), 0, None) for clip in "ab")
    for trajectory in (good, bad) * 3:
        trajectory.add_boxes(np.ones((1, 4)), np.ones(1))
    good.finish("f", "end", 1.0, "cpu", None)
    recorder.discard({("b", "t", "ope")})
    recorder.commit()
    assert [(row["clip"], row["frame"]) for row in stored(tmp_path)] == [("a", 0), ("a", 1), ("a", 2)]


@pytest.fixture(params=["disk", "s3"])
def output(request, tmp_path, monkeypatch):
    """An output whose drivers each seem to run on a machine of their own."""
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr(lease, "_alive_here", lambda _: None)
    return Output(str(tmp_path) if request.param == "disk" else request.getfixturevalue("s3"), Storage())


def test_a_driver_on_another_machine_holds_the_folder_while_it_beats(output):
    first = lease.Lease(output)
    with pytest.raises(UsageError, match="another driver"):
        lease.Lease(output)
    first.release("finished")
    second = lease.Lease(output)
    second.release("finished")
    assert (first.generation, second.generation) == (1, 2)


def test_the_workers_of_a_silent_driver_cannot_write_once_it_is_replaced(output, monkeypatch):
    monkeypatch.setattr(lease, "SILENCE_SECONDS", 0.2)
    lease.Lease(output).release("running")
    lease.Lease(output).release("finished")
    with pytest.raises(JobStoppedError, match="taken over"):
        record(output, Commit(1, 1), "a")
    assert read_records(output) == []


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format": "trackfleet", "format_version": 99}')
    with pytest.raises(UsageError, match="upgrade"):
        Output(str(tmp_path), Storage()).manifest()
