"""Groups the work into passes over a source, and packs passes into shards, longest first."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from trackfleet.io.clips import Clip
from trackfleet.io.media.source import SourceInfo, Stamp
from trackfleet.jobs.work import Assignment, Job, Pass, Shard, Unit

SHARD_SECONDS = 30.0
"""The work in a shard, until the end of the job nears. It bounds both the loss at a crash and the driver's load."""
SMALLEST_SHARD_SECONDS, SMALLEST_REMOTE_SHARD_SECONDS = 0.25, 3.0
"""On an object store, a shard begins and ends by waiting for several requests in turn."""
PASS_SECONDS = (5.0, 120.0)
"""Targets of one source are split among passes at a cap within this range, which depends on the size of the job."""

_START_SECONDS = 0.004
_GPU_SPEED_UP = 30
_RUNS_PER_FRAME = {"ope": 1, "tre": 10, "sre": 12}


class Extent(NamedTuple):
    """Estimates, good enough to balance the load and never used for a result."""

    frames: int
    fps: float
    decode_seconds: float

    @classmethod
    def of(cls, stamp: Stamp, info: SourceInfo | None) -> "Extent":
        frames = max(stamp.frames or (info and info.frames) or stamp.size // 2000, 1)
        by_pixels = info.width * info.height * 1.5e-9 if info else 0
        return cls(frames, (info and info.fps) or 30.0, 1e-4 + max(by_pixels, stamp.size / frames * 1e-8))

    def span(self, clip: Clip, max_duration: float | None) -> tuple[int, int]:
        """The first frame and the number of frames."""
        first = clip.first_frame or int((clip.start_time or 0) * self.fps)
        last = clip.last_frame if clip.end_time is None else int(clip.end_time * self.fps)
        count = (self.frames if last is None else last + 1) - first
        return first, max(count if max_duration is None else min(count, int(max_duration * self.fps) + 1), 1)


class Pending(NamedTuple):
    """A clip, and the trackers that have no result for it."""

    clip: Clip
    digest: str
    trackers: Sequence[str]


def plan_passes(
    pending: Iterable[Pending], extents: Mapping[str, Extent], trackers: Mapping[str, Assignment], job: Job, slots: int
) -> list[tuple[float, Pass]]:
    """The passes of `trackers`, which run on one kind of device, each with its seconds."""
    runs = _RUNS_PER_FRAME[job.protocol]
    costs = {
        label: assigned.spec.frame_seconds / (_GPU_SPEED_UP if assigned.on_gpu else 1)
        for label, assigned in trackers.items()
    }
    by_source: dict[str, list[tuple[int, Unit]]] = defaultdict(list)
    total = 0.0
    for clip, digest, missing in pending:
        first, count = extents[clip.source].span(clip, job.limits.max_duration)
        for label in filter(trackers.__contains__, missing):
            unit = Unit(clip, digest, label, count * runs, _START_SECONDS + count * runs * costs[label])
            by_source[clip.source].append((first, unit))
            total += unit.seconds
    cap = min(max(total / max(slots, 1) / 2, PASS_SECONDS[0]), PASS_SECONDS[1])
    return [
        planned
        for source, units in by_source.items()
        for planned in _passes(units, extents[source].decode_seconds, runs, cap)
    ]


def _passes(units: list[tuple[int, Unit]], frame_seconds: float, runs: int, cap: float) -> Iterator[tuple[float, Pass]]:
    """Past the cap a new pass begins, unless decoding its frames again would cost more than the split gains."""
    units.sort(key=lambda placed: placed[0])
    members: list[Unit] = []
    tracking, decoding, end = 0.0, 0.0, 0
    for first, unit in units:
        if tracking + decoding >= cap and (first >= end or tracking >= 2 * decoding):
            yield tracking + decoding, tuple(members)
            members, tracking, decoding, end = [], 0.0, 0.0, 0
        stop = first + unit.frames // runs
        decoding += max(stop - max(first, end), 0) * frame_seconds
        tracking, end = tracking + unit.seconds, max(end, stop)
        members.append(unit)
    yield tracking + decoding, tuple(members)


class Packer:
    """Cuts shards as they are needed, so their size follows the cluster's, and shrinks them as the work runs out."""

    def __init__(self, passes: list[tuple[float, Pass]], batch_size: int, is_remote: bool = False) -> None:
        self._passes = sorted(passes, key=lambda planned: planned[0])
        self._seconds_left = sum(seconds for seconds, _ in passes)
        self._units = sum(len(units) for _, units in passes)
        self._batch_size = batch_size
        self._smallest = SMALLEST_REMOTE_SHARD_SECONDS if is_remote else SMALLEST_SHARD_SECONDS
        self.frames = sum(unit.frames for _, units in passes for unit in units)

    def __bool__(self) -> bool:
        return bool(self._passes)

    def take(self, slots: int) -> Shard:
        slots = max(slots, 1)
        budget = min(max(self._seconds_left / slots / 3, self._smallest), SHARD_SECONDS)
        # A batched tracker needs spare targets to refill its batch with, but not at the price of an idle slot.
        fewest_units = min(2 * self._batch_size - 1, math.ceil(self._units / slots))
        shard, seconds, units = [], 0.0, 0
        while self._passes and (units < fewest_units or seconds + self._passes[-1][0] <= budget):
            cost, members = self._passes.pop()
            shard.append(members)
            seconds, units = seconds + cost, units + len(members)
        self._seconds_left -= seconds
        return tuple(shard)


def split(shard: Shard, suspect: str | None) -> list[Shard]:
    """Smaller shards with the same units, to find the one that kills its task. `suspect` names a likely clip."""
    if len(shard) > 1:
        likely = tuple(units for units in shard if units[0].clip.name == suspect)
        others = tuple(units for units in shard if units[0].clip.name != suspect)
        return [piece for piece in (likely, *(others[at::4] for at in range(4))) if piece]
    (units,) = shard
    labels = dict.fromkeys(unit.tracker for unit in units)
    if len(labels) > 1:
        return [(tuple(unit for unit in units if unit.tracker == label),) for label in labels]
    size = math.ceil(len(units) / 4)
    return [(units[at : at + size],) for at in range(0, len(units), size)]
