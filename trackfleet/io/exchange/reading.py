"""Reads one clip's results as other toolkits store them."""

import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackfleet.errors import InputError
from trackfleet.io.cells import NO_VALUE, decode, shown
from trackfleet.io.exchange.matching import ResultFile
from trackfleet.io.exchange.tree import Tree
from trackfleet.io.truth import parse_boxes, parse_regions

_VOT_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*1\s*[\r\n]")
_VOT_FAILURE = re.compile(rb"^2\s*$", re.MULTILINE)


class ForeignRun(NamedTuple):
    """One pass of another tracker. Boxes and confidences are NaN where it gave none."""

    name: str
    boxes: NDArray[np.float64]
    confidence: NDArray[np.float64]
    seconds_per_frame: float | None = None


class ForeignResult(NamedTuple):
    url: str
    protocol: str
    runs: list[ForeignRun]


def read_result(tree: Tree, files: Sequence[ResultFile]) -> ForeignResult:
    """Several files are repetitions of one pass, and become the runs ope, ope-002 and so on."""
    url = tree.locate(files[0].path)
    if url.lower().endswith(".bin"):
        raise InputError(f"{url} is a binary VOT trajectory; have the VOT toolkit write text files")
    if url.lower().endswith(".mat"):
        return _read_matlab(tree.read(files[0].path), url)
    runs = [_read_text(tree, file, number, len(files)) for number, file in enumerate(files, 1)]
    return ForeignResult(url, "ope", runs)


def _read_text(tree: Tree, file: ResultFile, number: int, repetitions: int) -> ForeignRun:
    data, url = tree.read(file.path), tree.locate(file.path)
    if not _VOT_START.match(data):
        boxes = parse_boxes(data, url)
    elif _VOT_FAILURE.search(data):
        raise InputError(f"{url} comes from VOT's reset protocol, and only single passes can be scored")
    else:
        boxes = parse_regions(data, url)
    confidence = np.full(len(boxes), np.nan)
    if file.confidence:
        values = _column(tree, file.confidence)
        if len(values) < len(boxes) or not np.isnan(values[len(boxes) :]).all():
            raise InputError(f"{tree.locate(file.confidence)} has {len(values):,} values for {len(boxes):,} boxes")
        confidence = values[: len(boxes)]
    seconds = None
    if file.times:
        times = _column(tree, file.times, number - 1, repetitions)
        times = times[np.isfinite(times) & (times >= 0)]
        seconds = float(times.mean()) if times.any() else None
    return ForeignRun("ope" if number == 1 else f"ope-{number:03d}", boxes, confidence, seconds)


def _column(tree: Tree, path: str, column: int = 0, columns: int = 1) -> NDArray[np.float64]:
    """One number per line, NaN for an empty line. GOT-10k's times have a column for each repetition."""
    url, values = tree.locate(path), []
    for number, line in enumerate(decode(tree.read(path), url).splitlines(), 1):
        cells = re.split(r"\s*[,;]\s*|\s+", line.strip().rstrip(",;"))
        if len(cells) > columns:
            raise InputError(f"{url}, line {number}: {shown(line)} has more than one number for each run")
        cell = cells[min(column, len(cells) - 1)]
        try:
            values.append(math.nan if cell.lower() in NO_VALUE else float(cell))
        except ValueError:
            raise InputError(f"{url}, line {number}: {shown(cell)} is not a number") from None
    return np.array(values, float)


def _read_matlab(data: bytes, url: str) -> ForeignResult:
    from scipy.io import loadmat

    try:
        content = loadmat(io.BytesIO(data), simplify_cells=True, variable_names=["results"])
    except NotImplementedError:
        raise InputError(f"{url} has MATLAB's format 7.3; save it with -v7") from None
    except Exception as error:  # SciPy reports damage with half a dozen unrelated types.
        raise InputError(f"{url} is not a readable MATLAB file: {error}") from None
    found = content.get("results")
    structs = found if isinstance(found, list) else [found]
    if not structs or not all(isinstance(struct, dict) and "res" in struct for struct in structs):
        raise InputError(f"{url} is not an OTB result, which is a cell array `results` of structs with a field `res`")
    if len(structs) == 1:
        protocol, names = "ope", ["ope"]
    elif all("shiftType" in struct for struct in structs):
        protocol, names = "sre", [_sre_name(str(struct["shiftType"])) for struct in structs]
    else:
        protocol, names = "tre", [f"tre-{number:02d}" for number in range(1, len(structs) + 1)]
    runs = [_matlab_run(name, struct, url) for name, struct in zip(names, structs, strict=True)]
    return ForeignResult(url, protocol, runs)


def _matlab_run(name: str, struct: Mapping[str, Any], url: str) -> ForeignRun:
    if (kind := str(struct.get("type", "rect"))) != "rect":
        raise InputError(f"{url} holds results of the type {kind!r}, and only 'rect' can be read")
    boxes = np.atleast_2d(struct["res"])
    if boxes.dtype.kind not in "iuf" or boxes.shape[1:] != (4,):
        raise InputError(f"{url}: `res` should be N x 4 real numbers, but is {boxes.shape} of {boxes.dtype}")
    return ForeignRun(name, boxes.astype(float), np.full(len(boxes), np.nan))


def _sre_name(shift_type: str) -> str:
    """scale_8 is sre-scale-0.8, and topLeft is sre-top-left."""
    if scale := re.fullmatch(r"scale_(\d+)", shift_type):
        return f"sre-scale-{int(scale[1]) / 10}"
    return "sre-" + re.sub("(?=[A-Z])", "-", shift_type).lower()
