"""Looks at a collection's files from the workers: have they changed, and how much work do they hold?"""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from trackfleet.cluster.capacity import Needs
from trackfleet.cluster.pulse import Pulse
from trackfleet.errors import InputError, JobStoppedError, describe
from trackfleet.io.clips import Clip
from trackfleet.io.media.source import SourceInfo, Stamp, open_source, stamp
from trackfleet.io.retries import is_waiting_for_store
from trackfleet.io.storage import Storage, is_local

if TYPE_CHECKING:
    from trackfleet.cluster.pool import Pool

_LARGEST_CHUNK = 4000
_FEW_SOURCES = 1000
_SMALL_BYTES = 1 << 20
_DESCRIBE_STALL_SECONDS = 20.0


class Survey(NamedTuple):
    stamps: dict[str, Stamp | str]
    """For each source and truth file, its stamp or why it has none."""

    def problem(self, clip: Clip) -> str | None:
        return clip.problem or next((found for found in self._of(clip) if isinstance(found, str)), None)

    def digest(self, clip: Clip) -> str:
        """Changes with everything about a clip that can change its results."""
        asked = (clip.box, clip.first_frame, clip.last_frame, clip.start_time, clip.end_time, clip.omit)
        versions = [found.version for found in self._of(clip) if isinstance(found, Stamp)]
        inputs = (clip.source, clip.truth and tuple(clip.truth), asked, versions)
        return hashlib.blake2b(repr(inputs).encode(), digest_size=8).hexdigest()

    def _of(self, clip: Clip) -> list[Stamp | str]:
        return [self.stamps[url] for url in _files(clip)]


def survey(pool: "Pool", clips: Sequence[Clip], storage: Storage, stall_seconds: float) -> Survey:
    urls = list(dict.fromkeys(url for clip in clips if not clip.problem for url in _files(clip)))
    return Survey(_spread(pool, _stamp, urls, storage, stall_seconds, optional=False))


def describe_sources(
    pool: "Pool", stamps: dict[str, Stamp], storage: Storage, stall_seconds: float
) -> dict[str, SourceInfo | None]:
    """The headers of the videos for which it is worth reading them. They only size the work, so any may be missing."""
    videos = [url for url, found in stamps.items() if found.frames is None]
    if len(videos) > _FEW_SOURCES:
        videos = [url for url in videos if stamps[url].size > _SMALL_BYTES]
    return _spread(pool, _describe, videos, storage, min(stall_seconds, _DESCRIBE_STALL_SECONDS), optional=True)


def _files(clip: Clip) -> tuple[str, ...]:
    return (clip.source, *clip.truth.urls) if clip.truth else (clip.source,)


def _spread(
    pool: "Pool", look: Callable[..., Any], urls: list[str], storage: Storage, stall_seconds: float, optional: bool
) -> dict[str, Any]:
    size = min(len(urls) // max(pool.slots(Needs()), 1) + 1, _LARGEST_CHUNK)
    chunks = [urls[at : at + size] for at in range(0, len(urls), size)]
    answers = pool.map(_look_at_each, [(look, chunk, storage) for chunk in chunks], stall_seconds, optional=optional)
    found: dict[str, Any] = {}
    for chunk, answer in zip(chunks, answers, strict=True):
        found.update(zip(chunk, answer or (), strict=False))
    return found


def _look_at_each(pulse: Pulse, look: Callable[[str, Storage], Any], urls: list[str], storage: Storage) -> list[Any]:
    pulse.is_excused = is_waiting_for_store

    def one(url: str) -> Any:
        pulse.step()
        return look(url, storage)

    if all(map(is_local, urls)):
        return list(map(one, urls))
    with ThreadPoolExecutor(32) as threads:
        return list(threads.map(one, urls))


def _stamp(url: str, storage: Storage) -> Stamp | str:
    try:
        return stamp(url, storage)
    except JobStoppedError:
        raise
    except Exception as error:
        return describe(error)


def _describe(url: str, storage: Storage) -> SourceInfo | None:
    try:
        with open_source(url, storage) as source:
            return source.describe()
    except InputError:
        return None
