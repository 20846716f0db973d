"""One pass over one source: decodes it once, and starts and ends each run on its own frame."""

import heapq
import itertools
import math
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

from trackfleet.cluster.pulse import Pulse
from trackfleet.errors import InputError, JobStoppedError
from trackfleet.io.clips import Truth
from trackfleet.io.media.source import Picture, Source, open_source
from trackfleet.io.storage import is_local
from trackfleet.jobs.target import Target, resolve
from trackfleet.jobs.work import Job, Pass, Unit
from trackfleet.metrics import protocols
from trackfleet.tracker.base import Box, checked_box

OPENED_AHEAD = 3


class Opening(NamedTuple):
    """A run that starts on the current frame."""

    unit: Unit
    run: str
    box: Box
    last: int | None
    truth: Truth | None

    @property
    def seed(self) -> int:
        return zlib.crc32(f"{self.unit.clip.name}\0{self.run}".encode())


@dataclass
class _Waiting:
    units: list[Unit]
    target: Target
    run: protocols.Run | None
    """None until the clip's first frame, whose size the protocol needs."""


class Playback:
    """Goes through the frames that some run needs, and skips the rest."""

    def __init__(
        self, units: Pass, job: Job, pulse: Pulse, fail: Callable[[Unit, Exception], None], ahead: Executor | None
    ) -> None:
        """With `ahead`, the next frame is decoded on that executor while the caller works on this one."""
        self._job, self._pulse, self._fail, self._ahead = job, pulse, fail, ahead
        self._url = units[0].clip.source
        self._waiting: list[tuple[int, int, _Waiting]] = []
        self._order = itertools.count()
        self._opened = ExitStack()
        self._source: Source | None = None
        self._pictures: Iterator[Picture] = iter(())
        self._coming: Future[Picture | None] | None = None
        self._next_index: int | None = None
        by_clip: dict[str, list[Unit]] = {}
        for unit in units:
            by_clip.setdefault(unit.clip.name, []).append(unit)
        for same_clip in by_clip.values():
            try:
                target = resolve(same_clip[0].clip, self._open(), job.storage)
            except Exception as error:
                self._fail_all(same_clip, error)
            else:
                self._wait(target.first, _Waiting(same_clip, target, None))

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def fetch_first_frame(self, executor: Executor) -> None:
        if self._waiting:
            self._seek(self._waiting[0][0])
            self._coming = executor.submit(next, self._pictures, None)

    def advance(self, is_running: bool) -> tuple[Picture | None, list[Opening]]:
        """The next frame if some run is going on, or else the next on which one starts. None at the source's end.

        An error here is that of the runs that are going on. Runs that start later get a fresh try.
        """
        index = self._next_index if is_running else self._waiting[0][0]
        assert index is not None
        try:
            picture = self._picture(index)
        except Exception as error:
            self.close()
            for waiting in self._due(index):
                self._fail_all(waiting.units, error)
            raise
        if picture is None:
            self._next_index = None
            return None, []
        return picture, [opening for waiting in self._due(index) for opening in self._openings(waiting, picture)]

    def close(self) -> None:
        self._stop_decoding()
        self._opened.close()
        self._source = None

    def _open(self) -> Source:
        if self._source is None:
            self._source = self._opened.enter_context(open_source(self._url, self._job.storage, self._pulse.step))
        return self._source

    def _picture(self, index: int) -> Picture | None:
        if index != self._next_index:
            self._seek(index)
        picture = self._coming.result() if self._coming else next(self._pictures, None)
        self._next_index = index + 1
        self._coming = self._ahead.submit(next, self._pictures, None) if self._ahead and picture else None
        return picture

    def _seek(self, index: int) -> None:
        def pictures(last: int | None) -> Iterator[Picture]:
            yield from self._open().frames(index, last)

        self._stop_decoding()
        self._pictures, self._next_index = pictures(self._span_end(index)), index

    def _stop_decoding(self) -> None:
        if self._coming:
            wait([self._coming])
        self._pictures, self._coming, self._next_index = iter(()), None, None

    def _span_end(self, first: int) -> int | None:
        """The last frame of the unbroken stretch from `first` that the waiting runs cover."""
        end: float = first
        for start, _, waiting in sorted(self._waiting):
            if start > end + 1:
                break
            end = max(end, math.inf if waiting.target.last is None else waiting.target.last)
        return None if end == math.inf else int(end)

    def _wait(self, index: int, waiting: _Waiting) -> None:
        heapq.heappush(self._waiting, (index, next(self._order), waiting))

    def _due(self, index: int) -> Iterator[_Waiting]:
        while self._waiting and self._waiting[0][0] <= index:
            yield heapq.heappop(self._waiting)[-1]

    def _openings(self, waiting: _Waiting, picture: Picture) -> list[Opening]:
        units, target, run = waiting.units, waiting.target, waiting.run
        height, width = picture.frame.shape[:2]
        try:
            if run is not None:
                truth = target.truth and target.truth.rows(run.offset)
                box = checked_box(run.box, width, height)
                return [Opening(unit, run.name, box, target.last, truth) for unit in units]
            box = checked_box(target.box, width, height)
            boxes, absent = target.truth or (None, None)
            for run in protocols.runs(self._job.protocol, box, boxes, absent, (width, height), units[0].clip.omit):
                self._wait(target.first + run.offset, _Waiting(units, target, run))
        except InputError as error:
            self._fail_all(units, error)
        return []

    def _fail_all(self, units: list[Unit], error: Exception) -> None:
        if isinstance(error, JobStoppedError):
            raise error
        for unit in units:
            self._fail(unit, error)


def playbacks(
    passes: Sequence[Pass], job: Job, pulse: Pulse, fail: Callable[[Unit, Exception], None], threads: Executor
) -> Generator[Playback]:
    """Each pass in turn. Where a store or a GPU would otherwise wait, the next few are opened meanwhile."""
    if not pulse.has_gpu and is_local(passes[0][0].clip.source):
        yield from (Playback(units, job, pulse, fail, None) for units in passes)
        return

    def opened(units: Pass) -> Playback:
        playback = Playback(units, job, pulse, fail, threads if pulse.has_gpu else None)
        playback.fetch_first_frame(threads)
        return playback

    coming: deque[Future[Playback]] = deque()
    try:
        for units in passes:
            coming.append(threads.submit(opened, units))
            if len(coming) > OPENED_AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        for future in coming:
            if not future.exception():
                future.result().close()
