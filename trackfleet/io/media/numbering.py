"""Frame numbers for packets, without decoding them: what makes a jump land on the exact frame.

Packets come in decoding order, and frames are numbered in the order shown. The two agree at a keyframe, but for its
leading packets, which follow it in the file and are shown before it.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from trackfleet.io.media.demuxer import DamageError, Demuxer, Packet

MAX_REORDER = 32
"""A frame is shown at most this many places from where it is decoded."""


class Coded(NamedTuple):
    packet: Packet
    stamp: int
    """When it is shown, in the stream's time base."""
    shown: bool
    """False for what an edit list cuts off, which is decoded only because other frames refer to it."""
    leading: tuple["Coded", ...]
    total: int
    """How many frames are shown of all packets up to and including this one and its leading ones."""

    @property
    def start(self) -> int | None:
        """Its frame's number, if decoding can begin here."""
        return self.total - 1 if self.shown and self.packet.is_keyframe else None


class PacketReader:
    """Numbers a demuxer's packets from the first keyframe on, and jumps where the file has an index of all frames."""

    def __init__(self, demuxer: Demuxer) -> None:
        self._demuxer, self._index = demuxer, demuxer.stream.index_entries
        self._position = self._total = self._stamp = 0
        self._unshown_at_start = 0
        self.stores_times = demuxer.format != "avi"
        """AVI stores no time of showing, so its frames take the packets' times in turn."""
        self.indexed = demuxer.lists_every_frame
        self._coded = self._number(self._from_keyframe(demuxer.packets()))

    def read(self) -> Coded | None:
        return next(self._coded, None)

    def close(self) -> None:
        """Break the reference cycle through the generator, which would keep the decoder's frames in memory."""
        self._coded = iter(())

    def disown(self) -> None:
        """Stop counting one of the packets that were read."""
        self._unshown_at_start += 1
        self._total -= 1

    @property
    def length(self) -> int | None:
        return self._shown_before(len(self._index)) if self.indexed else None

    @cached_property
    def jumps(self) -> bool:
        """An edit list of several parts leaves the index out of order, and then it cannot be searched."""
        return self.indexed and all(one.timestamp < other.timestamp for one, other in pairwise(self._index))

    def jump_before_frame(self, number: int) -> bool:
        """Move to a keyframe numbered `number` or lower, if that is well ahead. Says whether it moved."""
        if number - self._total <= MAX_REORDER or not self.jumps:
            return False
        position = bisect_left(range(len(self._index) - 1), number - MAX_REORDER, key=self._shown_before)
        return self.jump_before_stamp(self._index[position].timestamp)

    def jump_before_stamp(self, stamp: int) -> bool:
        if not self.jumps:
            return False
        # FFmpeg may land one keyframe early, so that one too has to be ahead.
        key = self._index.search_timestamp(stamp)
        if key < 0 or self._index.search_timestamp(self._index[key].timestamp - 1) <= self._position:
            return False
        packets = self._demuxer.packets(near=stamp)
        first = next(packets, None)
        position = -1 if first is None else self._index.search_timestamp(first.dts or 0, any_frame=True)
        if first is None or position <= 0 or not first.is_keyframe:
            raise DamageError("its index is wrong")
        self._position, self._total = position, self._shown_before(position)
        self._coded = self._number(chain([first], packets))
        return True

    def _from_keyframe(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        for packet in packets:
            if packet.is_keyframe:
                return chain([packet], packets)
            stamp = (packet.dts if self.indexed else packet.pts) or 0
            key = self._index.search_timestamp(stamp)
            if key >= 0 and self._index[key].timestamp == stamp:
                raise DamageError("its first keyframe cannot be read")
            self._position += 1
            self._unshown_at_start += not packet.is_discard
        return packets

    def _number(self, packets: Iterator[Packet]) -> Iterator[Coded]:
        key: Coded | None = None
        for packet in packets:
            if self.indexed and not self._is_listed(packet, self._position):
                raise DamageError("its packets do not match its index")
            self._position += 1
            stamp = packet.pts if self.stores_times else packet.dts
            self._stamp = self._stamp + (packet.duration or 1) if stamp is None else stamp
            shown = not packet.is_discard
            if key and self._stamp < key.stamp and len(key.leading) < MAX_REORDER:
                self._total += shown
                key = key._replace(leading=(*key.leading, Coded(packet, self._stamp, shown, (), 0)), total=self._total)
                continue
            if key:
                yield key
            self._total += shown
            coded = Coded(packet, self._stamp, shown, (), self._total)
            key = coded if packet.is_keyframe else None
            if not key:
                yield coded
        if key:
            yield key
        if self.indexed and self._position < len(self._index):
            raise DamageError("it ends before its index does")

    def _is_listed(self, packet: Packet, position: int) -> bool:
        """AVI lists where a packet's 8-byte header begins."""
        return position < len(self._index) and (packet.pos or 0) - self._index[position].pos in (0, 8)

    def _shown_before(self, position: int) -> int:
        return position - bisect_left(self._discarded, position) - self._unshown_at_start

    @cached_property
    def _discarded(self) -> list[int]:
        return [position for position, entry in enumerate(self._index) if entry.is_discard]
