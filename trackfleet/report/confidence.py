"""What can be said of clips without ground truth: the trackers' own view of them, and their speed."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.io.tables import frames_per_second
from trackfleet.report.blocks import Cell, Column, Figure, Name, Table
from trackfleet.report.comparison import Comparison, Entry
from trackfleet.report.ranking import mean_confidence, share_tracked
from trackfleet.report.timelines import MOST_CLIPS, Wanted, timelines

_LISTED = ["clip", "mean_confidence", "tracked_share", "frames", "ended"]


def confidence_blocks(comparison: Comparison, names: Mapping[Entry, Name]) -> Iterator[Table | Figure]:
    unscored = {
        entry: entry.rows.select([*_LISTED, "seconds"]).filter(~entry.has_truth)
        for entry in names
        if not entry.has_truth.all()
    }
    if not unscored:
        return
    yield _overview(unscored, names)

    entries = list(unscored)
    rows = pa.concat_tables(
        table.select(_LISTED).append_column("entry", pa.repeat(number, len(table)))
        for number, table in enumerate(unscored.values())
    )
    rows = rows.sort_by([(name, "ascending") for name in ("mean_confidence", "tracked_share", "clip", "entry")])
    wanted = []
    known = rows.filter(pc.is_valid(rows["mean_confidence"]))
    for clip in known["clip"].unique()[:MOST_CLIPS]:
        own = known.filter(pc.equal(known["clip"], clip)).to_pylist()
        lowest = {row["entry"]: row["mean_confidence"] for row in reversed(own)}
        scores = sorted(((entries[number], value) for number, value in lowest.items()), key=lambda pair: pair[1])
        wanted.append(Wanted(clip.as_py(), scores))
    caption = "Each strip is a tracker's confidence from 0 to 1, under its mean on the clip."
    yield from timelines("Least confident clips", "least-confident", caption, "confidence", wanted, names)

    def listed() -> Iterator[list[Cell]]:
        sources = comparison.clips["source"].take(comparison.positions(rows))
        for batch in rows.append_column("source", sources).to_batches(1000):
            for row in batch.to_pylist():
                yield [row["clip"], names[entries[row["entry"]]], *(row[name] for name in _LISTED[1:]), row["source"]]

    columns = [
        Column("Clip", "name"),
        Column("Tracker", "name"),
        Column("Mean confidence", "score"),
        Column("Share tracked", "share"),
        Column("Frames", "count"),
        Column("Ended", "word"),
        Column("Source", "text"),
    ]
    yield Table(
        "confidence", "Confidence by clip", columns, listed(), len(rows), "The least confident first.", page_rows=25
    )


def _overview(unscored: Mapping[Entry, pa.Table], names: Mapping[Entry, Name]) -> Table:
    columns = [
        Column("Tracker", "name"),
        Column("Clips", "count"),
        Column("Frames", "count"),
        Column("Share tracked", "share"),
        Column("Mean confidence", "score"),
        Column("Ended as lost", "count"),
        Column("Frames/s", "speed"),
    ]
    rows = [
        [
            names[entry],
            len(table["clip"].unique()),
            pc.sum(table["frames"]).as_py(),
            share_tracked(table),
            mean_confidence(table),
            pc.sum(pc.equal(table["ended"], "lost")).as_py(),
            frames_per_second(table),
        ]
        for entry, table in unscored.items()
    ]
    caption = (
        "The share of frames with the status tracked, and the confidence, are each tracker's own judgement: they point "
        "to clips worth a look, and cannot rank trackers. Speed counts the time in the tracker only, without decoding."
    )
    return Table("tracked", "Clips without ground truth", columns, rows, len(rows), caption)
