"""Output folders with known scores, written as a job writes them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.io.clips import Clip, Collection, Truth
from trackfleet.io.output import TARGETS_FILE, Output
from trackfleet.io.results import Results, fingerprint
from trackfleet.io.storage import Storage
from trackfleet.jobs.publishing import publishing
from trackfleet.jobs.recording import Recorder, RunKey
from trackfleet.metrics.protocols import RUN_NAMES
from trackfleet.metrics.rules import rules_named
from trackfleet.tracker.base import Estimate, Status

FRAMES = 20


def make_run(
    folder, trackers, *, dataset="birds", rules="default", protocol="ope", settings=None, no_truth=(), attributes=None,
    source="/data/birds.csv", left=10.0, lengths=None,
):  # fmt: skip
    """`trackers` maps labels to {clip: outcome}: the share of frames on the target, or the message of a failure."""
    names = list(dict.fromkeys(clip for outcomes in trackers.values() for clip in outcomes))
    clips = [Clip(name, f"{source}/{name}.mp4", attributes=(attributes or {}).get(name, ())) for name in names]
    described = {label: {"name": "kcf", "settings": settings or {}, "digest": f"d{settings}"} for label in trackers}
    digests = {name: f"{folder}{name}" for name in names}
    with publishing(Output(str(folder), Storage())) as publisher:
        publisher.declare(source, Collection(dataset, rules, clips), [*digests.values()], described, protocol, rules)
        recorder = Recorder(publisher.output, publisher.next_commit(), rules_named(rules))
        for label, outcomes in trackers.items():
            for clip, outcome in outcomes.items():
                if isinstance(outcome, str):
                    publisher.fail(clip, label, outcome)
                    continue
                frames = (lengths or {}).get(clip, FRAMES)
                truth = Truth(np.tile([left, 10.0, 20.0, 20.0], (frames, 1)), np.zeros(frames, bool))
                for run in RUN_NAMES[protocol]:
                    key = RunKey(clip, label, protocol, run)
                    trajectory = recorder.start(key, 0, None if clip in no_truth else truth)
                    for frame in range(frames):
                        on_target = Estimate((left, 10, 20, 20), 0.9, Status.TRACKED)
                        astray = Estimate((200, 200, 20, 20), 0.0, Status.LOST)
                        trajectory.add(None, on_target if frame < round(outcome * frames) else astray)
                    mark = fingerprint(digests[clip], described[label]["digest"])
                    trajectory.finish(mark, "end", frames / (100 * len(label)), "cpu", (320, 240))
        recorder.commit()
        publisher.publish()
    return Results.open(folder)


def make_large_run(folder, copies, **options):
    """A run of 500 clips, one in ten of them failed, and `copies` - 1 more commits like it under other names."""
    shares = np.random.default_rng(0).uniform(0.1, 1, 500)
    outcomes = {f"0-{n}": f"row {n}: /data/{n}.mp4 is damaged" if n % 10 == 0 else shares[n] for n in range(500)}
    tags = {clip: (f"tag{n % 7}", f"camera{n % 150}") for n, clip in enumerate(outcomes)}
    output = make_run(folder, {"kcf": outcomes}, attributes=tags, **options).output

    def renamed(table, copy):
        return table.set_column(0, "clip", pc.replace_substring(table["clip"], "0-", f"{copy}-"))

    for kind in ("trajectories", "metrics", "failures"):
        ((commit, name),) = output.commit_files(kind)
        table = output.read_table(name)
        for copy in range(1, copies):
            later = commit._replace(generation=commit.generation + copy)
            output.write_table(later.part(0) if kind == "trajectories" else later.record(kind), renamed(table, copy))
    targets = output.read_table(TARGETS_FILE)
    output.write_table(TARGETS_FILE, pa.concat_tables(renamed(targets, copy) for copy in range(copies)))
    return Results.open(folder)
