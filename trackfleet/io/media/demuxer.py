"""The packets of a file's video stream, read by an FFmpeg that can open nothing else and hide no damage."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, TypeVar

import av
import av.logging
from av.stream import Discard, Disposition

from trackfleet.errors import InputError
from trackfleet.io.media.base import MAX_PIXELS, check_size, naming_faults
from trackfleet.io.media.layout import Layout

T = TypeVar("T")
Packet = av.Packet

_OPTIONS = {"protocol_whitelist": "none", "max_pixels": str(MAX_PIXELS)}

# Matroska's demuxer skips over damage, and says so only in FFmpeg's log.
_LOGS_DAMAGE = "matroska,webm"
_CUTS_INDEX = "Sample size"  # At an impossible one, MP4's demuxer ends its index early.
_MOST_DELAY_SECONDS = 60
av.logging.set_level(av.logging.get_level() or av.logging.ERROR)
av.logging.set_skip_repeated(False)


class DamageError(Exception):
    """What is wrong with a stream. The decoder adds the file and the frame."""


class Demuxer:
    def __init__(self, file: IO[bytes], layout: Layout, url: str, on_progress: Callable[[], None]) -> None:
        self._url, self._reader, self._on_progress = url, _Reader(file, layout), on_progress
        self.lists_every_frame = layout.lists_every_frame
        # Only formats in which damage can be told. Playlists and scripts, which name other files, must stay out.
        kind = "mpegts" if layout.transport_packet else None
        options = {**_OPTIONS, "format_whitelist": kind or "mov,matroska,avi"}
        try:
            self._container = self._call(partial(av.open, self._reader, "r", kind, options=options))
        except (DamageError, av.error.MemoryError) as damage:  # A spoilt count asks for more memory than exists.
            raise InputError(
                f"{url} is damaged, or is not an MP4, MOV, MKV, WebM, AVI or MPEG-TS video: {damage}"
            ) from None
        videos = [video for video in self._container.streams.video if Disposition.attached_pic not in video.disposition]
        if not videos:
            raise InputError(f"{url} has no video stream")
        self.stream = max(videos, key=lambda video: Disposition.default in video.disposition)
        if not self.stream.cctx:
            raise InputError(f"{url} uses a video codec that cannot be decoded")
        check_size(url, self.stream.cctx.width, self.stream.cctx.height)
        index, tick = self.stream.index_entries, self.stream.time_base or 1
        # One spoilt time of showing shifts all the others, most of them out of the edit list.
        if self.lists_every_frame and len(index) and index[-1].timestamp * tick < -_MOST_DELAY_SECONDS:
            raise InputError(f"{url} is damaged: its timestamps are impossible")
        for other in self._container.streams:
            if other is not self.stream:
                other.discard = Discard.all
        self.format: str = self._container.format.name.partition(",")[0]
        self.seconds = (self._container.duration or 0) / av.time_base

    def packets(self, near: int | None = None) -> Iterator[Packet]:
        """From the present position, or from a keyframe at or before the timestamp `near`."""
        if near is not None:
            self._call(partial(self._container.seek, near, stream=self.stream))
        read = partial(next, self._container.demux(self.stream), None)
        while (packet := self._call(read)) is not None:
            if packet.is_corrupt:
                raise DamageError("part of its data is missing")
            if packet.size:
                yield packet

    def decode(self, packet: Packet | None) -> list[av.VideoFrame]:
        """The frames that are complete after this packet, or after the last."""
        return self._call(partial(self.stream.cctx.decode, packet))

    def close(self) -> None:
        self._container.close()

    def _call(self, operation: Callable[[], T]) -> T:
        with av.logging.Capture() as log:
            try:
                result = operation()
            except av.FFmpegError as error:
                if isinstance(error, MemoryError):
                    raise
                raise DamageError(error.strerror) from None
            finally:
                if self._reader.fault:
                    with naming_faults(self._url):
                        raise self._reader.fault
                for _, speaker, message in log:
                    if "exceeds specified max pixel count" in message:
                        raise InputError(f"{self._url} is over the limit of {MAX_PIXELS:,} pixels a frame")
                    if speaker == _LOGS_DAMAGE or message.startswith(_CUTS_INDEX):
                        raise DamageError(message.strip())
        self._on_progress()
        return result


class _Reader:
    """A position of its own in a shared file. It keeps a fault for later, as FFmpeg's callbacks cannot pass one on."""

    def __init__(self, file: IO[bytes], layout: Layout) -> None:
        self._file, self._layout, self._size, self._position = file, layout, layout.size, 0
        self.fault: BaseException | None = None

    def read(self, count: int) -> bytes:
        if self.fault or not 0 <= self._position < self._size:
            return b""
        try:
            self._file.seek(self._position)
            data = self._file.read(count)
            if not self._layout.is_in_step(data, self._position):
                raise DamageError(f"packets are broken after byte {self._position:,}")
        except BaseException as fault:
            self.fault = fault
            return b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position
