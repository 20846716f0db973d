"""One run of one tracker on one target, from its first frame until it ends."""

from trackfleet.compiled import clock
from trackfleet.io.media.source import Picture
from trackfleet.io.results import fingerprint
from trackfleet.jobs.playback import Opening
from trackfleet.jobs.recording import Recorder, RunKey
from trackfleet.jobs.work import Job
from trackfleet.tracker.base import Estimate, Follower, Settings, Start, Status

_SLACK = 1e-6
"""Timestamps are rounded, so a limit that falls on a frame must not depend on which way."""


class Following:
    def __init__(
        self,
        opening: Opening,
        picture: Picture,
        tracker: tuple[type[Follower], Settings],
        device: str,
        job: Job,
        recorder: Recorder,
    ) -> None:
        self.unit, self.last = opening.unit, opening.last
        self.has_ended = False
        self._limits, self._device = job.limits, device
        self._size = (picture.frame.shape[1], picture.frame.shape[0])
        self._fingerprint = fingerprint(self.unit.clip_digest, job.trackers[self.unit.tracker].digest)
        self._started = self._last_seen = self._time(picture)
        follower_type, settings = tracker
        began = clock()
        self.follower = follower_type(settings, Start(picture.frame, opening.box, opening.seed, device))
        self._seconds = clock() - began
        key = RunKey(self.unit.clip.name, self.unit.tracker, job.protocol, opening.run)
        self._trajectory = recorder.start(key, picture.index, opening.truth)
        self.record(picture, Estimate(opening.box, 1.0, Status.TRACKED), 0.0)

    def end_if_too_long(self, picture: Picture) -> None:
        limit = self._limits.max_duration
        if limit is not None and self._time(picture) - self._started > limit + _SLACK:
            self.end("max_duration")

    def record(self, picture: Picture, estimate: Estimate, seconds: float) -> None:
        self._trajectory.add(picture.time, estimate)
        self._seconds += seconds
        if picture.index == self.last:
            self.end("end")
        elif (limit := self._limits.stop_after_lost) is not None:
            if estimate.status is not Status.LOST:
                self._last_seen = self._time(picture)
            elif self._time(picture) - self._last_seen >= limit - _SLACK:
                self._forget_truth_past_limit(self._time(picture) - self._started)
                self.end("lost")

    def end(self, reason: str) -> None:
        self.has_ended = True
        self._trajectory.finish(self._fingerprint, reason, self._seconds, self._device, self._size)

    def _forget_truth_past_limit(self, elapsed: float) -> None:
        """The frames after a loss are misses, but only those that the run would have reached at its frame rate."""
        limit, trajectory = self._limits.max_duration, self._trajectory
        if limit is not None and trajectory.truth is not None and elapsed > 0:
            trajectory.truth = trajectory.truth.rows(
                0, int((limit + _SLACK) / elapsed * (trajectory.frames - 1) + 1.001)
            )

    def _time(self, picture: Picture) -> float:
        return picture.index / self._limits.image_fps if picture.time is None else picture.time
