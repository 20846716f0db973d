"""What the dataset adapters share: folders that are listed once, and many at a time."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from typing import TypeVar

from trackfleet.errors import InputError, UsageError, cannot_read
from trackfleet.io.cells import decode, listed, read_file
from trackfleet.io.clips import Clip
from trackfleet.io.media.naming import IMAGE_SUFFIXES, frame_names
from trackfleet.io.storage import Storage, is_local, join
from trackfleet.io.truth import read_flags

T = TypeVar("T")
R = TypeVar("R")

THREADS = 32
_NOT_CONTENT = (".", "__MACOSX", "lost+found", "$RECYCLE.BIN", "System Volume Information")
_MAX_INDEX_BYTES = 16 << 20


@dataclass(frozen=True)
class Folder:
    """The names in one folder, without hidden ones. A folder that does not exist is empty."""

    url: str
    storage: Storage
    files: frozenset[str]
    folders: frozenset[str]

    @classmethod
    def at(cls, url: str, storage: Storage) -> "Folder":
        try:
            entries = [entry for entry in storage.list(url) if not entry.name.startswith(_NOT_CONTENT)]
        except (FileNotFoundError, NotADirectoryError):
            entries = []
        except OSError as error:
            raise InputError(cannot_read(url, error)) from None
        files = frozenset(entry.name for entry in entries if not entry.is_folder)
        return cls(url, storage, files, frozenset(entry.name for entry in entries if entry.is_folder))

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    def path(self, *names: str) -> str:
        return join(self.url, *names)

    def child(self, *names: str) -> "Folder":
        return Folder.at(self.path(*names), self.storage)

    def text(self, name: str) -> str:
        return decode(read_file(self.path(name), self.storage, _MAX_INDEX_BYTES), self.path(name))

    def stems(self, suffix: str) -> list[str]:
        return sorted(name[: -len(suffix)] for name in self.files if name.lower().endswith(suffix))

    @property
    def has_frames(self) -> bool:
        """Whether some image is named by a number alone, as in every dataset."""
        return any(name.lower().endswith(IMAGE_SUFFIXES) and name.partition(".")[0].isdecimal() for name in self.files)

    def image_numbers(self) -> list[int]:
        """The number in each frame's name, in the order in which the frames are shown."""
        if not any(name.lower().endswith(IMAGE_SUFFIXES) for name in self.files):
            return []
        return [int(re.findall(r"\d+", f"0 {name}")[-1]) for name in frame_names(self.files, self.url)]

    def positions(self, first: int, last: int) -> tuple[int, int]:
        """Where the images numbered `first` and `last` are. Without any image, where a whole folder would have them."""
        numbers = self.image_numbers()
        if not numbers:
            return first - 1, last - 1
        if (count := len({n for n in numbers if first <= n <= last})) != last - first + 1 or first > last:
            raise InputError(f"{self.url} should hold the images numbered {first} to {last}, but has {count} of them")
        return numbers.index(first), numbers.index(last)

    def attributes(self, name: str, order: Sequence[str]) -> tuple[str, ...]:
        """The attributes set in a file of one flag for each of `order`, if there is such a file."""
        if name not in self.files:
            return ()
        flags = read_flags(self.path(name), self.storage)
        if len(flags) != len(order):
            raise InputError(f"{self.path(name)} has {len(flags)} flags for {len(order)} attributes")
        return tuple(compress(order, flags))

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`work` on every item, in order. A store answers many requests in the time of one, a disk far fewer."""
        with ThreadPoolExecutor(4 if is_local(self.url) else THREADS) as pool:
            return list(pool.map(work, items))

    def complete(self, finish: Callable[[Clip], Clip], clips: Iterable[Clip]) -> list[Clip]:
        """Each clip with what `finish` reads for it. A file that cannot be read costs only its clip."""

        def guarded(clip: Clip) -> Clip:
            try:
                return finish(clip)
            except InputError as error:
                return clip._replace(problem=str(error))

        return self.each(guarded, clips)


def choose_subset(dataset: str, asked: str | None, spellings: Mapping[str, str]) -> str | None:
    """`spellings` maps what a user may write, in lower case and without punctuation, to the subset's name."""
    if asked is None:
        return None
    key = re.sub(r"[\W_]", "", asked.lower())
    if key not in spellings:
        choices = f"its subsets are {listed(dict.fromkeys(spellings.values()), 20)}" if spellings else "it has none"
        raise UsageError(f"{dataset} has no subset {asked!r}; {choices}")
    return spellings[key]


def with_missing(clips: list[Clip], expected: Iterable[str], root: Folder, listing: str) -> list[Clip]:
    """The clips, and a failed one for each expected name that they lack, so that no score covers less unnoticed."""
    missing = sorted(set(expected) - {clip.name for clip in clips})
    problem = f"this sequence of {listing} is missing from {root.url}"
    return clips + [Clip(name, root.path(name), problem=problem) for name in missing]
