"""The record of a comparison: what failed and why, and the settings and versions behind its numbers."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.report.blocks import Cell, Column, Name, Table
from trackfleet.report.comparison import Comparison, Entry

_PARTICULARS = r"""\S*/\S*|'[^']*'|"[^"]*"|\d+"""
"""Paths, quoted names and numbers: messages that differ only in these have one cause."""
_FEW_FAILURES = 10


def failure_blocks(names: Mapping[Entry, Name]) -> Iterator[Table]:
    entries = [entry for entry in names if len(entry.failures)]
    if not entries:
        return
    failures = pa.concat_tables(
        entry.failures.select(["clip", "error"]).append_column("entry", pa.repeat(number, len(entry.failures)))
        for number, entry in enumerate(entries)
    ).sort_by([("clip", "ascending"), ("entry", "ascending")])
    many = len(failures) > _FEW_FAILURES
    if many:
        yield _causes(failures)
    rows = (
        [row["clip"], names[entries[row["entry"]]], row["error"]]
        for batch in failures.to_batches(1000)
        for row in batch.to_pylist()
    )
    columns = [Column("Clip", "name"), Column("Tracker", "name"), Column("Cause", "text")]
    caption = "Running the same command again tries these again."
    yield Table("failures", "Failures by clip" if many else "Failures", columns, rows, len(failures), caption, many)


def _causes(failures: pa.Table) -> Table:
    errors = failures["error"].combine_chunks()
    causes = pc.replace_substring_regex(pc.utf8_slice_codeunits(errors, 0, 500), _PARTICULARS, "").dictionary_encode()
    _, first, counts = np.unique(causes.indices.to_numpy(), return_index=True, return_counts=True)
    rows = (
        [int(counts[cause]), failures["clip"][first[cause]].as_py(), errors[first[cause]].as_py()]
        for cause in np.argsort(-counts, kind="stable")
    )
    columns = [Column("Failures", "count"), Column("First clip", "name"), Column("Cause", "text")]
    caption = "Grouped by cause, the commonest first. A clip counts once for each tracker that it failed with."
    return Table("causes", "Failures", columns, rows, len(counts), caption, page_rows=20)


def provenance_blocks(comparison: Comparison, names: Mapping[Entry, Name]) -> Iterator[Table]:
    columns = [Column("Tracker", "name"), Column("Kind", "name"), Column("Device", "name"), Column("Settings", "text")]
    rows: list[list[Cell]] = [
        [
            name,
            "imported" if entry.is_imported else entry.description["name"],
            ", ".join(sorted(entry.rows["device"].unique().drop_null().to_pylist())) or None,
            _pairs(entry.description["settings"], "=") or None,
        ]
        for entry, name in names.items()
    ]
    if rows:
        yield Table(
            "settings", "Settings", columns, rows, len(rows), "Every setting, defaults included.", len(rows) > 3
        )
    columns = [Column("Output", "text"), Column("Source", "text"), Column("Versions", "text")]
    rows = [[each.url, each.manifest["source"], _pairs(each.manifest["versions"], " ")] for each in comparison.results]
    caption = f"Protocol: {comparison.protocol.upper()}. Rules: {comparison.rules.name}. {comparison.rules.description}"
    yield Table("versions", "Rules and versions", columns, rows, len(rows), caption)


def _pairs(values: Mapping[str, Any], separator: str) -> str:
    return ", ".join(
        f"{key}{separator}{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in values.items()
    )
