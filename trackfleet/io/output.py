"""The files of an output folder: their names, and which of them are ours."""

import json
import re
from typing import Any, NamedTuple

import pyarrow as pa

from trackfleet.errors import UsageError, cannot_read
from trackfleet.io.storage import Storage, join
from trackfleet.io.tables import FORMAT_VERSION, from_parquet, to_parquet

MANIFEST, SUMMARY, REPORT, TARGETS_FILE = "run.json", "summary.json", "report.html", "targets/targets.parquet"
_COMMIT_FILE = re.compile(r"g(\d{6,})-c(\d{8,})(?:-p(\d{5,}))?\.parquet")
_TEMPORARY_FILE = re.compile(r"\.trackfleet-[0-9a-f]{32}\.tmp")


class Commit(NamedTuple):
    """Names one attempt to write results. Of two commits that hold a result, the greater one counts."""

    generation: int
    """Counts the drivers that have written to the folder."""
    sequence: int

    def record(self, table: str) -> str:
        return f"{table}/g{self.generation:06d}-c{self.sequence:08d}.parquet"

    def part(self, number: int) -> str:
        return f"trajectories/g{self.generation:06d}-c{self.sequence:08d}-p{number:05d}.parquet"


class Output(NamedTuple):
    url: str
    storage: Storage

    def with_patience(self, seconds: float) -> "Output":
        return Output(self.url, self.storage.with_patience(seconds))

    def locate(self, name: str) -> str:
        return join(self.url, name)

    def names_in(self, folder: str) -> list[str]:
        try:
            return [entry.name for entry in self.storage.list(self.locate(folder))]
        except FileNotFoundError:
            return []

    def commit_files(self, table: str) -> list[tuple[Commit, str]]:
        """Our files of one table, oldest first. Files with any other name belong to someone else."""
        matches = filter(None, map(_COMMIT_FILE.fullmatch, self.names_in(table)))
        return sorted((Commit(int(match[1]), int(match[2])), f"{table}/{match[0]}") for match in matches)

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        return from_parquet(self.storage.read(self.locate(name)), columns)

    def write_table(self, name: str, table: pa.Table) -> None:
        self.storage.write(self.locate(name), to_parquet(table))

    def read_json(self, name: str) -> Any:
        """The file's content, or None if there is no such file."""
        try:
            return json.loads(self.storage.read(self.locate(name)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write_json(self, name: str, content: Any) -> None:
        self.storage.write(self.locate(name), to_json(content))

    def delete(self, name: str) -> None:
        self.storage.delete(self.locate(name))

    def delete_temporary_files(self) -> None:
        """Remove what writers that were killed left on a disk."""
        for folder in (".", "targets", "trajectories", "metrics", "failures"):
            for name in filter(_TEMPORARY_FILE.fullmatch, self.names_in(folder)):
                self.delete(f"{folder}/{name}")

    def manifest(self) -> dict[str, Any] | None:
        """run.json, or None where nothing was written yet. Raises UsageError if it is another program's."""
        try:
            manifest = self.read_json(MANIFEST)
        except ValueError:
            manifest = {}
        except OSError as error:
            raise UsageError(cannot_read(self.locate(MANIFEST), error)) from None
        if manifest is None:
            return None
        if not isinstance(manifest, dict) or manifest.get("format") != "trackfleet":
            raise UsageError(f"{self.locate(MANIFEST)} was not written by trackfleet: choose another output folder")
        if manifest["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{self.url} has format version {manifest['format_version']}: upgrade trackfleet")
        return manifest

    def own_manifest(self) -> dict[str, Any]:
        manifest = self.manifest()
        if manifest is None:
            raise UsageError(f"{self.url} is not the output of a run: it has no {MANIFEST}")
        return manifest

    def check_ownership(self) -> None:
        """Raise UsageError if writing here would replace a file that is not ours."""
        if self.manifest() is None:
            for name in (SUMMARY, REPORT, TARGETS_FILE):
                if self.storage.exists(self.locate(name)):
                    raise UsageError(f"{self.locate(name)} is not part of a run: choose another output folder")

    def claim(self) -> None:
        """Mark the folder as ours."""
        self.check_ownership()
        empty = {"format": "trackfleet", "format_version": FORMAT_VERSION, "trackers": {}}
        if self.manifest() is None:
            self.storage.create(self.locate(MANIFEST), to_json(empty))


def to_json(content: Any) -> bytes:
    return (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()
