"""Reads an output folder, during a run or after it."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.errors import UsageError
from trackfleet.io.cells import listed
from trackfleet.io.ledger import Record, read_records, result_ids
from trackfleet.io.output import SUMMARY, TARGETS_FILE, Output
from trackfleet.io.storage import Storage, absolute
from trackfleet.io.tables import FAILURES, RESULT_KEY, RUN_FACTS, TRAJECTORIES, concatenate

IMPORTED = "imported"
"""The fingerprint of results that other programs computed."""
IDENTITY_COLUMNS = [*RESULT_KEY, "fingerprint"]
"""The columns of the metrics that say what is done."""


def fingerprint(clip_digest: str, tracker_digest: str) -> str:
    return f"{clip_digest}-{tracker_digest}"


@dataclass(frozen=True)
class Results:
    """The tables of an output folder, as Arrow.

    They hold what its summary covers: the clips of the source last given, under one protocol, without the results
    whose inputs, truth or tracker have changed since.
    """

    output: Output
    manifest: dict[str, Any]
    all_targets: pa.Table
    records: list[Record]

    @classmethod
    def open(cls, url: str | os.PathLike[str], storage: Storage | None = None, protocol: str | None = None) -> Self:
        output = Output(absolute(url), storage or Storage())
        manifest = output.own_manifest()
        if "protocol" not in manifest:
            raise UsageError(f"no work has been planned in {output.url} yet")
        manifest["protocol"] = (protocol or manifest["protocol"]).lower()
        results = cls(output, manifest, output.read_table(TARGETS_FILE), read_records(output))
        if protocol and not len(results.metrics) and not len(results.failures):
            raise UsageError(f"{output.url} holds no results under the protocol {protocol}")
        return results

    @property
    def url(self) -> str:
        return self.output.url

    @property
    def protocol(self) -> str:
        return self.manifest["protocol"]

    @property
    def rules(self) -> str:
        return self.manifest["rules"]

    @cached_property
    def summary(self) -> dict[str, Any] | None:
        """summary.json, if the last run has finished and followed this protocol."""
        summary = self.output.read_json(SUMMARY)
        return summary if summary and summary["protocol"] == self.protocol else None

    @cached_property
    def targets(self) -> pa.Table:
        return self.all_targets.filter(self.all_targets["current"])

    @cached_property
    def failures(self) -> pa.Table:
        rows = concatenate((record.live_rows for record in self.records if record.is_failure), FAILURES)
        return rows.filter(self._is_current(rows))

    @property
    def metrics(self) -> pa.Table:
        return self._metrics_and_records[0]

    @cached_property
    def contradicted(self) -> pa.Table:
        """The imported runs that do not count, since their clip's truth is another one now.

        A clip's truth is that of its tracked results, or else that of its latest import.
        """
        rows = self._fresh[0].select([*IDENTITY_COLUMNS, "run", "truth_digest"])
        if not pc.any(pc.equal(rows["fingerprint"], IMPORTED)).as_py():
            return rows.slice(0, 0)
        rows = rows.drop_null()[::-1]
        imported = pc.equal(rows["fingerprint"], IMPORTED)
        rows = rows.take(pc.sort_indices(imported))
        runs = pc.binary_join_element_wise(rows["clip"], rows["run"], "\0")
        differs = pc.not_equal(rows["truth_digest"], rows["truth_digest"].take(pc.index_in(runs, runs)))
        return rows.filter(pc.and_(differs, pc.equal(rows["fingerprint"], IMPORTED)))

    def notes(self) -> list[str]:
        clips = self.contradicted.group_by("tracker", use_threads=False).aggregate([("clip", "distinct")])
        return [
            f"{tracker} was imported against other ground truth, and is left out until it is imported again, on:"
            f" {listed(sorted(names), 5)}"
            for tracker, names in zip(clips["tracker"].to_pylist(), clips["clip_distinct"].to_pylist(), strict=True)
        ]

    def counts(self, tracker: str) -> dict[str, int]:
        """How many clips one tracker has done, has failed, and has pending."""
        done, failed = (
            pc.count_distinct(rows["clip"].filter(pc.equal(rows["tracker"], tracker))).as_py()
            for rows in (self.metrics, self.failures)
        )
        return {"done": done, "failed": failed, "pending": len(self.targets) - done - failed}

    def trajectories(self, clips: Collection[str] | None = None, trackers: Collection[str] | None = None) -> pa.Table:
        """One row per frame. Only the files that hold the chosen clips and trackers are read."""
        return concatenate(self.trajectory_batches(trackers, clips), TRAJECTORIES)

    def trajectory_batches(
        self, trackers: Collection[str] | None = None, clips: Collection[str] | None = None
    ) -> Iterator[pa.Table]:
        """The trajectories a commit at a time, so each table holds whole results."""
        metrics, positions = self._metrics_and_records
        wanted = metrics.select(RESULT_KEY).append_column("record", positions)
        for column, names in (("tracker", trackers), ("clip", clips)):
            if names is not None:
                wanted = wanted.filter(pc.is_in(wanted[column], pa.array(list(names), pa.string())))
        by_record = pa.table({"record": wanted["record"], "id": result_ids(wanted)})
        by_record = by_record.group_by("record", use_threads=False).aggregate([("id", "list")])
        for position, ids in zip(by_record["record"].to_pylist(), by_record["id_list"], strict=True):
            parts = map(self.output.read_table, self.records[position].parts)
            yield concatenate((rows.filter(pc.is_in(result_ids(rows), ids.values)) for rows in parts), TRAJECTORIES)

    @cached_property
    def _metrics_and_records(self) -> tuple[pa.Table, pa.ChunkedArray]:
        """The metrics that count, and for each row the position of its record."""
        rows, positions = self._fresh
        if not len(self.contradicted):
            return rows, positions
        counts = pc.invert(pc.is_in(result_ids(rows), result_ids(self.contradicted)))
        return rows.filter(counts), positions.filter(counts)

    @cached_property
    def _fresh(self) -> tuple[pa.Table, pa.ChunkedArray]:
        tables = [(at, record.live_rows) for at, record in enumerate(self.records) if not record.is_failure]
        rows = concatenate((table for _, table in tables), RUN_FACTS).replace_schema_metadata()
        positions = pa.chunked_array([pa.repeat(at, len(table)) for at, table in tables], pa.int64())
        counts = pc.and_(self._is_current(rows), self._is_fresh(rows))
        return (rows, positions) if pc.all(counts).as_py() else (rows.filter(counts), positions.filter(counts))

    def _is_current(self, rows: pa.Table) -> pa.ChunkedArray:
        return pc.and_(pc.is_in(rows["clip"], self.targets["clip"]), pc.equal(rows["protocol"], self.protocol))

    def _is_fresh(self, rows: pa.Table) -> pa.ChunkedArray:
        trackers = self.manifest["trackers"]
        digests = pa.array([tracker["digest"] for tracker in trackers.values()], pa.string())
        tracker_digest = digests.take(pc.index_in(rows["tracker"], pa.array(list(trackers), pa.string())))
        clip_digest = self.targets["digest"].take(pc.index_in(rows["clip"], self.targets["clip"]))
        expected = pc.binary_join_element_wise(clip_digest, tracker_digest, fingerprint("", ""))
        expected = pc.if_else(pc.equal(tracker_digest, IMPORTED), IMPORTED, expected)
        return pc.fill_null(pc.equal(rows["fingerprint"], expected), False)


def read_results(
    url: str | os.PathLike[str], *, protocol: str | None = None, profile: str | None = None, endpoint: str | None = None
) -> Results:
    """The tables of an output folder. `protocol` defaults to that of the last run."""
    return Results.open(url, Storage(profile, endpoint), protocol)
