"""Open a video, a folder of images or a zip of images, or tell whether it has changed."""

import hashlib
import posixpath
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from trackfleet.io.media.base import Picture, Source, SourceInfo, naming_faults
from trackfleet.io.media.images import ImageFolder, ImageZip, frames_among
from trackfleet.io.media.video import Video
from trackfleet.io.storage import Entry, Storage, is_local

__all__ = ["Picture", "Source", "SourceInfo", "Stamp", "open_source", "stamp"]


class Stamp(NamedTuple):
    version: str
    """Changes whenever the source does."""
    size: int
    frames: int | None
    """Known only for a folder."""


def open_source(url: str, storage: Storage, on_progress: Callable[[], None] = lambda: None) -> Source:
    """The kind of source is told from its content. A source is used by one thread at a time.

    `on_progress` is called for each packet of a video, so that a long way to a range's first frame is not a hang.
    """
    with naming_faults(url), ExitStack() as on_failure:
        found = _look_up(url, storage)
        if isinstance(found, list):
            return ImageFolder(url, storage, found)
        file = on_failure.enter_context(storage.open(url, found.size))
        source = ImageZip(url, file) if file.read(4) in (b"PK\3\4", b"PK\5\6") else Video(url, file, on_progress)
        on_failure.pop_all()
        return source


def stamp(url: str, storage: Storage) -> Stamp:
    """Reads no file. For a folder, only its frames count."""
    with naming_faults(url):
        found = _look_up(url, storage)
    if not isinstance(found, list):
        return Stamp(found.version, found.size, None)
    images = frames_among(found, url)
    digest = hashlib.sha256(repr([(image.name, image.version) for image in images]).encode())
    return Stamp(digest.hexdigest(), sum(image.size for image in images), len(images))


def _look_up(url: str, storage: Storage) -> Entry | list[Entry]:
    """A file, or the listing of a folder. A remote name without a suffix is listed at once, to save two requests."""
    name = posixpath.basename(url)
    if not is_local(url) and "." not in name:
        with suppress(OSError):
            listing = storage.list(url)
            if listing:  # That of a file is empty.
                return listing
    entry = storage.info(url)
    return storage.list(url) if entry.is_folder else entry
