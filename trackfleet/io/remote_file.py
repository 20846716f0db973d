"""An object in a store as a seekable file."""

import io
import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import lru_cache
from typing import Any

BLOCK_BYTES = 1 << 20
_BLOCKS_AHEAD = 2


class RemoteFile(io.RawIOBase):
    """Keeps its last few blocks, since a video's index and its packets lie far apart, and reads on ahead of a scan.

    Both functions take a range of bytes. `start_reading` may give None, or a future of None, and `read` then steps in.
    """

    def __init__(
        self,
        size: int,
        read: Callable[[int, int], bytes],
        start_reading: Callable[[int, int], Future[bytes | None] | None],
    ) -> None:
        self._size, self._read, self._start_reading = size, read, start_reading
        self._position, self._latest = 0, -2
        self._ahead: dict[int, Future[bytes | None] | None] = {}
        self._block = lru_cache(6)(self._fetch)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        number, offset = divmod(self._position, BLOCK_BYTES)
        data = self._block(number)[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._block.cache_clear()
        self._ahead.clear()
        super().close()

    def _fetch(self, number: int) -> memoryview:
        started = self._ahead.get(number)
        following = range(number + 1, number + 1 + _BLOCKS_AHEAD) if number == self._latest + 1 else ()
        self._ahead = {
            block: self._ahead.get(block) or self._start_reading(*self._range(block))
            for block in following
            if block * BLOCK_BYTES < self._size
        }
        self._latest = number
        start, end = self._range(number)
        data = (started and started.result()) or self._read(start, end)
        if len(data) != end - start:
            raise OSError("it changed while it was being read")
        return memoryview(data)

    def _range(self, number: int) -> tuple[int, int]:
        return number * BLOCK_BYTES, min((number + 1) * BLOCK_BYTES, self._size)
