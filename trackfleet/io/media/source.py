"""Open a video, a folder of images or a zip of images, or tell whether it has changed."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import av
import cv2
import numpy as np

from trackfleet.errors import InputError
from trackfleet.io.media.base import Picture, Source, SourceInfo, ended_early
from trackfleet.io.storage import Storage, join

__all__ = ["Picture", "Source", "SourceInfo", "Stamp", "open_source", "stamp"]


class Stamp(NamedTuple):
    version: str
    size: int
    frames: int | None


class _Plain(Source):
    def __init__(self, url: str, storage: Storage) -> None:
        self.url, self._storage = url, storage
        self._names = None
        if storage.info(url).is_folder:
            self._names = sorted(e.name for e in storage.list(url) if e.name.endswith((".jpg", ".png")))

    @property
    def length(self) -> int | None:
        return len(self._names) if self._names else None

    def describe(self) -> SourceInfo:
        height, width = next(self.frames()).frame.shape[:2]
        if self._names:
            return SourceInfo(width, height, len(self._names), None)
        with av.open(self._storage.open(self.url)) as container:
            stream = container.streams.video[0]
            return SourceInfo(width, height, stream.frames, float(stream.average_rate or 30))

    def frame_at(self, seconds: float) -> int:
        return min(self.frames(), key=lambda picture: abs((picture.time or 0) - seconds)).index

    def frames(self, first: int = 0, last: int | None = None) -> Iterator[Picture]:
        count = 0
        for count, picture in enumerate(self._all(), 1):
            if count > first:
                yield picture
            if picture.index == last:
                return
        if last is not None or count <= first:
            raise ended_early(self.url, count, last or first)

    def _all(self) -> Iterator[Picture]:
        if self._names:
            for index, name in enumerate(self._names):
                data = np.frombuffer(self._storage.read(join(self.url, name)), np.uint8)
                yield Picture(index, None, cv2.imdecode(data, cv2.IMREAD_COLOR_RGB))
            return
        try:
            with av.open(self._storage.open(self.url)) as container:
                container.streams.video[0].thread_count = 1
                for index, frame in enumerate(container.decode(video=0)):
                    yield Picture(index, frame.time, frame.to_ndarray(format="rgb24", threads=1))
        except av.FFmpegError as error:
            raise InputError(f"{self.url}: {error.strerror}") from None

    def close(self) -> None:
        pass


def open_source(url: str, storage: Storage) -> Source:
    try:
        return _Plain(url, storage)
    except OSError as error:
        raise InputError(f"cannot read {url}: {error.strerror}") from None


def stamp(url: str, storage: Storage) -> Stamp:
    try:
        entry = storage.info(url)
    except OSError as error:
        raise InputError(f"cannot read {url}: {error.strerror}") from None
    if not entry.is_folder:
        return Stamp(entry.version, entry.size, None)
    images = sorted(storage.list(url))
    return Stamp(hashlib.sha256(repr(images).encode()).hexdigest(), sum(image.size for image in images), len(images))
