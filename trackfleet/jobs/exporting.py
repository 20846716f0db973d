"""`trackfleet export`: one tracker's stored results, as files for another toolkit or a benchmark's server."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from trackfleet.errors import UsageError
from trackfleet.io.cells import listed
from trackfleet.io.exchange.file_names import file_stems
from trackfleet.io.exchange.writing import FORMATS, Files, Pass, write_folder, write_zip
from trackfleet.io.results import Results
from trackfleet.io.storage import Storage, absolute, writing_once
from trackfleet.io.tables import BOX_COLUMNS
from trackfleet.jobs.stored_runs import run_keys, split_runs

MAX_NAMED_CLIPS = 1000


class Exported(NamedTuple):
    url: str
    tracker: str
    clips: int
    notes: list[str]
    """What the user should know although the export is written."""


def export_results(
    url: str | os.PathLike[str],
    format: str,
    out: str | os.PathLike[str],
    *,
    tracker: str | None = None,
    storage: Storage | None = None,
) -> Exported:
    """Nothing is written unless every clip has a box for every frame; the UsageError names each one that does not."""
    if format.lower() not in FORMATS:
        raise UsageError(f"unknown format {format!r}; the formats are {', '.join(FORMATS)}")
    layout, out, storage = FORMATS[format.lower()], absolute(out), storage or Storage()
    results = Results.open(url, storage, protocol="ope")
    label = _chosen_tracker(results, tracker)
    safe = file_stems(results.targets["clip"].to_pylist())
    stems = {clip: layout.spelt(stem, results.manifest["dataset"]) for clip, stem in safe.items()}

    problems, paths = _unfinished_clips(results, label), []
    for clip, passes in _passes(results, label):
        if problem := _gap(passes):
            problems.setdefault(clip, problem)
        elif not layout.test_clips:
            paths += [path for path, _ in layout.files(stems[clip], passes)]
    if problems:
        lines = [f"\n  {clip}: {problems[clip]}" for clip in sorted(problems)]
        more = f"\n  and {len(lines) - MAX_NAMED_CLIPS:,} more" if len(lines) > MAX_NAMED_CLIPS else ""
        raise UsageError(
            f"nothing was exported, because {label} is incomplete on {len(lines):,} of {len(stems):,} clips:"
            + "".join(lines[:MAX_NAMED_CLIPS])
            + more
        )
    if shared := [path for path, uses in Counter(paths).items() if uses > 1]:
        raise UsageError(f"in the format {format}, several clips would be written to {listed(shared)}")

    files: Files = (file for clip, passes in _passes(results, label) for file in layout.files(stems[clip], passes))
    with writing_once(out):
        if layout.test_clips:
            write_zip(out, files, storage)
        else:
            write_folder(out, paths, files, storage)

    notes = []
    if layout.test_clips not in (None, len(stems)):
        notes.append(f"the server expects its {layout.test_clips} test clips, and this zip has {len(stems):,}")
    if renamed := [f"{clip} as {stem}" for clip, stem in safe.items() if clip != stem]:
        notes.append(f"names that no file can have were changed: {listed(renamed, 3)}")
    return Exported(out, label, len(stems), notes)


def _chosen_tracker(results: Results, tracker: str | None) -> str:
    labels = sorted({*results.metrics["tracker"].unique().to_pylist(), *results.failures["tracker"].to_pylist()})
    if tracker is None and len(labels) > 1:
        raise UsageError(f"{results.url} holds several trackers; choose one with --tracker: {', '.join(labels)}")
    if tracker is not None and tracker not in labels:
        raise UsageError(f"{results.url} holds no one-pass results of {tracker!r}, only of {', '.join(labels)}")
    return tracker or labels[0]


def _unfinished_clips(results: Results, label: str) -> dict[str, str]:
    own = pc.field("tracker") == label
    runs = results.metrics.select(["clip", "tracker", "frames", "ended"]).filter(own)
    done = set(runs["clip"].to_pylist())
    problems = {clip: "it has no result" for clip in results.targets["clip"].to_pylist() if clip not in done}
    for failure in results.failures.filter(own).to_pylist():
        problems[failure["clip"]] = f"it failed: {failure['error']}"
    for run in runs.filter(pc.field("ended") != "end").to_pylist():
        problems[run["clip"]] = f"it is short: tracking stopped after {run['frames']:,} frames ({run['ended']})"
    return problems


def _gap(passes: list[Pass]) -> str | None:
    for boxes, _ in passes:
        if len(rows := np.flatnonzero(~np.isfinite(boxes).all(axis=1))):
            return f"{len(rows):,} of its boxes hold NaN or infinity, the first in row {rows[0] + 1:,}"
    return None


def _passes(results: Results, label: str) -> Iterator[tuple[str, list[Pass]]]:
    """Each clip with its repetitions, one commit in memory at a time."""
    seconds = dict(zip(run_keys(results.metrics), results.metrics["seconds"].to_pylist(), strict=True))
    for batch in results.trajectory_batches([label]):
        clips = defaultdict(list)
        for key, rows in sorted(split_runs(batch, ("frame", *BOX_COLUMNS)), key=lambda run: run[0]):
            clips[key[0]].append(Pass(rows[rows[:, 0].argsort(), 1:], seconds[key] and seconds[key] / len(rows)))
        yield from clips.items()
