"""Decides which stored results still hold, and so what a run has left to do."""

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from trackfleet.errors import UsageError
from trackfleet.io.clips import Clip, Collection
from trackfleet.io.ledger import read_records
from trackfleet.io.results import IDENTITY_COLUMNS, fingerprint
from trackfleet.jobs.planning import Pending
from trackfleet.jobs.publishing import Publisher
from trackfleet.jobs.survey import Survey
from trackfleet.jobs.work import Job, Limits
from trackfleet.tracker.spec import TrackerSpec

MOST_CLIPS_GIVEN_UP = 100


class Missing(NamedTuple):
    job: Job
    """With each tracker's final digest."""
    pending: list[Pending]
    failed: int


def find_missing(
    job: Job, source: str, collection: Collection, found: Survey, redo: Sequence[str], publisher: Publisher
) -> Missing:
    """Declare what the output is to hold, and fail the clips that cannot be read."""
    clips, stored = collection.clips, _stored_fingerprints(job)
    problems = [found.problem(clip) for clip in clips]
    _protect_earlier_results(clips, problems, [stored[label] for label in job.trackers], job.output.url)
    digests = [None if problem else found.digest(clip) for clip, problem in zip(clips, problems, strict=True)]

    described = {}
    for label, (spec, digest, *_) in job.trackers.items():
        before = publisher.manifest["trackers"].get(label, {})
        is_redoing = before.get("redoing", False)
        redos = before.get("redos", 0) + (label in redo and not is_redoing)
        described[label] = _described(spec, digest, job.limits, redos)
        if is_redoing or label in redo:
            described[label]["redoing"] = True  # Until the run finishes.
    publisher.declare(source, collection, digests, described, job.protocol, job.rules)
    trackers = {label: assigned._replace(digest=described[label]["digest"]) for label, assigned in job.trackers.items()}

    pending, failed = [], 0
    known = [(label, stored[label], assigned.digest) for label, assigned in trackers.items()]
    for clip, problem, clip_digest in zip(clips, problems, digests, strict=True):
        if clip_digest is None:
            for label in trackers:
                publisher.fail(clip.name, label, clip.explain(problem))
            failed += len(trackers)
        elif missing := [label for label, has, own in known if has.get(clip.name) != fingerprint(clip_digest, own)]:
            pending.append(Pending(clip, clip_digest, missing))
    return Missing(dataclasses.replace(job, trackers=trackers), pending, failed)


def _described(spec: TrackerSpec, digest: str, limits: Limits, redos: int) -> dict[str, Any]:
    """A tracker's entry in run.json. Counting its redos into its digest makes one resumable like any other change."""
    digest = hashlib.blake2b(repr((digest, tuple(limits), redos)).encode(), digest_size=8).hexdigest()
    return {"name": spec.name, "settings": spec.public_values(), **limits._asdict(), "digest": digest, "redos": redos}


def _stored_fingerprints(job: Job) -> dict[str, dict[str, str]]:
    """By tracker and clip."""
    stored: dict[str, dict[str, str]] = defaultdict(dict)
    for record in read_records(job.output, IDENTITY_COLUMNS):
        if not record.is_failure:
            columns = record.live_rows.select(IDENTITY_COLUMNS).to_pydict().values()
            for clip, tracker, protocol, value in zip(*columns, strict=True):
                if protocol == job.protocol:
                    stored[tracker][clip] = value
    return stored


def _protect_earlier_results(
    clips: list[Clip], problems: list[str | None], stored: list[dict[str, str]], url: str
) -> None:
    """Failing a clip removes its rows, which an unmounted disk or a mistyped folder must not do to an archive."""
    with_results = set().union(*stored)
    at_stake = [
        problem and clip.explain(problem)
        for clip, problem in zip(clips, problems, strict=True)
        if clip.name in with_results
    ]
    lost = list(filter(None, at_stake))
    if len(lost) > min(len(at_stake) / 2, MOST_CLIPS_GIVEN_UP):
        raise UsageError(
            f"{len(lost):,} clips with results can no longer be read ({lost[0]}), so {url} was left as it was."
            " Mend them, or take them out of the source"
        )
