"""A manifest: a table with one row per target."""

import gc
import math
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.errors import InputError
from trackfleet.io.cells import Numbers, heading, listed, read_file, shown
from trackfleet.io.clips import Clip, Collection, TruthFiles
from trackfleet.io.sheets import Sheet, read_sheet
from trackfleet.io.storage import Storage, absolute, is_local, stem_and_suffix
from trackfleet.io.truth import NORMALISED, Box, are_normalised, box_fault, box_text
from trackfleet.redaction import redact

MAX_BYTES = 1 << 30
MAX_TEXT = 4096

_SIZED = ("x", "y", "w", "h")
_CORNERS = ("x1", "y1", "x2", "y2")
_FRAMES = ("first_frame", "last_frame")
_TIMES = ("start_time", "end_time")
FIELDS = ("clip", "source", "groundtruth", *_SIZED, *_CORNERS, *_FRAMES, *_TIMES, "attributes")


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Rows form no cycles, and searching a million of them for some would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_no_garbage_collection()
def read_manifest(url: str, storage: Storage, columns: Mapping[str, str]) -> Collection:
    """`columns` maps our names to the manifest's. Raises InputError where no row could be read."""
    renamed = _renamed(columns)
    wanted = heading(renamed.get("source", "source"))

    def is_header(cells: list[str]) -> bool:
        headings = {heading(cell) for cell in cells}
        return wanted in headings and bool(headings & {heading(renamed.get(f, f)) for f in FIELDS if f != "source"})

    sheet = read_sheet(read_file(url, storage, MAX_BYTES), url, is_header)
    positions = _match_columns(sheet.table.column_names, renamed, url)
    if not sheet.rows:
        raise InputError(f"{url} has no rows under its header")
    clips = _Rows(sheet, positions, url).clips()
    if any(clip.box for clip in clips) and are_normalised(number for clip in clips for number in clip.box or ()):
        raise InputError(f"every box of {url} lies within 0 to 1: {NORMALISED}")
    table, unused = _kept_columns(sheet.table, set(positions.values()))
    notes = [f"Columns that were not used: {listed(unused, 30)}. They are kept in the targets table."] if unused else []
    return Collection(stem_and_suffix(url)[0], "default", clips, table, notes)


def _renamed(columns: Mapping[str, str]) -> dict[str, str]:
    fields = {heading(field): field for field in FIELDS}
    for ours in columns:
        if heading(ours) not in fields:
            raise InputError(f"--column {ours}={columns[ours]}: the name before '=' is one of {', '.join(FIELDS)}")
    return {fields[heading(ours)]: theirs for ours, theirs in columns.items()}


def _match_columns(names: list[str], renamed: dict[str, str], url: str) -> dict[str, int]:
    """The position of each field that the manifest has."""
    headings = [heading(name) for name in names]
    found = f"Its columns are {listed([shown(name) for name in names if name], 30)}"

    def position(name: str, candidates: list[int]) -> int:
        if len(candidates) > 1:
            raise InputError(f"{url} has {len(candidates)} columns called {name}; remove or rename all but one")
        return candidates[0]

    positions = {}
    for field, theirs in renamed.items():
        exact = [i for i, name in enumerate(names) if name == theirs]
        if not (candidates := exact or [i for i, name in enumerate(headings) if name == heading(theirs)]):
            raise InputError(f"--column {field}={theirs}: {url} has no column {shown(theirs)}. {found}")
        positions[field] = position(theirs, candidates)
    taken = set(positions.values())
    for field in FIELDS:
        candidates = [i for i, name in enumerate(headings) if name == heading(field) and i not in taken]
        if candidates and field not in positions:
            positions[field] = position(field, candidates)

    advice = "--column NAME=YOURS reads a column that has another name"
    if "source" not in positions:
        raise InputError(f"{url} has no column called source. {found}; {advice}")
    complete = [fields for fields in (_SIZED, _CORNERS) if positions.keys() >= set(fields)]
    if not complete:
        nearest = max(_SIZED, _CORNERS, key=lambda fields: len(positions.keys() & fields))
        missing = [field for field in nearest if field not in positions]
        if len(missing) < 4:
            raise InputError(f"{url} lacks the box's {listed(missing)}. {found}; {advice}")
        if "groundtruth" not in positions:
            raise InputError(f"{url} needs x, y, w, h, or x1, y1, x2, y2, or groundtruth. {found}; {advice}")
    used = max(complete, key=lambda fields: len(renamed.keys() & fields), default=())
    return {field: i for field, i in positions.items() if field in used or field not in _SIZED + _CORNERS}


def _kept_columns(table: pa.Table, used: set[int]) -> tuple[pa.Table, list[str]]:
    """The table under distinct names, without the blank columns that spreadsheets add, and the names not in use."""
    kept: dict[str, pa.ChunkedArray] = {}
    unused = []
    for position, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if not name and not pc.any(pc.not_equal(_text(column, name), "")).as_py():
            continue
        name = name or f"column_{position + 1}"
        while name in kept:
            name += "_"
        kept[name] = column
        if position not in used:
            unused.append(name)
    return pa.table(kept), unused


def _text(column: pa.ChunkedArray, name: str) -> pa.Array:
    """Any column as trimmed text, so that every format is read by the same rules."""
    array = column.combine_chunks()
    try:
        if pa.types.is_duration(array.type):
            array = pc.divide(array.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e9)
        if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
            array = pc.binary_join(array.cast(pa.list_(pa.string())), " ")
        if pa.types.is_floating(array.type):
            array = pc.if_else(pc.is_nan(array), None, array)
        return pc.utf8_trim_whitespace(array.cast(pa.string()).fill_null(""))
    except pa.ArrowException:
        raise InputError(f"the column {name} holds {array.type}, where text or numbers are needed") from None


class _Rows:
    """Turns columns into clips. Each distinct value is parsed once, and the rows that have it share the result."""

    def __init__(self, sheet: Sheet, positions: dict[str, int], url: str) -> None:
        self._sheet, self._folder = sheet, posixpath.dirname(url)
        self._headings = {field: sheet.table.column_names[i] for field, i in positions.items()}
        self._cells = {field: _text(sheet.table.column(i), self._headings[field]) for field, i in positions.items()}
        self._problems = {index: [problem] for index, problem in sheet.problems.items()}
        self._numbers = Numbers.of(self._fractions(), sheet.separator == ",") if sheet.separator else Numbers(".")

    def clips(self) -> list[Clip]:
        corners = "x1" in self._cells
        numbers = self._numbers
        rows = zip(
            self._sheet.rows,
            self._column("clip", _name),
            self._column("source", lambda text: (_public(text), self._locate(text)) if text else None),
            self._column("groundtruth", lambda text: (_public(text), TruthFiles(self._locate(text))) if text else None),
            zip(*(self._pixels(field) for field in (_CORNERS if corners else _SIZED)), strict=False),
            *(self._column(field, numbers.frame) for field in _FRAMES),
            *(self._column(field, numbers.seconds) for field in _TIMES),
            self._column("attributes", _tags),
            strict=False,
        )
        clips = []
        unnamed_faults: Counter[str] = Counter()
        for index, (row, name, source, truth, values, first, last, start, end, attributes) in enumerate(rows):
            box: Box | None = None
            if None not in values:
                x, y, w, h = values
                box = (x, y, round(w - x, 9), round(h - y, 9)) if corners else values
            problem = (
                "; ".join(self._problems[index])
                if index in self._problems
                else _source_fault(source) or _box_fault(box, values, truth) or _range_fault(first, last, start, end)
            )
            written, url = source or ("", "")
            if not name:
                place = f"{start:.15g}s" if start else first or 0
                name = f"{written}@{place}:{box_text(box) if box else truth[0] if truth else '?'}"
                if problem:  # Rows that are too broken to tell apart must not stop the others as duplicates.
                    unnamed_faults[name] += 1
                    name += f" (bad row{f' #{unnamed_faults[name]}' if unnamed_faults[name] > 1 else ''})"
            truth_files = truth[1] if truth else None
            clips.append(Clip(name, url, row, box, truth_files, first, last, start, end, attributes or (), (), problem))
        return clips

    def _fractions(self) -> Iterator[str]:
        """A sample of the numbers that have a point or a comma. A frame number such as 120,000 says nothing."""
        for field in self._cells.keys() & {*_SIZED, *_CORNERS, *_FRAMES, *_TIMES}:
            for mark in ".,":
                cells = self._cells[field]
                sample = cells.filter(pc.match_substring(cells, mark))[:10_000].to_pylist()
                yield from (cell for cell in sample if field not in _FRAMES or cell[-4:-3] != mark)

    def _pixels(self, field: str) -> Iterator[float | None]:
        """Coordinates seldom repeat, so a column of plain numbers is converted as a whole."""
        if field in self._cells and self._numbers.mark == ".":
            with suppress(pa.ArrowInvalid):
                values = self._cells[field].cast(pa.float64()).to_numpy()
                if not np.isnan(values).any():
                    del self._cells[field]
                    return iter(values.data)  # type: ignore[arg-type]
        return self._column(field, self._numbers.pixels)

    def _column(self, field: str, parse: Callable[[str], Any]) -> Iterator[Any]:
        if field not in self._cells:
            return repeat(None)
        encoded = self._cells.pop(field).dictionary_encode()
        values, faults = [], {}
        for code, text in enumerate(encoded.dictionary.to_numpy(zero_copy_only=False)):
            try:
                if len(text) > MAX_TEXT:
                    raise InputError(f"{shown(text)} is longer than the limit of {MAX_TEXT:,} characters")
                values.append(parse(text))
            except InputError as error:
                values.append(None)
                faults[code] = f"{self._headings[field]} {error}"
        codes = encoded.indices.to_numpy()
        for index in np.flatnonzero(np.isin(codes, list(faults))).tolist():
            if index not in self._sheet.problems:
                self._problems.setdefault(index, []).append(faults[codes[index]])
        return map(values.__getitem__, codes.data)

    def _locate(self, written: str) -> str:
        """The absolute form of a location that is relative to the manifest."""
        _name(written)
        if not is_local(written):
            return absolute(written)
        path = written.replace("\\", "/")
        if path[1:3] == ":/" or written.startswith("\\\\"):
            raise InputError(f"{written} is a place on a Windows machine; give it relative to the manifest")
        if path.startswith(("/", "~/")):
            return absolute(path)
        scheme, divider, folder = self._folder.rpartition("://")
        return scheme + divider + posixpath.normpath(f"{folder.rstrip('/')}/{path}")


def _name(text: str) -> str:
    if not text.isprintable() and re.search(r"[\x00-\x1f\x7f]", text):
        raise InputError(f"{shown(text)} contains a control character")
    return text


def _public(location: str) -> str:
    """What a default name may show of a location."""
    return location if is_local(location) else redact(location)


def _tags(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_name, re.findall(r"[^\s,;|]+", text))))


def _source_fault(source: object) -> str | None:
    return None if source else "the source is empty"


def _box_fault(box: Box | None, values: tuple[float | None, ...], truth: object) -> str | None:
    if box:
        return box_fault(box)
    if values.count(None) < 4:
        return f"the box has only {4 - values.count(None)} of its four numbers"
    return None if truth else "it has neither a first box nor a groundtruth file"


def _range_fault(first: int | None, last: int | None, start: float | None, end: float | None) -> str | None:
    if first is not None and start is not None:
        return "it has both first_frame and start_time; keep one"
    if last is not None and end is not None:
        return "it has both last_frame and end_time; keep one"
    if last is not None and last < (first or 0):
        return f"last_frame {last} is before first_frame {first}"
    if (math.inf if end is None else end) < (start or 0):
        return f"end_time {end:g} is before start_time {start:g}"
    return None
