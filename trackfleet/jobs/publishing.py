"""The driver's side of an output folder: hold it, declare the work, note failures, publish the summary."""

import errno
import itertools
import platform
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from typing import Any

import pyarrow as pa

import trackfleet
from trackfleet.errors import JobStoppedError, UsageError
from trackfleet.io.clips import Collection
from trackfleet.io.lease import Lease, check_held
from trackfleet.io.ledger import tidy
from trackfleet.io.output import MANIFEST, REPORT, SUMMARY, TARGETS_FILE, Commit, Output
from trackfleet.io.results import Results
from trackfleet.io.storage import is_local
from trackfleet.io.tables import FAILURES, FORMAT_VERSION, TARGETS
from trackfleet.io.targets import updated_targets, with_frame_sizes
from trackfleet.jobs.summary import summarise
from trackfleet.redaction import redact
from trackfleet.report.page import write_report

_LIBRARIES = ("av", "numba", "numpy", "opencv-python-headless", "pyarrow", "ray", "s3fs", "scipy", "torch")
_FAILURE_FLUSH_SECONDS = 5.0


@contextmanager
def publishing(output: Output) -> Iterator["Publisher"]:
    """Hold `output` as its only driver."""
    try:
        output.claim()
        lease = Lease(output)
    except JobStoppedError as error:
        cause = error.__cause__
        if isinstance(cause, OSError) and cause.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise UsageError(str(error)) from None
        raise
    state = "stopped"
    try:
        yield Publisher(output, lease)
        state = "finished"
    finally:
        lease.release(state)


class Publisher:
    def __init__(self, output: Output, lease: Lease) -> None:
        self.output, self.lease = output, lease
        self.manifest = output.manifest() or {}
        try:
            self._targets = output.read_table(TARGETS_FILE)
        except FileNotFoundError:
            self._targets = TARGETS.empty_table()
        self._sequence = itertools.count(1)
        self._failures: list[dict[str, str]] = []
        self._flushed = time.monotonic()

    def declare(
        self,
        source: str,
        collection: Collection,
        digests: Sequence[str | None] | None,
        trackers: Mapping[str, dict[str, Any]],
        protocol: str,
        rules: str,
    ) -> None:
        """Say what the folder is to hold. Each tracker is described by its name, settings and digest."""
        self._targets = updated_targets(self._targets, collection, digests)
        self.output.write_table(TARGETS_FILE, self._targets)
        self.amend(
            format_version=FORMAT_VERSION,
            source=redact(source),
            dataset=collection.name,
            protocol=protocol,
            rules=rules,
            trackers={**self.manifest["trackers"], **trackers},
            versions=_versions(),
        )

    def amend(self, **entries: Any) -> None:
        """Change run.json, and withdraw the summary and report that described the folder before."""
        self.output.delete(SUMMARY)
        self.output.delete(REPORT)
        self.manifest |= entries
        self.output.write_json(MANIFEST, self.manifest)

    def next_commit(self) -> Commit:
        return Commit(self.lease.generation, next(self._sequence))

    def fail(self, clip: str, tracker: str, error: str) -> None:
        row = {"clip": clip, "tracker": tracker, "protocol": self.manifest["protocol"], "error": redact(error)}
        self._failures.append(row)

    def flush_failures(self, *, now: bool = False) -> None:
        """Failures are written in batches. One that a crash loses is simply tried again."""
        if self._failures and (now or time.monotonic() - self._flushed > _FAILURE_FLUSH_SECONDS):
            check_held(self.output, self.lease.generation)
            table = pa.Table.from_pylist(self._failures, FAILURES)
            self.output.write_table(self.next_commit().record("failures"), table)
            self._failures, self._flushed = [], time.monotonic()

    def settle(self) -> Results:
        """Leave exactly one copy of every row, once no task is writing any more."""
        self.flush_failures(now=True)
        check_held(self.output, self.lease.generation)
        current = self._targets["clip"].filter(self._targets["current"]).combine_chunks()
        records = tidy(self.output, self.lease.generation, current)
        if is_local(self.output.url):
            self.output.delete_temporary_files()
        return Results(self.output, self.manifest, self._targets, records)

    def publish(self, settled: Results | None = None) -> Results:
        """Write the report and then summary.json, which marks the folder as finished."""
        settled = settled or self.settle()
        self._targets = with_frame_sizes(self._targets, settled.metrics)
        self.output.write_table(TARGETS_FILE, self._targets)
        results = Results(self.output, self.manifest, self._targets, settled.records)
        summary = summarise(results)
        write_report([results], self.output.url, self.output.storage)
        self.output.write_json(SUMMARY, summary)
        if [tracker for tracker in self.manifest["trackers"].values() if tracker.pop("redoing", False)]:
            self.output.write_json(MANIFEST, self.manifest)
        return results


def _versions() -> dict[str, str]:
    versions = {"trackfleet": trackfleet.__version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
