"""From the SOURCE that a user names to its clips."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from types import MappingProxyType

import pyarrow as pa

from trackfleet.errors import InputError, UsageError, cannot_read
from trackfleet.io.cells import listed, shown
from trackfleet.io.clips import Clip, Collection
from trackfleet.io.datasets import box_folder
from trackfleet.io.datasets.detect import ADAPTERS, read_dataset
from trackfleet.io.datasets.folders import Folder
from trackfleet.io.datasets.names import match_key
from trackfleet.io.manifest import read_manifest
from trackfleet.io.storage import Storage, absolute

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
_MEDIA_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".ts", ".m4v", ".jpg", ".png")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".rar", ".7z")


def read_collection(
    source: str,
    storage: Storage,
    *,
    columns: Mapping[str, str] = MappingProxyType({}),
    subset: str | None = None,
    names: Sequence[str] = (),
    attributes: Sequence[str] = (),
    truth_only: bool = False,
) -> Collection:
    """The clips of a manifest or a dataset's folder that have one of `names` and one of `attributes`, where given.

    No frame is read. A bad row becomes a clip with a `problem`; a fault of the whole source is a UsageError.
    With `truth_only`, a folder of box files will do as well.
    """
    url = absolute(source)
    try:
        if storage.info(url).is_folder:
            if columns:
                raise UsageError(f"--column is for manifests, and {url} is a folder")
            collection = _read_folder(Folder.at(url, storage), subset, truth_only)
        elif subset is not None:
            raise UsageError(f"--subset is for datasets, and {url} is a file")
        else:
            collection = _read_file(url, storage, columns)
    except InputError as error:
        raise UsageError(str(error)) from None
    except OSError as error:
        raise UsageError(cannot_read(error.filename or url, error)) from None
    if not collection.clips:
        raise UsageError(f"{url} holds no clips of {collection.name}")
    _check_unique(collection.clips, url)
    return _select(collection, names, attributes)


def _read_file(url: str, storage: Storage, columns: Mapping[str, str]) -> Collection:
    if url.lower().endswith(_MEDIA_SUFFIXES):
        raise UsageError(f"{url} is not a manifest; name it in a CSV file with the columns source, x, y, w, h")
    if url.lower().endswith(_ARCHIVE_SUFFIXES):
        raise UsageError(f"{url} is an archive; unpack it first")
    return read_manifest(url, storage, columns)


def _read_folder(root: Folder, subset: str | None, truth_only: bool) -> Collection:
    if collection := read_dataset(root, subset):
        return collection
    if truth_only:
        for folder in (*(root.child(name) for name in ("annos", "anno") if name in root.folders), root):
            if box_folder.box_files(folder):
                return box_folder.read(folder, subset)
    manifests = sorted(root.path(name) for name in root.files if name.lower().endswith(_MANIFEST_SUFFIXES))
    advice = f"Did you mean {listed(manifests, 3)}?" if manifests else "List other clips in a manifest."
    datasets = listed(adapter.NAME for adapter in ADAPTERS)
    boxes = "no .txt files of boxes and " if truth_only else ""
    raise UsageError(f"{root.url} holds {boxes}no dataset in a known layout ({datasets}). {advice}")


def _check_unique(clips: list[Clip], url: str) -> None:
    if len({clip.name for clip in clips}) == len(clips):
        return
    places = defaultdict(list)
    for clip in clips:
        places[clip.name].append(clip.source if clip.row is None else f"row {clip.row}")
    repeats = [f"{shown(name)} ({listed(where, 4)})" for name, where in places.items() if len(where) > 1]
    advice = "name the folder of one copy" if clips[0].row is None else "give each row its own name in a column `clip`"
    raise UsageError(f"{url} has duplicate clip names: {listed(repeats, 5)}; {advice}")


def _select(collection: Collection, names: Sequence[str], attributes: Sequence[str]) -> Collection:
    if not names and not attributes:
        return collection
    clips = collection.clips
    wanted_names = _named(collection, names)
    wanted_tags = _tagged(collection, attributes)
    kept = [
        index
        for index, clip in enumerate(clips)
        if (not names or clip.name in wanted_names) and (not attributes or not wanted_tags.isdisjoint(clip.attributes))
    ]
    if not kept:
        raise UsageError(f"none of the clips {listed(names)} has the attribute {' or '.join(attributes)}")
    columns = None if collection.columns is None else collection.columns.take(pa.array(kept))
    return replace(collection, clips=[clips[index] for index in kept], columns=columns)


def _named(collection: Collection, names: Sequence[str]) -> set[str]:
    """An exact name selects its clip. Failing that, other toolkits' spellings do, and Jogging selects both targets."""
    known = {clip.name for clip in collection.clips} if names else set()
    chosen = known.intersection(names)
    for name in (name for name in names if name not in known):
        matches = {other for other in known if match_key(other) == match_key(name)}
        if not matches and collection.rules == "otb":
            matches = {other for other in known if match_key(other).rpartition("-")[0] == match_key(name)}
        if not matches:
            close = get_close_matches(name, sorted(known)[:20_000])
            hint = f"; did you mean {' or '.join(map(shown, close))}?" if close else ""
            raise UsageError(f"{collection.name} has no clip called {shown(name)}{hint}")
        chosen |= matches
    return chosen


def _tagged(collection: Collection, attributes: Sequence[str]) -> set[str]:
    known = {tag for clip in collection.clips for tag in clip.attributes}
    chosen: set[str] = set()
    for attribute in attributes:
        if not (matches := {tag for tag in known if tag.casefold() == attribute.casefold()}):
            others = f"its attributes are {listed(sorted(known), 30)}" if known else "its clips have no attributes"
            raise UsageError(f"no clip of {collection.name} has the attribute {shown(attribute)}; {others}")
        chosen |= matches
    return chosen
