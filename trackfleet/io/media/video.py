"""A video file as a source of numbered frames."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from typing import IO

import av

from trackfleet.errors import InputError
from trackfleet.io.media.base import Picture, Source, SourceInfo, check_same_size, check_size, ended_early
from trackfleet.io.media.decoder import Decoder
from trackfleet.io.media.demuxer import DamageError, Demuxer
from trackfleet.io.media.frame import FrameMaker
from trackfleet.io.media.layout import read_layout
from trackfleet.io.media.numbering import MAX_REORDER


class Video(Source):
    def __init__(self, url: str, file: IO[bytes], on_progress: Callable[[], None]) -> None:
        self.url, self._file, self._layout = url, file, read_layout(file, url)
        self._on_progress, self._may_skip = on_progress, True
        self._decoder = self._open()
        self._maker = FrameMaker(self._decoder.first)
        self._shape = self._maker.shape(self._decoder.first)
        check_size(url, self._shape[1], self._shape[0])
        self._tick = float(self._decoder.demuxer.stream.time_base or 1)
        self._timeline: _Timeline | None = None
        self._pass = 0

    @property
    def length(self) -> int | None:
        return self._decoder.length

    def describe(self) -> SourceInfo:
        demuxer = self._decoder.demuxer
        stream = demuxer.stream
        fps = float(stream.average_rate or stream.guessed_rate or 0) or None
        frames = self.length or round(((stream.duration or 0) * self._tick or demuxer.seconds) * (fps or 0))
        return SourceInfo(self._shape[1], self._shape[0], max(frames, 1), fps)

    def frame_at(self, seconds: float) -> int:
        if seconds <= 0:
            return 0
        wanted = self._decoder.origin + min(seconds / self._tick, 2.0**62)
        timeline, self._timeline = self._timeline, None  # One that fails half way is not kept.
        try:
            if timeline and not timeline.serves(wanted):
                timeline.decoder.close()
                timeline = None
            timeline = timeline or _Timeline(self._open(), wanted)
            number, overshoot = timeline.nearest(wanted)
        except DamageError as damage:
            raise InputError(f"{self.url} is damaged before {seconds:g} s: {damage}") from None
        self._timeline = timeline
        if overshoot * self._tick > 1.5 / (self.describe().fps or 1):
            last = seconds - overshoot * self._tick
            raise InputError(f"{self.url} has no frame at {seconds:g} s: its last is at {last:.3f} s")
        return number

    def frames(self, first: int = 0, last: int | None = None) -> Iterator[Picture]:
        furthest = max(first, last or 0)
        if furthest and (length := self.length) is not None and furthest >= length:
            raise ended_early(self.url, length, furthest)
        self._pass = this_pass = self._pass + 1
        if first < self._decoder.number:
            self._reopen()
        number = first
        while this_pass == self._pass and (last is None or number <= last):
            taken = self._take(number)
            if taken is None:
                if number <= furthest:
                    raise ended_early(self.url, self._decoder.number, furthest)
                return
            stamp, frame = taken
            check_same_size(f"frame {number} of {self.url}", self._maker.shape(frame), self._shape)
            yield Picture(number, (stamp - self._decoder.origin) * self._tick, self._maker.wrap(frame))
            number += 1

    def close(self) -> None:
        self._pass += 1
        if self._timeline:
            self._timeline.decoder.close()
        self._decoder.close()
        self._file.close()

    def _take(self, number: int) -> tuple[int, av.VideoFrame] | None:
        if self._decoder.broken:
            self._reopen()
        try:
            return self._decoder.take(number)
        except DamageError as damage:
            if not self._decoder.just_skipped:
                raise InputError(f"{self.url} is damaged near frame {self._decoder.number}: {damage}") from None
        self._may_skip = False
        return self._take(number)

    def _reopen(self) -> None:
        decoder = self._open()
        self._decoder.close()
        self._decoder = decoder

    def _open(self) -> Decoder:
        demuxer = Demuxer(self._file, self._layout, self.url, self._on_progress)
        try:
            return Decoder(demuxer, self._may_skip)
        except DamageError as damage:
            raise InputError(f"{self.url} is damaged at its start: {damage}") from None


class _Timeline:
    """The timestamps of consecutive frames, read as far as they have been asked for and kept for the next question."""

    def __init__(self, decoder: Decoder, near: float) -> None:
        self.decoder = decoder
        self._first, self._unread = decoder.stamps(int(near))
        self._stamps = array("q")

    def serves(self, stamp: float) -> bool:
        """Where there is an index, a new timeline is cheaper than reading on."""
        known = self._stamps
        return not self.decoder.jumps or (len(known) > MAX_REORDER and known[0] <= stamp <= known[-1])

    def nearest(self, stamp: float) -> tuple[int, float]:
        """The nearest frame's number, and by how much `stamp` lies beyond the last frame."""
        stamps = self._stamps
        while len(stamps) <= MAX_REORDER or stamps[-1 - MAX_REORDER] < stamp:
            if (following := next(self._unread, None)) is None:
                break
            insort(stamps, following)
        after = bisect_left(stamps, stamp)
        if after == len(stamps) or (after and stamp - stamps[after - 1] < stamps[after] - stamp):
            after -= 1
        return self._first + after, max(stamp - stamps[-1], 0)
