"""Ground truth: files of one box, or one flag, per frame."""

import csv
import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackfleet.errors import InputError
from trackfleet.io.cells import NO_VALUE, Numbers, decode, heading, read_file, shown
from trackfleet.io.clips import Truth, TruthFiles
from trackfleet.io.storage import Storage

Box = tuple[float, float, float, float]
Boxes = NDArray[np.float64]

MAX_BYTES = 256 << 20
MAX_LINE = 4096
MAX_PIXELS = 100_000
NORMALISED = "such boxes are normalised; multiply them by the frame's width and height to get pixels"

_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\.\d{3}(?![\d,])")
_NO_BOX = (math.nan,) * 4
_CORNER_HEADINGS = tuple(
    tuple(names.split())
    for names in ("x1 y1 x2 y2", "x0 y0 x1 y1", "xmin ymin xmax ymax", "xtl ytl xbr ybr", "left top right bottom")
)
_SIZED_HEADINGS = tuple(
    (*corner, *size) for corner in (("x", "y"), ("left", "top"), ("x1", "y1")) for size in ("wh", ("width", "height"))
)


def box_text(box: Box) -> str:
    return "%.10g,%.10g,%.10g,%.10g" % box  # noqa: UP031 (three times faster, and it runs for every row)


def are_normalised(numbers: Iterable[float]) -> bool:
    """Such boxes may reach a little out of the frame."""
    return all(abs(number) <= 1.5 for number in numbers)


def box_fault(box: Box) -> str | None:
    """Why no tracker could start from this box, whatever the frame."""
    x, y, w, h = box
    if not abs(x) + abs(y) + abs(w) + abs(h) < math.inf:
        return f"the box {box_text(box)} is not finite"
    if w <= 0 or h <= 0:
        return f"the box {box_text(box)} (x, y, w, h) has no area"
    if w > MAX_PIXELS or h > MAX_PIXELS:
        return f"the box {box_text(box)} is larger than the limit of {MAX_PIXELS:,} pixels a side"
    if w * h < 1 and are_normalised(box):
        return f"the box {box_text(box)} lies within 0 to 1: {NORMALISED}"
    return None


def read_truth(files: TruthFiles, storage: Storage, frames: int | None = None, first: int | None = None) -> Truth:
    """`frames`, the clip's length where known, settles what a file leaves open. It is not checked here.

    A column of frame numbers must agree with the clip's `first` frame, where that is known.
    """
    data = read_file(files.boxes, storage, MAX_BYTES)
    if files.layout == "boxes":
        boxes = parse_boxes(data, files.boxes, frames and frames + files.skip_rows, first)
    elif files.layout == "nfs":
        boxes = _nfs_boxes(decode(data, files.boxes), files.boxes, frames)
    else:
        boxes = parse_regions(data, files.boxes)
    absent = np.isnan(boxes[:, 0]) & (files.layout == "vot")
    for url in files.urls[1:]:
        flags = read_flags(url, storage)
        if len(flags) != len(boxes):
            raise InputError(f"{url} has {len(flags):,} values, but {files.boxes} has {len(boxes):,} boxes")
        absent |= ~flags if url == files.cover else flags
    if len(boxes) <= files.skip_rows:
        raise InputError(f"{files.boxes} holds no boxes")
    return Truth(boxes[files.skip_rows :], absent[files.skip_rows :])


def read_flags(url: str, storage: Storage) -> NDArray[np.bool_]:
    """Whether each number of a file is other than 0. They may be on one line or on many."""
    words = decode(read_file(url, storage, MAX_BYTES), url).replace(",", " ").split()
    try:
        return np.array(words, float) != 0
    except ValueError as error:
        raise InputError(f"{url} should hold one number per frame: {error}") from None


def parse_boxes(data: bytes, name: str, frames: int | None = None, first: int | None = None) -> Boxes:
    """N x 4 boxes as x, y, w, h, with NaN where a number is missing.

    A header may name the columns, corners included. Rows of empty cells are skipped, unless the file has
    `frames` rows only with them: then they are frames without a box.
    """
    text = decode(data, name)
    boxes = _plain_boxes(text)
    if boxes is None:
        boxes = _written_boxes(text, name, frames, first)
    sized = boxes[(boxes[:, 2] > 0) & (boxes[:, 3] > 0)]
    if len(sized) and are_normalised(sized.flat):
        raise InputError(f"every box of {name} lies within 0 to 1: {NORMALISED}")
    return boxes


def _plain_boxes(text: str) -> Boxes | None:
    """The quick way, for four numbers on every line with one separator throughout."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        boxes = np.loadtxt(io.StringIO(text, None), delimiter="," if "," in text else None, comments=None, ndmin=2)
        # Among whole numbers, 1.100 may be a spreadsheet's eleven hundred.
        if boxes.shape[1] == 4 and not (0 < text.count(".") < boxes.size and _THOUSANDS.search(text)):
            return boxes
    return None


def _lines(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip("# "))


def _cells(line: str, width: int) -> list[str]:
    """The first way to split the line that gives `width` cells, since a comma may also be a decimal mark."""
    line = line.strip(" ").strip("[]()")
    marks = [mark for mark in ";|\t," if mark in line]
    splits = [
        [cell.strip() for cell in next(csv.reader([line], delimiter=mark, skipinitialspace=True))] for mark in marks
    ]
    if ";" not in marks:
        splits += [line.split(), re.split(r"\s*,\s*|\s+", line.strip())]
    for cells in splits:
        while len(cells) > width and not cells[-1]:
            cells.pop()
        while len(cells) > width and not cells[0]:
            cells.pop(0)
        if len(cells) == width:
            return cells
    return max(splits, key=len)


class Header(NamedTuple):
    names: list[str]
    positions: list[int]
    """Of the box's four numbers."""
    corners: bool


def _header(line: str) -> Header | None:
    headings = [
        heading(cell) for cell in re.split(r"[,;|\t]" if re.search(r"[,;|\t]", line) else " +", line.strip("# "))
    ]
    while headings and not headings[-1]:
        headings.pop()
    for names in (*_SIZED_HEADINGS, *_CORNER_HEADINGS):
        if set(names) <= set(headings):
            return Header(headings, [headings.index(name) for name in names], names in _CORNER_HEADINGS)
    return None


def _written_boxes(text: str, name: str, frames: int | None, first: int | None) -> Boxes:
    header, rows = _rows(text, name)
    headings, positions, corners = header
    if len(rows) != frames:
        rows = [row for row in rows if row[1]]
    values = [cells[i] for _, cells in rows if cells for i in positions]
    numbers = Numbers.of(values, trusts_points=not re.search("[;\t]", text) or not any(map(str.isdecimal, values)))
    boxes = np.full((len(rows), 4), np.nan)
    for index, (number, cells) in enumerate(rows):
        try:
            if cells:
                boxes[index] = [numbers.pixels(cells[i]) for i in positions]
        except InputError as error:
            raise InputError(f"{name}, line {number}: {error}") from None
    if "frame" in headings:
        _check_consecutive([(n, cells[headings.index("frame")]) for n, cells in rows if cells], numbers, name, first)
    if corners:
        boxes[:, 2:] -= boxes[:, :2]
    return boxes


def _rows(text: str, name: str) -> tuple[Header, list[tuple[int, list[str]]]]:
    """Each line's number and cells, below any titles, header and units. A line of separators has no cells."""
    header, has_header, started = Header(["x", "y", "w", "h"], [0, 1, 2, 3], False), False, False
    rows: list[tuple[int, list[str]]] = []
    for number, line in _lines(text):
        if len(line) > MAX_LINE:
            raise InputError(f"{name}, line {number}: it is too long to be a box")
        words = re.findall(r'[^\s,;|"\[\]()]+', line)
        if not words:
            rows.append((number, []))
        elif started and words[0].startswith("#") and _is_text(words):
            continue
        elif started or (not _is_text(words) and not (has_header and set(words) == {"-"})):
            started = True
            if len(cells := _cells(line, len(header.names))) != len(header.names):
                expected = f"{len(header.names)} values ({', '.join(header.names)})"
                raise InputError(f"{name}, line {number}: expected {expected}, found {shown(line.strip())}")
            rows.append((number, cells))
        elif found := _header(line):
            header, has_header, rows = found, True, []
        elif not has_header and _names_other_columns(line):
            raise InputError(f"{name}, line {number}: name the columns x, y, w, h or x1, y1, x2, y2: {shown(line)}")
        else:
            rows.clear()
    return header, rows


def _names_other_columns(line: str) -> bool:
    """A header such as cx, cy, w, h, which must not pass for a title."""
    cells = _cells(line.strip("# "), 4)
    if len(cells) != 4 or not all(cells):
        return False
    x_then_y = any("x" in one and one.replace("x", "y") == other for one, other in pairwise(map(str.lower, cells)))
    return x_then_y or bool(re.search(r"[,;\t]|\b(w|h|width|height)\b", line, re.IGNORECASE))


def _is_text(words: list[str]) -> bool:
    """Whether a line above the first box is a title or a header. A box with one mistyped number is neither."""
    numeric = sum(word.lower() in NO_VALUE or bool(re.fullmatch(r"[+-]?[\d.]+(e[+-]?\d+)?", word)) for word in words)
    return numeric < min(3, len(words)) or numeric < len(words) / 2


def _check_consecutive(frames: list[tuple[int, str]], numbers: Numbers, name: str, first: int | None) -> None:
    """They may count from 0 or from 1, in the source or in the clip."""
    previous = None
    for line, text in frames:
        try:
            frame = numbers.frame(text)
            if previous is None and first is not None and frame not in (0, 1, first, first + 1):
                raise InputError(
                    f"its frames start at {text}, but the clip at {first}:"
                    " set first_frame, or remove the column if it counts something else"
                )
            if previous is not None and frame != previous + 1:
                raise InputError(f"frame {text} follows frame {previous}, but every frame needs a row, in order")
        except InputError as error:
            raise InputError(f"{name}, line {line}: {error}") from None
        previous = frame


def _nfs_boxes(text: str, name: str, frames: int | None) -> Boxes:
    """Fields 2 to 5 are corners. A 30 frames/s clip may come with the boxes of the 240 frames/s one."""
    try:
        boxes = np.array([line.split()[1:5] for _, line in _lines(text)], float).reshape(-1, 4)
    except ValueError:
        raise InputError(f"{name} is not an NfS annotation, whose lines start with id x1 y1 x2 y2") from None
    boxes[:, 2:] -= boxes[:, :2]
    if frames and 7 <= len(boxes) / frames <= 9:
        boxes = boxes[::8]
    return boxes[:frames] if frames and len(boxes) == frames + 1 else boxes


def parse_regions(data: bytes, name: str) -> Boxes:
    """The N x 4 boxes that enclose VOT's rectangles, polygons and masks. A special code or an empty mask gives NaN."""
    boxes = []
    for number, line in _lines(decode(data, name)):
        try:
            boxes.append(_vot_box(line.strip()))
        except ValueError:
            raise InputError(f"{name}, line {number}: {shown(line)} is no box, polygon or mask") from None
    return np.array(boxes, float).reshape(-1, 4)


def _vot_box(line: str) -> tuple[float, ...]:
    """The box that encloses a region."""
    values = np.array(line.removeprefix("m").replace(",", " ").split(), float)
    if len(values) == 1 or np.isnan(values).any():
        return _NO_BOX
    if line.startswith("m"):
        return _mask_box(values)
    if len(values) == 4:
        return tuple(values)
    points = values.reshape(-1, 2)
    if len(points) < 3:
        raise ValueError
    return (*points.min(axis=0), *np.ptp(points, axis=0))


def _mask_box(values: NDArray[np.float64]) -> tuple[float, ...]:
    """After x, y, w, h come the lengths of runs along the rows, background and target in turn."""
    x, y, width, _ = values[:4]
    lengths = values[5::2]
    ends = np.cumsum(values[4:])[1::2][lengths > 0] - 1
    if width <= 0 or not len(ends):
        return _NO_BOX
    (top, left), (bottom, right) = np.divmod(ends + 1 - lengths[lengths > 0], width), np.divmod(ends, width)
    first, last = (0, width - 1) if (bottom > top).any() else (left.min(), right.max())
    return (x + first, y + top[0], last - first + 1, bottom[-1] - top[0] + 1)
