"""Reports on output folders that exist, under their own rules or others."""

import dataclasses
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.cluster.pulse import Pulse
from trackfleet.cluster.session import connect
from trackfleet.io.ledger import Record, result_ids, write_metrics
from trackfleet.io.output import Output
from trackfleet.io.results import Results
from trackfleet.io.storage import Storage, absolute, writing_once
from trackfleet.io.tables import TRAJECTORIES, concatenate
from trackfleet.jobs.options import Options
from trackfleet.jobs.publishing import publishing
from trackfleet.jobs.rescoring import rescore
from trackfleet.metrics.rules import rules_named

if TYPE_CHECKING:
    from trackfleet.cluster.pool import Pool

CLUSTER_SECONDS = 20.0
"""Rescoring that would take longer than this on one core goes to Ray."""
_RUN_SECONDS, _FRAME_SECONDS = 3e-4, 1e-6


def write_reports(
    urls: Sequence[str],
    out: str | None,
    rules: str | None,
    storage: Storage,
    address: str | None = None,
    protocol: str | None = None,
) -> tuple[list[Results], str]:
    """Write one report on all of `urls` to `out`, or to the first. Returns what it shows and where it is.

    With `rules`, a finished run that receives the report is rescored for good, so that its files agree.
    """
    from trackfleet.report.files import write_files
    from trackfleet.report.page import write_report

    destination = absolute(out or urls[0])
    runs = [Results.open(url, storage, protocol) for url in dict.fromkeys(map(absolute, urls))]
    if rules:
        rules = rules_named(rules).name
        with ExitStack() as stack:
            options = Options()
            is_large = sum(_seconds(record) for run in runs for record in _stale(run, rules)) > CLUSTER_SECONDS
            pool = stack.enter_context(connect(address, None, options.worker_wait)) if is_large or address else None
            runs = [
                _republished(run.output, rules, pool)
                if run.url == destination and run.summary
                else rescored(run, rules, pool)
                for run in runs
            ]
    with writing_once(destination):
        page = write_report(runs, destination, storage)
        write_files(runs, destination, storage)
    return runs, page


def rescored(results: Results, rules: str, pool: "Pool | None", store: bool = False) -> Results:
    """The same results under `rules`. To `store` them, the caller must hold the folder and have settled it."""
    stale = _stale(results, rules)
    if not stale and results.rules == rules:
        return results
    calls = [(results.output, record, rules, store) for record in stale]
    tables = (
        pool.map(_rescore, calls, Options().stall_timeout)
        if pool is not None
        else [_rescore(Pulse(), *c) for c in calls]
    )
    fresh = {r.name: r._replace(rows=rows, live=r.live.filter(r.live)) for r, rows in zip(stale, tables, strict=True)}
    records = [fresh.get(record.name, record) for record in results.records]
    return dataclasses.replace(results, manifest=results.manifest | {"rules": rules}, records=records)


def _republished(output: Output, rules: str, pool: "Pool | None") -> Results:
    with publishing(output) as publisher:
        publisher.amend(rules=rules)
        return publisher.publish(rescored(publisher.settle(), rules, pool, store=True))


def _stale(results: Results, rules: str) -> list[Record]:
    scored = (record for record in results.records if not record.is_failure)
    return [record for record in scored if pc.any(pc.not_equal(record.live_rows["rules"], rules)).as_py()]


def _seconds(record: Record) -> float:
    return len(record.rows) * _RUN_SECONDS + pc.sum(record.rows["frames"]).as_py() * _FRAME_SECONDS


def _rescore(_: Pulse, output: Output, record: Record, rules: str, store: bool) -> pa.Table:
    rows = concatenate(map(output.read_table, record.parts), TRAJECTORIES)
    rows = rows.filter(pc.is_in(result_ids(rows), result_ids(record.live_rows)))
    metrics = rescore(record.live_rows, [rows], rules_named(rules))
    if store:
        write_metrics(output, record.commit, metrics, len(record.parts))
    return metrics
