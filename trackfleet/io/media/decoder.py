"""One forward pass over a video, which decodes no more than the wanted frames need."""

import heapq
from collections import deque
from collections.abc import Iterator

import av

from trackfleet.io.media.base import MAX_PIXELS
from trackfleet.io.media.demuxer import DamageError, Demuxer
from trackfleet.io.media.numbering import MAX_REORDER, Coded, PacketReader

_MAX_QUEUED_BYTES = 16 << 20
_PACKET_OVERHEAD_BYTES = 2048
_ONE_FRAME_A_PACKET = {"av1", "dnxhd", "ffv1", "hevc", "mjpeg", "mpeg2video", "png", "prores", "vp9"}


class Decoder:
    """Frame n is the nth that a plain decode from the start gives. `number` is that of the next frame to be taken."""

    def __init__(self, demuxer: Demuxer, may_skip: bool) -> None:
        self.demuxer, self._codec = demuxer, demuxer.stream.cctx
        self._codec.thread_count = 1
        # H.264's decoder marks damaged frames. Told to stop at errors, it also stops at harmless ones in metadata.
        detection = "crccheck" if self._codec.name == "h264" else "crccheck+explode"
        self._codec.options = {"max_pixels": str(MAX_PIXELS), "err_detect": detection}
        self._reader = PacketReader(demuxer)
        self._queue: deque[Coded] = deque()
        self._queued_bytes = 0
        self._awaited: list[int] = []
        self._ready: deque[av.VideoFrame] = deque()
        self._finished = self._reorders = False
        self._latest_stamp: int | None = None
        self._skipped_to: int | None = None
        self.number = 0
        self.broken = False
        """Whether `take` has failed, after which the count of frames cannot be trusted."""

        self._start = self._enqueue()
        while not self._ready and self._decode_next():
            pass
        if not self._ready or not self._start:
            raise DamageError("no frame can be decoded")
        self.first = self._ready[0]
        # Leading frames that refer to a part that was cut off are not shown, and have no number.
        while self._start.leading and self._awaited and self._awaited[0] < min(self._start.stamp, self.first.pts or 0):
            heapq.heappop(self._awaited)
            self._reader.disown()
        self.origin = self._awaited[0] if self._awaited else 0
        """The first frame's timestamp."""
        self._countable = self._gives_one_frame_a_packet()
        self._skips = may_skip and self._countable

    @property
    def length(self) -> int | None:
        return self._reader.length if self._countable else None

    @property
    def jumps(self) -> bool:
        return self._skips and self._reader.jumps

    @property
    def just_skipped(self) -> bool:
        """Whether a fault may be due to starting at a false keyframe, as in video that is refreshed gradually."""
        return self._skipped_to is not None and self.number - self._skipped_to < MAX_REORDER

    def take(self, first: int = 0) -> tuple[int, av.VideoFrame] | None:
        """The next frame numbered `first` or higher, with its timestamp, or None at the end."""
        self.broken = True
        taken = self._take(first)
        self.broken = False
        return taken

    def _take(self, first: int) -> tuple[int, av.VideoFrame] | None:
        while True:
            if self.number < first and self._skips and self._knows_order():
                self._skip_towards(first)
            if self._ready:
                frame = self._ready.popleft()
                stamp = self._stamp_of(frame)
                self.number += 1
                if self.number > first:
                    return stamp, frame
            elif not self._decode_next():
                if self._awaited and self._countable:
                    raise DamageError(f"{len(self._awaited)} of its frames cannot be decoded")
                return None

    def stamps(self, near: int) -> tuple[int, Iterator[int]]:
        """The timestamps of all frames from some frame before `near` on, in decoding order, and that frame's number.

        This uses up a new decoder.
        """
        if not self._skips:
            return 0, (stamp for stamp, _ in iter(self.take, None))
        if self._reader.jump_before_stamp(near) and (key := self._reader.read()):
            self._awaited, self._queue = [], deque([key])
            self.number = key.total - sum(part.shown for part in (key, *key.leading))
        return self.number, self._remaining_stamps()

    def close(self) -> None:
        self._reader.close()
        self.demuxer.close()

    def _remaining_stamps(self) -> Iterator[int]:
        yield from self._awaited
        while coded := (self._queue.popleft() if self._queue else self._reader.read()):
            yield from (part.stamp for part in (coded, *coded.leading) if part.shown)

    def _gives_one_frame_a_packet(self) -> bool:
        codec = self._codec.codec.canonical_name
        if codec == "h264":  # Each field of an interlaced frame may have a packet of its own.
            return not self.first.interlaced_frame
        if codec == "mpeg4":  # A packet of a few bytes is a placeholder without a picture.
            return self._reader.indexed and all(entry.size > 8 for entry in self.demuxer.stream.index_entries)
        return codec in _ONE_FRAME_A_PACKET

    def _knows_order(self) -> bool:
        """Whether timestamps show which packets lead a keyframe. Some files give B-frames none, or false ones."""
        while self._codec.has_b_frames and not self._reorders:
            if len(self._queue) >= MAX_REORDER or not self._enqueue():
                return False
        return True

    def _stamp_of(self, frame: av.VideoFrame) -> int:
        if frame.is_corrupt:
            raise DamageError("its picture is incomplete")
        if not self._countable and self._reader.stores_times and frame.pts is not None:
            while self._awaited and self._awaited[0] <= frame.pts:
                heapq.heappop(self._awaited)
            return frame.pts
        if not self._awaited:
            raise DamageError("it has more frames than packets")
        stamp = heapq.heappop(self._awaited)
        if frame.pts != stamp and self._reader.stores_times and (self._reorders or not self._codec.has_b_frames):
            raise DamageError("a frame is missing or out of order")
        return stamp

    def _skip_towards(self, wanted: int) -> None:
        """Read ahead without decoding, and drop all that comes before the last keyframe that will do."""
        before, self._skipped_to = self._skipped_to, self.number
        if self._reader.jump_before_frame(wanted):
            while (coded := self._reader.read()) and coded.start is None:
                pass
            if not coded or coded.start is None or coded.start > wanted:
                raise DamageError("its index is wrong")
            self._restart(coded, coded.start)
        else:
            self._skipped_to = before
        while self._queued_bytes < _MAX_QUEUED_BYTES and not (self._queue and self._queue[-1].total > wanted):
            if not (coded := self._enqueue()):
                return
            if coded.start is not None and self.number < coded.start <= wanted:
                self._restart(coded, coded.start)

    def _restart(self, key: Coded, number: int) -> None:
        self._codec.flush_buffers()
        self._start = key._replace(leading=tuple(part._replace(shown=False) for part in key.leading))
        self._queue, self._queued_bytes = deque([self._start]), _weight(key)
        self._awaited.clear()
        self._ready.clear()
        self.number = self._skipped_to = number

    def _enqueue(self) -> Coded | None:
        coded = self._reader.read()
        if coded:
            self._queue.append(coded)
            self._queued_bytes += _weight(coded)
            going_back = self._latest_stamp is not None and coded.stamp < self._latest_stamp
            self._reorders |= going_back or bool(coded.leading)
            self._latest_stamp = coded.stamp
        return coded

    def _decode_next(self) -> bool:
        if self._finished:
            return False
        if self._queue or self._enqueue():
            coded = self._queue.popleft()
            self._queued_bytes -= _weight(coded)
            for part in (coded, *coded.leading):
                if part.shown:
                    heapq.heappush(self._awaited, part.stamp)
                try:
                    self._accept(self.demuxer.decode(part.packet))
                except DamageError:
                    if part is coded or coded is not self._start:
                        raise
        else:
            self._finished = True
            self._accept(self.demuxer.decode(None))
        return True

    def _accept(self, frames: list[av.VideoFrame]) -> None:
        """Keep all but the leading frames of a keyframe that was skipped to."""
        if self._start and self.number == self._skipped_to:
            leading = {part.stamp for part in self._start.leading}
            frames = [frame for frame in frames if frame.pts not in leading]
        self._ready.extend(frames)


def _weight(coded: Coded) -> int:
    return coded.packet.size + _PACKET_OVERHEAD_BYTES
