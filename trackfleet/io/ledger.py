"""The commit protocol: which stored results count, and clearing away the rest.

A worker writes trajectory parts, then one metrics file that says how many there are. That file is the commit.
A failures file is a commit too. For each result only the newest commit counts, so removing older rows changes
nothing for a reader, and can be interrupted and repeated at any point.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.errors import UsageError
from trackfleet.io.output import Commit, Output
from trackfleet.io.storage import is_local
from trackfleet.io.tables import RESULT_KEY

T = TypeVar("T")
U = TypeVar("U")


class Record(NamedTuple):
    """One metrics or failures file."""

    commit: Commit
    name: str
    rows: pa.Table
    parts: list[str]
    is_whole: bool
    """Whether all its parts exist."""
    live: pa.Array
    """Which rows count."""

    @property
    def is_failure(self) -> bool:
        return self.name.startswith("failures/")

    @property
    def live_rows(self) -> pa.Table:
        return self.rows if self.live.true_count == len(self.rows) else self.rows.filter(self.live)


def result_ids(table: pa.Table) -> pa.Array:
    """One string per row that is equal for the rows of one result."""
    return pc.binary_join_element_wise(*(table[name] for name in RESULT_KEY), "\0").combine_chunks()


def write_metrics(output: Output, commit: Commit, metrics: pa.Table, parts: int) -> None:
    output.write_table(commit.record("metrics"), metrics.replace_schema_metadata({"parts": str(parts)}))


def drop_results(output: Output, parts: Iterable[str], ids: pa.Array) -> None:
    """Rewrite trajectory parts without the rows of some results."""
    for name in parts:
        rows = output.read_table(name)
        unwanted = pc.is_in(result_ids(rows), ids)
        if unwanted.true_count:
            output.write_table(name, rows.filter(pc.invert(unwanted)))


def read_records(output: Output, metrics_columns: list[str] | None = None) -> list[Record]:
    """Every commit, oldest first."""
    files = sorted(output.commit_files("metrics") + output.commit_files("failures"))
    stored_parts = {name for _, name in output.commit_files("trajectories")}

    def read(name: str) -> pa.Table | None:
        try:
            return output.read_table(name, metrics_columns if name.startswith("metrics/") else None)
        except FileNotFoundError:  # A driver cleared it away just now.
            return None
        except pa.ArrowInvalid as error:
            raise UsageError(f"{output.locate(name)} is damaged ({error}): delete it and run the job again") from None

    tables = _each(output, read, [name for _, name in files])
    found = [(*file, table) for file, table in zip(files, tables, strict=True) if table is not None]
    records = []
    for (commit, name, rows), live in zip(found, _newest([rows for *_, rows in found]), strict=True):
        parts = [commit.part(number) for number in range(int((rows.schema.metadata or {}).get(b"parts", 0)))]
        is_whole = stored_parts.issuperset(parts)
        records.append(Record(commit, name, rows, parts, is_whole, pa.array(live & is_whole)))
    return records


def tidy(output: Output, generation: int, current_clips: pa.Array) -> list[Record]:
    """Remove uncommitted parts, superseded rows, and the failures of clips that are no longer asked for.

    Files of drivers later than `generation` are left alone. Returns the commits that remain, oldest first.
    """
    records = [record for record in read_records(output) if record.commit.generation <= generation]
    failed = pa.chunked_array([c for r in records if r.is_failure for c in r.rows["clip"].chunks], pa.string()).unique()
    removed = set(failed.to_pylist()) - set(current_clips.filter(pc.is_in(current_clips, failed)).to_pylist())

    def prune(record: Record) -> Record | None:
        live = record.live
        if record.is_failure and removed:
            live = pc.and_(
                live, pa.array([clip not in removed for clip in record.rows["clip"].to_pylist()], pa.bool_())
            )
        if not live.true_count:
            output.delete(record.name)
            return None
        if live.false_count:
            drop_results(output, record.parts, result_ids(record.rows).filter(pc.invert(live)))
            record = record._replace(rows=record.rows.filter(live), live=live.filter(live))
            output.write_table(record.name, record.rows)
        return record

    # Failures and broken commits may go although they are the newest, so they must outlast the rows they supersede.
    kept = _each(output, prune, [record for record in records if record.is_whole and not record.is_failure])
    kept += _each(output, prune, [record for record in records if not record.is_whole or record.is_failure])
    records = sorted(filter(None, kept), key=lambda record: record.commit)
    committed = {part for record in records for part in record.parts}
    parts = output.commit_files("trajectories")
    _each(output, output.delete, [name for at, name in parts if name not in committed and at.generation <= generation])
    return records


def _newest(tables: list[pa.Table]) -> list[np.ndarray]:
    """For each table, which of its rows belong to a result that no later table holds."""
    if not tables:
        return []
    lengths = [len(table) for table in tables]
    results = pa.concat_arrays([result_ids(table) for table in tables]).dictionary_encode().indices.to_numpy()
    position = np.repeat(np.arange(len(tables)), lengths)
    last = np.zeros(len(results), position.dtype)
    np.maximum.at(last, results, position)
    return np.split(last[results] == position, np.cumsum(lengths)[:-1])


def _each(output: Output, action: Callable[[T], U], items: list[T]) -> list[U]:
    with ThreadPoolExecutor(2 if is_local(output.url) else 32) as threads:
        return list(threads.map(action, items))
