"""A table from CSV, TSV, JSON Lines or Parquet, with each row's number as an editor shows it."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from trackfleet.errors import InputError
from trackfleet.io.cells import decode
from trackfleet.io.storage import stem_and_suffix

MAX_ROWS = 5_000_000
MAX_COLUMNS = 1_000
MAX_TITLE_LINES = 50
_SEPARATORS = ",;\t|"
_BATCH_ROWS = 500


class Sheet(NamedTuple):
    table: pa.Table
    rows: Sequence[int]
    problems: dict[int, str]
    """What is wrong with a row as a whole, by its position in the table."""
    separator: str = ""


def read_sheet(data: bytes, url: str, is_header: Callable[[list[str]], bool]) -> Sheet:
    """The format follows the suffix. In delimited text, the lines above the header are titles."""
    suffix = stem_and_suffix(url)[1].lower()
    if suffix in (".parquet", ".pq"):
        return _parquet(data, url)
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{url} is a workbook; save the sheet as CSV (UTF-8)")
    text = decode(data, url)
    if not text.strip():
        raise InputError(f"{url} is empty")
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
    del text
    return _json_lines(lines, url) if suffix in (".jsonl", ".ndjson", ".json") else _delimited(lines, url, is_header)


def _check_size(url: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise InputError(f"{url} is over the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns; split it")


def _parquet(data: bytes, url: str) -> Sheet:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        _check_size(url, file.metadata.num_rows, len(file.schema_arrow))
        table = file.read(use_threads=False).replace_schema_metadata()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{url} is not a readable Parquet file: {error}") from None
    return Sheet(table, range(1, len(table) + 1), {})


def _delimited(lines: io.TextIOWrapper, url: str, is_header: Callable[[list[str]], bool]) -> Sheet:
    header_line, separator, header = _find_header(lines, is_header)
    width = len(header)
    _check_size(url, 0, width)
    rows: list[int] = []
    problems: dict[int, str] = {}

    def records() -> Iterator[list[str]]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        end = header_line
        try:
            for cells in reader:
                start, end = end + 1, header_line + reader.line_num
                content = "".join(cells).strip()
                if not content or cells == header:
                    continue
                if end > start and any(
                    line.count(separator) >= width - 1 > 0 for c in cells for line in _later_lines(c)
                ):
                    raise InputError(f"{url}, row {start}: a quotation mark is not closed, and swallows later rows")
                if len(cells) != width:
                    if cells[0].startswith("# ") and len(cells) < width:
                        continue
                    if "".join(cells[width:]).strip():
                        problems[len(rows)] = (
                            f"it has {len(cells)} cells under {width} headings; "
                            f"put quotation marks around a value that contains {separator!r}"
                        )
                    cells = (cells + [""] * width)[:width]
                rows.append(start)
                yield cells
        except csv.Error as error:
            raise InputError(f"{url}, row {end + 1}: {error}; is a quotation mark not closed?") from None

    chunks: list[list[pa.Array]] = [[] for _ in header]
    remaining = records()
    while batch := list(islice(remaining, _BATCH_ROWS)):
        _check_size(url, len(rows), width)
        for chunk, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            chunk.append(pa.array(cells, pa.string()))
    columns = [pa.chunked_array(chunk, pa.string()).combine_chunks() for chunk in chunks]
    return Sheet(pa.table(columns, names=[name.strip() for name in header]), rows, problems, separator)


def _later_lines(cell: str) -> list[str]:
    return cell.splitlines()[1:]


def _find_header(lines: Iterator[str], is_header: Callable[[list[str]], bool]) -> tuple[int, str, list[str]]:
    """The header's line number, separator and cells. Without a header, the widest line stands in for it."""
    widest: tuple[int, str, list[str]] = (0, ",", [])
    candidates = ((number, line[: 1 << 16]) for number, line in enumerate(lines, 1) if line.strip())
    for number, line in islice(candidates, MAX_TITLE_LINES):
        splits = [
            (number, mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True))) for mark in _SEPARATORS
        ]
        splits.sort(key=lambda split: -len(split[2]))
        for split in splits:
            if is_header(split[2]):
                return split
        widest = max(widest, splits[0], key=lambda split: len(split[2]))
    return widest


def _json_lines(lines: io.TextIOWrapper, url: str) -> Sheet:
    columns: dict[str, list[Any]] = {}
    rows: list[int] = []
    problems: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            record = json.loads(line)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            problems[len(rows)], record = f"the line is not a JSON object: {getattr(error, 'msg', error)}", {}
        if record.keys() != columns.keys():
            for key in record:
                if key not in columns:
                    columns[key] = [None] * len(rows)
                    _check_size(url, 0, len(columns))
            record = dict.fromkeys(columns) | record
        for key, value in record.items():
            columns[key].append(value)
        rows.append(number)
        if len(rows) > MAX_ROWS:
            _check_size(url, len(rows), 0)
    if not columns:
        raise InputError(f"{url} is not JSON Lines, which has one whole object on each line")
    return Sheet(pa.table({key: _json_column(columns.pop(key)) for key in list(columns)}), rows, problems)


def _json_column(values: list[Any]) -> pa.Array:
    """Typed where the values agree on a type that Parquet can hold, and text otherwise."""
    if {type(value) for value in values} - {type(None)} in ({str}, {int}, {float}, {int, float}, {bool}, {list}):
        try:
            array = pa.array(values)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
        else:
            if not (pa.types.is_list(array.type) and pa.types.is_nested(array.type.value_type)):
                return array
    return pa.array([None if value is None else _json_text(value) for value in values], pa.string())


def _json_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = " ".join(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()
