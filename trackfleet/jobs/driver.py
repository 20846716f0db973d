"""A run from start to finish: find what is missing, have the cluster do it, publish the summary."""

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from trackfleet.cluster.capacity import Needs
from trackfleet.cluster.session import connect
from trackfleet.errors import JobStoppedError, UsageError
from trackfleet.io.clips import Collection
from trackfleet.io.collection import read_collection
from trackfleet.io.media.source import Stamp
from trackfleet.io.output import Output
from trackfleet.io.results import Results
from trackfleet.io.storage import Storage, absolute, is_local
from trackfleet.jobs.dispatch import Dispatcher
from trackfleet.jobs.options import Options
from trackfleet.jobs.planning import Extent, Packer, plan_passes
from trackfleet.jobs.preflight import assign_trackers, try_output
from trackfleet.jobs.progress import Progress
from trackfleet.jobs.publishing import Publisher, publishing
from trackfleet.jobs.reporting import rescored
from trackfleet.jobs.resuming import find_missing
from trackfleet.jobs.survey import describe_sources, survey
from trackfleet.jobs.work import Job, Limits
from trackfleet.metrics.rules import rules_named
from trackfleet.tracker.registry import DEFAULT_TRACKER
from trackfleet.tracker.spec import parse_specs

if TYPE_CHECKING:
    from trackfleet.cluster.pool import Pool

FIRST_CONTACT_SECONDS = 30.0
"""A store that has never answered is more likely misspelt than down."""


def run(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    trackers: str | Sequence[str] = DEFAULT_TRACKER,
    **options: Any,
) -> dict[str, Any]:
    """Track the clips of `source`, write the results to `out`, and return the content of summary.json.

    Only what `out` lacks is computed. `options` are those of `trackfleet run`, with underscores. Failed clips are
    counted in the summary; UsageError means that nothing could start, and JobStoppedError that the job can be resumed.
    """
    chosen = Options.checked(options)
    specs = parse_specs([trackers] if isinstance(trackers, str) else trackers)
    if unknown := set(chosen.redo) - {spec.label for spec in specs}:
        raise UsageError(f"cannot redo {min(unknown)!r}: the labels are {', '.join(spec.label for spec in specs)}")
    storage = Storage(chosen.input_profile, chosen.input_endpoint)
    output = Output(absolute(out), Storage(chosen.output_profile, chosen.output_endpoint))
    output.with_patience(FIRST_CONTACT_SECONDS).check_ownership()
    source = absolute(source)
    collection = read_collection(
        source,
        storage.with_patience(FIRST_CONTACT_SECONDS),
        columns=chosen.columns,
        subset=chosen.subset,
        names=chosen.clips,
        attributes=chosen.attributes,
    )
    rules = rules_named(chosen.rules or collection.rules).name
    limits = Limits(chosen.stop_after_lost, chosen.max_duration, chosen.image_fps)
    with Progress(chosen.quiet) as progress, connect(chosen.address, chosen.cpus, chosen.worker_wait) as pool:
        for note in collection.notes:
            progress.say(note)
        assignments = assign_trackers(pool, specs, chosen.device, chosen.gpu_needs, progress.say)
        with publishing(output) as publisher:
            try_output(pool, output, publisher.lease.generation, chosen.stall_timeout)
            job = Job(storage, output, assignments, chosen.protocol, rules, limits)
            _track(pool, job, source, collection, chosen, publisher, progress)
            results = rescored(publisher.settle(), rules, pool, store=True)
            _check_complete(results, job)
            for note in results.notes():
                progress.say(note)
            summary = publisher.publish(results).summary
    assert summary is not None
    return summary


def _track(
    pool: "Pool",
    job: Job,
    source: str,
    collection: Collection,
    options: Options,
    publisher: Publisher,
    progress: Progress,
) -> None:
    found = survey(pool, collection.clips, job.storage, options.stall_timeout)
    job, pending, progress.failed = find_missing(job, source, collection, found, options.redo, publisher)
    stamps = {clip.source: cast(Stamp, found.stamps[clip.source]) for clip, _, _ in pending}
    headers = describe_sources(pool, stamps, job.storage, options.stall_timeout)
    extents = {url: Extent.of(stamp, headers.get(url)) for url, stamp in stamps.items()}
    packers, is_remote = {}, not all(map(is_local, (job.output.url, *stamps)))
    for needs in (options.gpu_needs, Needs()):
        if here := {label: a for label, a in job.trackers.items() if a.on_gpu == bool(needs.gpus)}:
            passes = plan_passes(pending, extents, here, job, pool.slots(needs))
            packers[needs] = Packer(passes, max(assigned.batch_size for assigned in here.values()), is_remote)
    to_do = sum(len(item.trackers) for item in pending)
    reused = len(collection.clips) * len(job.trackers) - to_do - progress.failed
    progress.say(f"{len(collection.clips):,} clips: {to_do:,} results to compute, {reused:,} already done.")
    began = time.monotonic()
    if frames := Dispatcher(pool, job, publisher, progress, options.stall_timeout).run(packers):
        seconds = time.monotonic() - began
        progress.say(f"Tracked {frames:,} frames in {seconds:,.1f} s: {frames / seconds:,.0f} frames/s.")


def _check_complete(results: Results, job: Job) -> None:
    for label in job.trackers:
        if missing := results.counts(label)["pending"]:
            raise JobStoppedError(f"{missing:,} results of {label} have gone from {results.url}")
