"""Writes one-pass results as other toolkits and the benchmarks' servers read them."""

import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from trackfleet.errors import UsageError
from trackfleet.io.cells import listed
from trackfleet.io.datasets import otb
from trackfleet.io.datasets.names import match_key
from trackfleet.io.storage import Storage, join

Files = Iterator[tuple[str, bytes]]

EXPORT_LIST = ".trackfleet-export.json"
_ZIP_COMMENT = b"trackfleet export"
_SPELLINGS = {
    (toolkit, match_key(name)): name
    for toolkit, names in {
        "got10k": ("Jogging.1", "Jogging.2", "Skating2.1", "Skating2.2", "Human4"),
        "pysot": ("Jogging-1", "Jogging-2", "Skating2-1", "Skating2-2", "Human4-2"),
        "pytracking": ("Jogging_1", "Jogging_2", "Skating2_1", "Skating2_2", "Human4_2"),
    }.items()
    for name in names
}
_PYTRACKING_PREFIXES = {"uav123": "uav_", "nfs": "nfs_", "tc128": "tpl_"}


class Pass(NamedTuple):
    boxes: NDArray[np.float64]
    seconds_per_frame: float | None


class Format(NamedTuple):
    files: Callable[[str, Sequence[Pass]], Files]
    """The files of one clip, from its file stem and its repetitions."""
    test_clips: int | None = None
    """How many clips the server expects. Only a format with a server is zipped."""
    toolkit: str = ""

    def spelt(self, stem: str, dataset: str) -> str:
        """The name under which the format's toolkit looks for a clip."""
        stem = _SPELLINGS.get((self.toolkit, match_key(stem)), stem)
        prefix = _PYTRACKING_PREFIXES.get(dataset.partition(" ")[0].lower(), "") if self.toolkit == "pytracking" else ""
        return prefix + stem


def _text_files(stem: str, passes: Sequence[Pass]) -> Files:
    yield f"{stem}.txt", _rows(passes[0].boxes)
    if passes[0].seconds_per_frame is not None:
        yield f"times/{stem}_time.txt", _times(passes[:1])


def _pytracking_files(stem: str, passes: Sequence[Pass]) -> Files:
    return ((path.removeprefix("times/"), data) for path, data in _text_files(stem, passes))


def _got10k_text_files(stem: str, passes: Sequence[Pass]) -> Files:
    first = passes[0]
    if missing := otb.extra_rows(stem, otb.TIGER1_IMAGES, len(first.boxes)):
        first = first._replace(boxes=np.pad(first.boxes, ((missing, 0), (0, 0)), "edge"))
    return _text_files(stem, [first])


def _got10k_files(stem: str, passes: Sequence[Pass]) -> Files:
    for number, repetition in enumerate(passes, 1):
        yield f"{stem}/{stem}_{number:03d}.txt", _rows(repetition.boxes)
    yield f"{stem}/{stem}_time.txt", _times(passes)


def _trackingnet_files(stem: str, passes: Sequence[Pass]) -> Files:
    yield f"{stem}.txt", _rows(passes[0].boxes)


FORMATS = {
    "text": Format(_text_files),
    "pysot": Format(_text_files, toolkit="pysot"),
    "pytracking": Format(_pytracking_files, toolkit="pytracking"),
    "got10k-text": Format(_got10k_text_files, toolkit="got10k"),
    "got10k": Format(_got10k_files, test_clips=180),
    "trackingnet": Format(_trackingnet_files, test_clips=511),
}


def write_zip(url: str, files: Iterable[tuple[str, bytes]], storage: Storage) -> None:
    """Replaces an earlier export, and no other file."""
    if storage.exists(url):
        entry = storage.info(url)
        if entry.is_folder:
            raise UsageError(f"{url} is a folder: name the zip file to write")
        if entry.size and storage.read(url, max(entry.size - len(_ZIP_COMMENT), 0), entry.size) != _ZIP_COMMENT:
            raise UsageError(f"{url} exists and is not an earlier export: choose another name")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = _ZIP_COMMENT
        for path, data in files:
            member = zipfile.ZipInfo(path)  # Its fixed date makes equal results give equal bytes.
            member.external_attr = 0o100644 << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    storage.write(url, buffer.getvalue())


def write_folder(url: str, paths: Sequence[str], files: Iterable[tuple[str, bytes]], storage: Storage) -> None:
    """Write `files`, whose `paths` are known ahead, in place of an earlier export's.

    No other file is replaced: ground truth and other trackers' results have just the same names.
    """
    if storage.exists(url) and not storage.info(url).is_folder:
        raise UsageError(f"{url} is a file: name the folder to write")
    present = {*_file_names(url, storage), *(f"times/{name}" for name in _file_names(join(url, "times"), storage))}
    earlier = present & _earlier_export(url, storage) if EXPORT_LIST in present else set()
    foreign = {path.casefold() for path in present - earlier}
    if taken := [path for path in paths if path.casefold() in foreign]:
        raise UsageError(f"{url} already holds {listed(taken, 3)}, not from an earlier export: choose another folder")
    for path in earlier:  # First, so that an export cut short leaves no mixture of two trackers.
        storage.delete(join(url, path))
    storage.write(join(url, EXPORT_LIST), json.dumps(list(paths)).encode())
    for path, data in files:
        storage.write(join(url, path), data)


def _file_names(url: str, storage: Storage) -> list[str]:
    try:
        return [entry.name for entry in storage.list(url)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _earlier_export(url: str, storage: Storage) -> set[str]:
    try:
        return set(json.loads(storage.read(join(url, EXPORT_LIST))))
    except (ValueError, TypeError):
        raise UsageError(f"{join(url, EXPORT_LIST)} is damaged: choose another folder") from None


def _times(passes: Sequence[Pass]) -> bytes:
    """Only a run's total is stored, so every frame gets the mean. The toolkits ignore a time of 0."""
    return _rows(np.tile([each.seconds_per_frame or 0.0 for each in passes], (len(passes[0].boxes), 1)))


def _rows(values: NDArray[np.float64]) -> bytes:
    """Comma-separated, with the fewest digits that read back as the same numbers."""
    sink = io.BytesIO()
    table = pa.table({str(number): column for number, column in enumerate(values.T)})
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
    return sink.getvalue()
