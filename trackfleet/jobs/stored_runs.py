"""Takes stored trajectories apart into their runs."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trackfleet.io.tables import RESULT_KEY

RUN_KEY = [*RESULT_KEY, "run"]


def run_keys(table: pa.Table) -> list[tuple[str, ...]]:
    return list(zip(*(table[name].to_pylist() for name in RUN_KEY), strict=True))


def split_runs(rows: pa.Table, columns: Sequence[str]) -> Iterator[tuple[tuple[str, ...], NDArray[np.float64]]]:
    """Each run's clip, tracker, protocol and name, with one row of `columns` per stored frame. A null becomes NaN."""
    if not len(rows):
        return
    numbered = rows.select(RUN_KEY).append_column("row", pa.array(np.arange(len(rows))))
    runs = numbered.group_by(RUN_KEY, use_threads=False).aggregate([("row", "list")])
    values = np.column_stack([rows[name].cast(pa.float64()).to_numpy() for name in columns])
    for key, positions in zip(run_keys(runs), runs["row_list"], strict=True):
        yield key, values[positions.values.to_numpy()]
