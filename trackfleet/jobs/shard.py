"""The task that a worker runs: decode, track, score and commit one shard."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache

import cv2
import pyarrow as pa
from threadpoolctl import threadpool_limits

from trackfleet.cluster.pulse import Pulse
from trackfleet.compiled import clock, is_compiling
from trackfleet.errors import InputError, JobStoppedError, describe
from trackfleet.io.media.source import Picture
from trackfleet.io.output import Commit
from trackfleet.io.retries import is_waiting_for_store
from trackfleet.jobs.following import Following
from trackfleet.jobs.playback import Opening, Playback, playbacks
from trackfleet.jobs.recording import Recorder
from trackfleet.jobs.work import Job, Pass, Shard, ShardReport, Unit
from trackfleet.metrics.rules import rules_named

DECODING_THREADS = 4
"""They only open sources on a store and decode for a GPU. Otherwise a task has one thread."""


def process_shard(pulse: Pulse, job: Job, commit: Commit, shard: Shard) -> ShardReport:
    use_one_thread()
    pulse.is_excused = lambda: is_compiling() or is_waiting_for_store()
    recorder = Recorder(job.output, commit, rules_named(job.rules))
    with ThreadPoolExecutor(DECODING_THREADS) as threads:
        errors = _Lockstep(pulse, job, recorder, threads).run(shard)
        # An error that is not the input's may be a passing one, or that of another target in the batch.
        for unit in [unit for unit, (_, may_pass) in errors.items() if may_pass]:
            del errors[unit]
            errors |= _Lockstep(pulse, job, recorder, threads).run([(unit,)])
    recorder.commit()
    return ShardReport(pulse.done, [(unit, message) for unit, (message, _) in errors.items()])


@cache
def use_one_thread() -> None:
    threadpool_limits(1)
    cv2.setNumThreads(1)
    pa.set_cpu_count(1)


@dataclass
class _Lane:
    playback: Playback
    runs: list[Following] = field(default_factory=list)


class _Lockstep:
    """Advances as many passes side by side as fill a batch, and takes up the next pass when one ends."""

    def __init__(self, pulse: Pulse, job: Job, recorder: Recorder, threads: Executor) -> None:
        self._pulse, self._job, self._recorder, self._threads = pulse, job, recorder, threads
        self._device = "cuda" if pulse.has_gpu else "cpu"
        self._load = cache(lambda label: job.trackers[label].spec.load())
        self._errors: dict[Unit, tuple[str, bool]] = {}

    def run(self, passes: Sequence[Pass]) -> dict[Unit, tuple[str, bool]]:
        """Returns each failed unit's message, and whether trying again could help. Their rows are taken back."""
        batch_size = max(self._job.trackers[unit.tracker].batch_size for units in passes for unit in units)
        coming = playbacks(passes, self._job, self._pulse, self._fail, self._threads)
        started, lanes = 0, list[_Lane]()
        try:
            while started < len(passes) or lanes:
                while started < len(passes) and sum(len(lane.runs) or 1 for lane in lanes) < batch_size:
                    self._pulse.focus = passes[started][0].clip.name
                    self._pulse.step()
                    lanes.append(_Lane(next(coming)))
                    started += 1
                self._step(lanes)
                lanes = [lane for lane in lanes if self._goes_on(lane)]
        finally:
            coming.close()
            for lane in lanes:
                lane.playback.close()
        self._recorder.discard({(unit.clip.name, unit.tracker, self._job.protocol) for unit in self._errors})
        return self._errors

    def _goes_on(self, lane: _Lane) -> bool:
        lane.runs = [run for run in lane.runs if not run.has_ended and not self._has_failed(run.unit)]
        if lane.runs or lane.playback.has_waiting:
            return True
        lane.playback.close()
        return False

    def _step(self, lanes: list[_Lane]) -> None:
        due: dict[str, list[tuple[Following, Picture]]] = defaultdict(list)
        for lane in lanes:
            picture, openings = self._advance(lane)
            if picture is not None:
                for run in lane.runs:
                    run.end_if_too_long(picture)
                    if not run.has_ended:
                        due[run.unit.tracker].append((run, picture))
                for opening in openings:
                    self._start(lane, opening, picture)
        for label, pairs in due.items():
            size = self._job.trackers[label].batch_size
            for at in range(0, len(pairs), size):
                self._track(label, pairs[at : at + size])

    def _advance(self, lane: _Lane) -> tuple[Picture | None, list[Opening]]:
        if not lane.runs and not lane.playback.has_waiting:
            return None, []
        try:
            picture, openings = lane.playback.advance(is_running=bool(lane.runs))
        except Exception as error:
            if isinstance(error, JobStoppedError):
                raise
            for run in lane.runs:
                self._fail(run.unit, error)
            return None, []
        if picture is None:
            for run in lane.runs:
                if run.last is None:
                    run.end("end")
                else:
                    self._fail(run.unit, InputError(f"{run.unit.clip.source} ends before frame {run.last}"))
        return picture, openings

    def _start(self, lane: _Lane, opening: Opening, picture: Picture) -> None:
        if self._has_failed(opening.unit):
            return
        try:
            tracker = self._load(opening.unit.tracker)
            lane.runs.append(Following(opening, picture, tracker, self._device, self._job, self._recorder))
        except Exception as error:
            self._fail(opening.unit, error, picture)
        self._pulse.done += 1

    def _track(self, label: str, pairs: list[tuple[Following, Picture]]) -> None:
        began = clock()
        try:
            estimates = self._load(label)[0].step([run.follower for run, _ in pairs], [at.frame for _, at in pairs])
        except Exception as error:
            for run, picture in pairs:
                self._fail(run.unit, error, picture)
            return
        seconds = (clock() - began) / len(pairs)
        for (run, picture), estimate in zip(pairs, estimates, strict=True):
            run.record(picture, estimate, seconds)
        self._pulse.done += len(pairs)

    def _has_failed(self, unit: Unit) -> bool:
        return bool(self._errors) and unit in self._errors

    def _fail(self, unit: Unit, error: Exception, picture: Picture | None = None) -> None:
        if isinstance(error, JobStoppedError):
            raise error
        where = f"at frame {picture.index}: " if picture else ""
        self._errors.setdefault(unit, (where + describe(error), not isinstance(error, InputError)))
