"""A run from start to finish: find what is missing, have the cluster do it, publish the summary."""

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import pyarrow.compute as pc

from trackfleet.cluster.capacity import Needs
from trackfleet.cluster.session import connect
from trackfleet.errors import UsageError
from trackfleet.io.clips import Clip, Collection
from trackfleet.io.collection import read_collection
from trackfleet.io.media.source import Stamp
from trackfleet.io.output import Output
from trackfleet.io.storage import Storage, absolute
from trackfleet.jobs.dispatch import Dispatcher
from trackfleet.jobs.options import Options
from trackfleet.jobs.planning import Extent, Packer, Pending, plan_passes
from trackfleet.jobs.preflight import assign_trackers, try_output
from trackfleet.jobs.progress import Progress
from trackfleet.jobs.publishing import Publisher, publishing
from trackfleet.jobs.reporting import rescored
from trackfleet.jobs.survey import Survey, describe_sources, survey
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
    gpu = Needs(gpus=1 / chosen.tasks_per_gpu)
    with Progress(chosen.quiet) as progress, connect(chosen.address, chosen.cpus, chosen.worker_wait) as pool:
        for note in collection.notes:
            progress.say(note)
        assignments = assign_trackers(pool, specs, chosen.device, gpu, limits, progress.say)
        job = Job(storage, output, assignments, chosen.protocol, rules, limits)
        with publishing(output) as publisher:
            try_output(pool, output, publisher.lease.generation, chosen.stall_timeout)
            _Run(pool, job, chosen, publisher, progress).track(source, collection, gpu)
            summary = publisher.publish(rescored(publisher.settle(), rules, pool, store=True)).summary
    assert summary is not None
    return summary


class _Run:
    def __init__(self, pool: "Pool", job: Job, options: Options, publisher: Publisher, progress: Progress) -> None:
        self._pool, self._job, self._options, self._publisher, self._progress = pool, job, options, publisher, progress

    def track(self, source: str, collection: Collection, gpu: Needs) -> None:
        packers = self._plan(source, collection, gpu)
        dispatcher = Dispatcher(self._pool, self._job, self._publisher, self._progress, self._options.stall_timeout)
        began = time.monotonic()
        if frames := dispatcher.run(packers):
            seconds = time.monotonic() - began
            self._progress.say(f"Tracked {frames:,} frames in {seconds:,.1f} s: {frames / seconds:,.0f} frames/s.")

    def _plan(self, source: str, collection: Collection, gpu: Needs) -> dict[Needs, Packer]:
        job, stall_seconds = self._job, self._options.stall_timeout
        found = survey(self._pool, collection.clips, job.storage, stall_seconds)
        pending = self._declare(source, collection, found)
        stamps = {clip.source: cast(Stamp, found.stamps[clip.source]) for clip, _, _ in pending}
        headers = describe_sources(self._pool, stamps, job.storage, stall_seconds)
        extents = {url: Extent.of(stamp, headers.get(url)) for url, stamp in stamps.items()}
        packers = {}
        for needs in (gpu, Needs()):
            if here := {label: a for label, a in job.trackers.items() if a.on_gpu == (needs is gpu)}:
                passes = plan_passes(pending, extents, here, job, self._pool.slots(needs))
                packers[needs] = Packer(passes, max(assigned.batch_size for assigned in here.values()))
        to_do = sum(len(item.trackers) for item in pending)
        reused = len(collection.clips) * len(job.trackers) - to_do - self._progress.failed
        self._progress.say(f"{len(collection.clips):,} clips: {to_do:,} results to compute, {reused:,} already done.")
        return packers

    def _declare(self, source: str, collection: Collection, found: Survey) -> list[Pending]:
        """Record what the output is to hold, fail the clips that cannot be read, and return what is missing."""
        job, publisher, clips = self._job, self._publisher, collection.clips
        problems = [found.problem(clip) for clip in clips]
        if all(problems):
            self._keep_earlier_results(clips, problems[0])
        digests = [None if problem else found.digest(clip) for clip, problem in zip(clips, problems, strict=True)]
        described = {
            label: {"name": spec.name, "settings": spec.public_values(), "digest": digest, **job.limits._asdict()}
            for label, (spec, digest, *_) in job.trackers.items()
        }
        publisher.declare(source, collection, digests, described, job.protocol, job.rules)
        stored = publisher.stored_results()
        done = {
            label: set(stored.filter(pc.field("tracker") == label)["clip"].to_pylist())
            for label in job.trackers
            if label not in self._options.redo
        }
        pending = []
        for clip, problem, digest in zip(clips, problems, digests, strict=True):
            if digest is None:
                for label in job.trackers:
                    publisher.fail(clip.name, label, clip.explain(problem))
                    self._progress.failed += 1
            elif missing := [label for label in job.trackers if clip.name not in done.get(label, ())]:
                pending.append(Pending(clip, digest, missing))
        return pending

    def _keep_earlier_results(self, clips: list[Clip], problem: str | None) -> None:
        """Failing a clip removes its rows, which an unmounted disk or a mistyped folder must not do to them all."""
        if self._publisher.output.commit_files("metrics"):
            raise UsageError(
                f"no clip can be read ({clips[0].explain(problem)}), so {self._publisher.output.url} was left as it was"
            )
