"""Folders and zips of images."""

import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import IO

from trackfleet.errors import InputError
from trackfleet.io.media.base import Picture, Source, SourceInfo, check_same_size, ended_early, naming_faults
from trackfleet.io.media.naming import frame_names
from trackfleet.io.media.stills import decode_image
from trackfleet.io.storage import Entry, Storage, join

MAX_IMAGE_BYTES = 1 << 29
"""The size of the largest frame, uncompressed, with four channels of 16 bits."""


class _Images(Source):
    def __init__(self, url: str, images: Sequence[Entry]) -> None:
        self.url, self._images = url, images
        self._shape: tuple[int, ...] | None = None
        self._files: Generator[bytes] | None = None

    @abstractmethod
    def _read(self, images: Sequence[Entry]) -> Generator[bytes]: ...

    @property
    def length(self) -> int:
        return len(self._images)

    def describe(self) -> SourceInfo:
        height, width = (self._shape or next(self.frames(0, 0)).frame.shape)[:2]
        return SourceInfo(width, height, self.length, None)

    def frame_at(self, seconds: float) -> int:
        raise InputError(f"{self.url} holds images, which have no times: give first_frame and last_frame")

    def frames(self, first: int = 0, last: int | None = None) -> Iterator[Picture]:
        if (furthest := max(first, last or 0)) >= self.length:
            raise ended_early(self.url, self.length, furthest)
        images = self._images[first : None if last is None else last + 1]
        for image in images:
            if image.size > MAX_IMAGE_BYTES:
                raise InputError(f"{join(self.url, image.name)} is over the limit of {MAX_IMAGE_BYTES:,} bytes a frame")
        self._stop_reading()
        with closing(self._read(images)) as files:
            self._files = files
            for index, image in enumerate(images, first):
                where = join(self.url, image.name)
                with naming_faults(where):
                    data = next(files, None)
                if data is None:
                    return
                pixels = decode_image(data, where)
                self._shape = self._shape or pixels.shape
                check_same_size(where, pixels.shape, self._shape)
                yield Picture(index, None, pixels)

    def close(self) -> None:
        self._stop_reading()

    def _stop_reading(self) -> None:
        if self._files:
            self._files.close()


class ImageFolder(_Images):
    def __init__(self, url: str, storage: Storage, listing: Sequence[Entry]) -> None:
        super().__init__(url, frames_among(listing, url))
        self._storage = storage

    def _read(self, images: Sequence[Entry]) -> Generator[bytes]:
        return self._storage.read_ahead(self.url, images)


class ImageZip(_Images):
    def __init__(self, url: str, file: IO[bytes]) -> None:
        try:
            self._file, self._archive = file, zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
            raise InputError(f"{url} is a zip that is damaged or cut short") from None
        listing = [Entry(item.filename, item.is_dir(), item.file_size, "") for item in self._archive.infolist()]
        super().__init__(url, frames_among(listing, url))
        folders = sorted({image.name.rpartition("/")[0] for image in self._images})
        if len(folders) > 1:
            raise InputError(f"{url} holds images in more than one folder, such as {folders[0]} and {folders[1]}")

    def _read(self, images: Sequence[Entry]) -> Generator[bytes]:
        for image in images:
            try:
                with self._archive.open(image.name) as member:
                    data = member.read(image.size + 1)
            # A RuntimeError stands for a password or an unknown kind of compression.
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
                raise InputError(f"{join(self.url, image.name)} cannot be unpacked: {error}") from None
            yield data

    def close(self) -> None:
        super().close()
        self._file.close()


def frames_among(listing: Sequence[Entry], url: str) -> list[Entry]:
    files = {entry.name: entry for entry in listing if not entry.is_folder}
    return [files[name] for name in frame_names(files, url)]
