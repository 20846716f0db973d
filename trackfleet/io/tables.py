"""The Parquet tables of an output folder."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

FORMAT_VERSION = 1

BOX_COLUMNS = ("x", "y", "w", "h")
TRUE_BOX_COLUMNS = ("true_x", "true_y", "true_w", "true_h")

_RESULT = [("clip", pa.string()), ("tracker", pa.string()), ("protocol", pa.string())]
RESULT_KEY = [name for name, _ in _RESULT]
"""The columns that identify one result: all runs of one tracker on one clip under one protocol."""

TRAJECTORIES = pa.schema(
    [
        *_RESULT,
        ("run", pa.string()),
        ("frame", pa.int64()),
        ("time", pa.float64()),
        *((name, pa.float64()) for name in BOX_COLUMNS),
        ("confidence", pa.float64()),
        ("status", pa.string()),
        *((name, pa.float64()) for name in TRUE_BOX_COLUMNS),
        ("absent", pa.bool_()),
        ("iou", pa.float64()),
        ("center_error", pa.float64()),
    ]
)

RUN_FACTS = pa.schema(
    [
        *_RESULT,
        ("run", pa.string()),
        ("fingerprint", pa.string()),
        ("truth_digest", pa.string()),
        ("rules", pa.string()),
        ("first_frame", pa.int64()),
        ("frames", pa.int64()),
        ("ended", pa.string()),
        ("seconds", pa.float64()),
        ("device", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("tracked_share", pa.float64()),
        ("mean_confidence", pa.float64()),
        # To rescore a run that ended as lost: x, y, w, h and absent of each frame that it never reached.
        ("truth_left", pa.list_(pa.float64())),
    ]
)
"""The columns of the metrics table that come before the scores."""

FAILURES = pa.schema([*_RESULT, ("error", pa.string())])

TARGETS = pa.schema(
    [
        ("clip", pa.string()),
        ("source", pa.string()),
        ("dataset", pa.string()),
        ("attributes", pa.list_(pa.string())),
        ("current", pa.bool_()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("digest", pa.string()),
    ]
)
"""The columns of the targets table that come before the manifest's own."""


def frames_per_second(metrics: pa.Table) -> float | None:
    """Over the runs that were timed."""
    seconds = pc.sum(metrics["seconds"]).as_py()
    return pc.sum(metrics["frames"].filter(pc.is_valid(metrics["seconds"]))).as_py() / seconds if seconds else None


def to_parquet(table: pa.Table) -> bytes:
    """Files are built in memory and written in one request, because a writer cut short leaves a valid, short file."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def from_parquet(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)


def concatenate(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    """All rows, with the columns of `schema` even where there are none."""
    return pa.concat_tables([schema.empty_table(), *tables], promote_options="permissive")
