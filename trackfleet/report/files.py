"""The report's plots as PNG and PDF and its tables as CSV, in the folder report/."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence

from trackfleet.errors import UsageError
from trackfleet.io.results import Results
from trackfleet.io.storage import Storage, join
from trackfleet.redaction import redact
from trackfleet.report.blocks import Cell, Estimate, Name, Section, Table
from trackfleet.report.contents import contents
from trackfleet.report.drawing import draw

_RECORD = ".trackfleet.json"
"""The digests of the files written here: only a file that still has one of them is replaced or deleted."""

_WITH_INTERVAL = ("bar", "interval", "difference")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def write_files(results: Sequence[Results], out: str, storage: Storage) -> list[str]:
    """Write every plot and table under `out`/report, delete those left from earlier reports, and return the URLs."""
    folder = join(out, "report")
    files = dict(_files(contents(results)))
    ours = _unchanged_files(folder, storage)
    for name in files:
        if name not in ours and storage.exists(url := join(folder, name)):
            raise UsageError(
                f"{redact(url)} was edited, or was not written by trackfleet: move it, or choose another --out"
            )
    new = [(name, _digest(data)) for name, data in files.items()]
    # Both generations are on record while files change, so that an interrupted report can be written again.
    storage.write(join(folder, _RECORD), json.dumps([*ours.items(), *new]).encode())
    for name, data in files.items():
        storage.write(join(folder, name), data)
    for name in ours.keys() - files.keys():
        storage.delete(join(folder, name))
    storage.write(join(folder, _RECORD), json.dumps(new).encode())
    return [join(folder, name) for name in files]


def _unchanged_files(folder: str, storage: Storage) -> dict[str, str]:
    url = join(folder, _RECORD)
    if not storage.exists(url):
        if storage.exists(folder) and not storage.info(folder).is_folder:
            raise UsageError(f"{redact(folder)} is not a folder: move it, or choose another --out")
        return {}
    try:
        record = {(name, digest) for name, digest in json.loads(storage.read(url))}
    except (ValueError, TypeError):
        raise UsageError(f"{redact(url)} is damaged: move its folder, or choose another --out") from None
    present = {entry.name for entry in storage.list(folder) if not entry.is_folder} & {name for name, _ in record}
    return dict({(name, _digest(storage.read(join(folder, name)))) for name in present} & record)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _files(sections: Sequence[Section]) -> Iterator[tuple[str, bytes]]:
    prefixes: list[str] = []
    for section in sections:
        prefix = re.sub(r"[^a-z0-9]+", "-", redact(section.title).lower())[:80].strip("-") or "clips"
        prefixes.append(prefix)
        if prefixes.count(prefix) > 1:
            prefix += f"_{prefixes.count(prefix)}"
        for block in section.blocks:
            if isinstance(block, Table):
                yield f"{prefix}.{block.name}.csv", _csv(block)
            else:
                for chart in block.charts:
                    yield from ((f"{prefix}.{chart.name}.{suffix}", data) for suffix, data in draw(chart).items())


def _csv(table: Table) -> bytes:
    wide = [column.kind in _WITH_INTERVAL for column in table.columns]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        _plain(column.heading + end)
        for column, is_wide in zip(table.columns, wide, strict=True)
        for end in (("", " low", " high") if is_wide else ("",))
    )
    for row in table.rows:
        fields: list[object] = []
        for cell, is_wide in zip(row, wide, strict=True):
            fields += cell if isinstance(cell, Estimate) else [None] * 3 if is_wide else [_plain(cell)]
        writer.writerow(fields)
    return text.getvalue().encode(errors="replace")


def _plain(cell: Cell) -> object:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    value = cell.label if isinstance(cell, Name) else cell
    if not isinstance(value, str):
        return value
    return ("'" if _FORMULA.match(value) else "") + redact(value)
