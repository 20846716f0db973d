"""How far a run has come, from its output folder alone."""

from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

from trackfleet.io.lease import last_driver
from trackfleet.io.ledger import read_records
from trackfleet.io.output import SUMMARY, TARGETS_FILE, Output
from trackfleet.io.results import IDENTITY_COLUMNS, Results

_DRIVER_FACTS = (
    "host",
    "pid",
    "started",
    "updated",
    "frames_done",
    "frames_total",
    "frames_per_second",
    "seconds_left",
)
LISTED_FAILURES = 1000


def status(output: Output) -> dict[str, Any]:
    """The state is running, finished or interrupted."""
    manifest = output.own_manifest()
    driver = last_driver(output) or {}
    is_finished = output.storage.exists(output.locate(SUMMARY))
    state = "running" if driver.get("state") == "running" else "finished" if is_finished else "interrupted"
    answer = {"state": state, "driver": {key: driver.get(key) for key in _DRIVER_FACTS}}
    if "protocol" not in manifest:
        return answer | {"clips": 0, "removed_clips": 0, "trackers": {}, "failures": []}
    results = _without_scores(output)
    clips = len(results.targets)
    return answer | {
        "protocol": results.protocol,
        "clips": clips,
        "removed_clips": len(results.all_targets) - clips,
        "trackers": {label: results.counts(label) for label in manifest["trackers"]},
        "failures": results.failures.slice(0, LISTED_FAILURES).to_pylist(),
    }


def failures_of(output: Output, labels: Sequence[str]) -> list[dict[str, str]]:
    failures = _without_scores(output).failures
    return failures.filter(pc.field("tracker").isin(labels)).slice(0, LISTED_FAILURES).to_pylist()


def _without_scores(output: Output) -> Results:
    records = read_records(output, IDENTITY_COLUMNS)
    return Results(output, output.own_manifest(), output.read_table(TARGETS_FILE), records)
