"""The outermost structure of a video file, which shows a cut that FFmpeg would take for the end."""

import os
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

from trackfleet.errors import InputError

_FIRST_BOXES = (b"ftyp", b"styp", b"moov", b"mdat", b"wide", b"free", b"skip")
_MATROSKA_HEADER, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_ESSENTIAL = (b"moov", b"moof", b"mdat", b"RIFF", _MATROSKA_SEGMENT)
_GARBAGE = b""
_TRANSPORT_SYNC, _TRANSPORT_PACKET = b"\x47", 188


class Layout(NamedTuple):
    size: int
    lists_every_frame: bool
    """Whether FFmpeg has an entry for each frame as soon as the file is open."""
    transport_packet: int = 0
    """The size of a packet, if this is MPEG-TS."""

    def is_in_step(self, data: bytes, start: int) -> bool:
        """Whether each MPEG-TS packet in the bytes from `start` has its sync byte. FFmpeg skips those without."""
        if not (packet := self.transport_packet):
            return True
        return not data[(packet - _TRANSPORT_PACKET - start) % packet :: packet].strip(_TRANSPORT_SYNC)


def read_layout(file: IO[bytes], url: str) -> Layout:
    """Raises InputError where the file ends before its headers say that it does."""
    size = file.seek(0, os.SEEK_END)
    if not size:
        raise InputError(f"{url} is empty")
    head = _read(file, 0, 1024)
    kinds = set()
    for kind, end in _parts(file, head, size):
        if end > size and kind in _ESSENTIAL:
            raise InputError(f"{url} is cut short: it has {size:,} bytes of at least {end:,}")
        kinds.add(kind)
    if _GARBAGE in kinds and kinds & {b"moof", b"RIFF"}:
        raise InputError(f"{url} is damaged: its parts do not follow one another")
    if b"mdat" in kinds and b"moov" not in kinds:
        raise InputError(f"{url} is cut short or was never finished: its index (the moov box) is missing")
    # MPEG-TS declares no length, but consists of whole packets. Camcorders put four bytes before each.
    for packet in (_TRANSPORT_PACKET, _TRANSPORT_PACKET + 4):
        if head[packet - _TRANSPORT_PACKET :: packet][:4] == _TRANSPORT_SYNC * 4:
            if size % packet:
                raise InputError(f"{url} is cut short: it ends inside a packet")
            return Layout(size, False, packet)
    read_as_needed = {b"moof", b"sidx"} <= kinds
    return Layout(size, b"idx1" in kinds or (b"moov" in kinds and not read_as_needed))


def _parts(file: IO[bytes], head: bytes, size: int) -> Iterator[tuple[bytes, int]]:
    """The kind and the end of each part."""
    if head[4:8] in _FIRST_BOXES:
        yield from _boxes(file, size)
    elif head.startswith(b"RIFF"):
        yield from _chunks(file, size)
    elif head.startswith(_MATROSKA_HEADER) and (start := head.find(_MATROSKA_SEGMENT, 0, 256) + 4) > 4:
        digits = 9 - head[start : start + 1].ljust(1, b"\xff")[0].bit_length()
        unknown = (1 << 7 * digits) - 1  # As written by a live recording.
        length = int.from_bytes(head[start : start + digits]) & unknown
        yield _MATROSKA_SEGMENT, size if length == unknown else start + digits + length


def _boxes(file: IO[bytes], size: int) -> Iterator[tuple[bytes, int]]:
    """Of MP4 and MOV."""
    start = 0
    while start + 8 <= size:
        length, kind, long_length = struct.unpack(">I4sQ", _read(file, start, 16))
        length = {0: size - start, 1: long_length}.get(length, length)
        if length < 8 or not kind.isalnum():
            yield _GARBAGE, size
            return
        start += length
        yield kind, start


def _chunks(file: IO[bytes], size: int) -> Iterator[tuple[bytes, int]]:
    """Of AVI, with the chunks directly inside each RIFF."""
    start = riff_end = 0
    while start + 8 <= size:
        kind, length = struct.unpack("<4sI", _read(file, start, 8))
        end = start + 8 + length
        if kind == b"RIFF":
            if length in (0, 0xFFFFFFFF):  # A file written to a pipe has no lengths.
                return
            start, riff_end = start + 12, end
        elif start + 8 > riff_end:
            return
        elif kind.isalnum() and end <= size:
            start = end + length % 2
        else:
            yield _GARBAGE, size
            return
        yield kind, end


def _read(file: IO[bytes], start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count).ljust(count, b"\0")
