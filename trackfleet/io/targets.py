"""The targets table: one row for every clip that an output folder has been given."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.io.clips import Collection
from trackfleet.io.tables import TARGETS, concatenate


def updated_targets(previous: pa.Table, collection: Collection, digests: Sequence[str | None] | None) -> pa.Table:
    """The collection's clips, followed by earlier ones that it no longer has.

    Without `digests` no media was looked at, so a clip keeps its source, its digest and whatever `collection` lacks.
    """
    clips = collection.clips
    names = pa.array([clip.name for clip in clips], pa.string())
    reused = previous if digests is None else previous.select(TARGETS.names)
    before = reused.take(pc.index_in(names, previous["clip"]))
    sources = pa.array([clip.source for clip in clips], pa.string())
    columns = {
        "clip": names,
        "source": pc.coalesce(before["source"], sources) if digests is None else sources,
        "dataset": pa.repeat(collection.name, len(clips)),
        "attributes": pa.array([clip.attributes for clip in clips], pa.list_(pa.string())),
        "current": pa.repeat(True, len(clips)),
        "width": before["width"],
        "height": before["height"],
        "digest": before["digest"] if digests is None else pa.array(digests, pa.string()),
    }
    own = collection.columns if collection.columns is not None else pa.table({})
    for name, column in zip(own.column_names, own.columns, strict=True):
        if name != "clip":
            while name.lower() in map(str.lower, columns):
                name = f"manifest_{name}"
            columns[name] = column
    if digests is None:
        untagged = pc.equal(pc.list_value_length(columns["attributes"]), 0)
        columns["attributes"] = pc.coalesce(pc.if_else(untagged, before["attributes"], None), columns["attributes"])
        given = set(map(str.lower, columns))
        columns |= {name: before[name] for name in before.column_names if name.lower() not in given}
    current = pa.table(columns)
    removed = previous.filter(pc.invert(pc.is_in(previous["clip"], names)))
    if not len(removed):
        return current
    removed = _with_column(removed, "current", pa.repeat(False, len(removed)))
    types = {field.name: field.type for field in current.schema}
    clashing = [f"earlier_{f.name}_{f.type}" if types.get(f.name, f.type) != f.type else f.name for f in removed.schema]
    return concatenate([current, removed.rename_columns(clashing)], TARGETS)


def with_frame_sizes(targets: pa.Table, metrics: pa.Table) -> pa.Table:
    """Frame sizes are learnt by tracking, so they come from the metrics."""
    known = metrics.select(["clip", "width", "height"]).drop_null()
    rows = pc.index_in(targets["clip"], known["clip"])
    for name in ("width", "height"):
        targets = _with_column(targets, name, pc.coalesce(known[name].take(rows), targets[name]))
    return targets


def _with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, values)
