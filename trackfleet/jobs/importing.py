"""`trackfleet import`: another program's results, scored and stored as if they had been tracked here."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from trackfleet.errors import InputError, UsageError
from trackfleet.io.cells import listed
from trackfleet.io.clips import Clip, Collection
from trackfleet.io.collection import read_collection
from trackfleet.io.datasets.otb import extra_rows
from trackfleet.io.exchange.matching import ClipNames, ResultIndex
from trackfleet.io.exchange.reading import ForeignResult, ForeignRun, read_result
from trackfleet.io.exchange.tree import Tree
from trackfleet.io.media.source import open_source
from trackfleet.io.output import TARGETS_FILE, Output
from trackfleet.io.results import IMPORTED, Results
from trackfleet.io.storage import Storage, absolute, is_local
from trackfleet.io.truth import read_truth
from trackfleet.jobs.publishing import Publisher, publishing
from trackfleet.jobs.recording import Recorder, RunKey
from trackfleet.jobs.reporting import rescored
from trackfleet.jobs.target import Target, first_box, fit_truth, resolve
from trackfleet.metrics.protocols import RUN_NAMES, TRE_SHORTEST_RUN
from trackfleet.metrics.rules import Rules, rules_named

Location = str | os.PathLike[str]

COMMIT_ROWS = 250_000
_CLIPS_AT_ONCE = 64


class _Loaded(NamedTuple):
    """A result that fits its clip. Each run comes with the offset at which it starts."""

    protocol: str
    target: Target
    size: tuple[int, int] | None
    runs: list[tuple[int, ForeignRun]]
    note: str | None


def import_results(
    results: Location,
    truth: Location,
    name: str,
    out: Location,
    *,
    rules: str | None = None,
    subset: str | None = None,
    columns: Mapping[str, str] = MappingProxyType({}),
    input_storage: Storage | None = None,
    output_storage: Storage | None = None,
) -> dict[str, Any]:
    """Store the folder or zip `results` as the tracker `name`, in place of its earlier results on these clips.

    Returns the summary, with `notes` on what the user should know although nothing is wrong. A clip whose result is
    missing or does not fit is a failure. Without `rules`, a folder keeps the rules of the trackers that it holds.
    """
    if not name.strip() or not name.isprintable():
        raise UsageError(f"{name!r} cannot be a tracker's name")
    storage, output = input_storage or Storage(), Output(absolute(out), output_storage or Storage())
    collection = read_collection(absolute(truth), storage, columns=columns, subset=subset, truth_only=True)
    collection, held_rules = _join_folder(output, collection, name)
    chosen = rules_named(rules or held_rules or collection.rules)
    tree = Tree(absolute(results), storage)
    index = ResultIndex(tree.paths, [clip.name for clip in collection.clips], name)
    if not len(index):
        raise UsageError(
            f"{absolute(results)} holds no result for any of the clips {listed((c.name for c in collection.clips), 3)}"
            + (f"; its files are {listed(index.unmatched, 3)}" if index.unmatched else "")
        )

    with publishing(output) as publisher:
        if publisher.manifest["trackers"].get(name, {"digest": IMPORTED})["digest"] != IMPORTED:
            raise UsageError(f"{output.url} holds results that were tracked as {name}: import under another name")
        protocol, outcomes = _first_protocol(_load_all(collection.clips, tree, index, chosen, storage))
        tracker = {"name": name, "settings": {}, "digest": IMPORTED}
        publisher.declare(absolute(truth), collection, None, {name: tracker}, protocol, chosen.name)
        notes = [*collection.notes, *_record(publisher, name, chosen, zip(collection.clips, outcomes, strict=True))]
        if index.unmatched:
            notes.append(f"files that match no clip were left out: {listed(index.unmatched, 5)}")
        if not rules and collection.rules not in (chosen.name, "default"):
            notes.append(
                f"the folder keeps its {chosen.name} rules; --rules {collection.rules} gives the official ones"
            )
        settled = _settle_on_one_truth(publisher, name)
        summary = publisher.publish(rescored(settled, chosen.name, None, store=True)).summary
    return {**(summary or {}), "notes": notes + settled.notes()}


def _settle_on_one_truth(publisher: Publisher, name: str) -> Results:
    settled = publisher.settle()
    clips = {row["clip"] for row in settled.contradicted.to_pylist() if row["tracker"] == name}
    for clip in sorted(clips):
        publisher.fail(clip, name, "its ground truth is not the one that this folder's tracked results were scored on")
    return publisher.settle() if clips else settled


def _join_folder(output: Output, collection: Collection, tracker: str) -> tuple[Collection, str | None]:
    """The clips as the folder spells them (CarScale for carScale), and the rules of other trackers on those clips."""
    manifest = output.manifest() or {}
    if "protocol" not in manifest:
        return collection, None
    known = ClipNames(output.read_table(TARGETS_FILE, ["clip"])["clip"].to_pylist())
    names = [known.find(clip.name) for clip in collection.clips]
    uses = Counter(names)
    clips = [
        clip._replace(name=name) if name and uses[name] == 1 else clip
        for clip, name in zip(collection.clips, names, strict=True)
    ]
    has_rivals = any(names) and manifest["trackers"].keys() - {tracker}
    return replace(collection, clips=clips), manifest["rules"] if has_rivals else None


def _first_protocol(outcomes: Iterator[_Loaded | str]) -> tuple[str, Iterable[_Loaded | str]]:
    """The protocol of the first result that loads, and all the outcomes again."""
    seen = []
    for outcome in outcomes:
        seen.append(outcome)
        if isinstance(outcome, _Loaded):
            return outcome.protocol, chain(seen, outcomes)
    return "ope", seen


def _record(publisher: Publisher, name: str, rules: Rules, outcomes: Iterable[tuple[Clip, _Loaded | str]]) -> list[str]:
    protocol, notes = publisher.manifest["protocol"], dict[str, list[str]]()
    recorder, rows = Recorder(publisher.output, publisher.next_commit(), rules), 0
    for clip, loaded in outcomes:
        if isinstance(loaded, str):
            publisher.fail(clip.name, name, loaded)
            continue
        if loaded.protocol != protocol:
            publisher.fail(clip.name, name, f"its result follows the protocol {loaded.protocol}, others {protocol}")
            continue
        if loaded.note:
            notes.setdefault(loaded.note, []).append(clip.name)
        first, _, _, whole = loaded.target
        for offset, run in loaded.runs:
            truth = whole and whole.rows(offset)
            trajectory = recorder.start(RunKey(clip.name, name, protocol, run.name), first + offset, truth)
            trajectory.add_boxes(run.boxes, run.confidence)
            seconds = run.seconds_per_frame and run.seconds_per_frame * len(run.boxes)
            trajectory.finish(IMPORTED, "end", seconds, None, loaded.size)
            rows += len(run.boxes)
        if rows >= COMMIT_ROWS:
            recorder.commit()
            recorder, rows = Recorder(publisher.output, publisher.next_commit(), rules), 0
    recorder.commit()
    return [f"{note}: {listed(clips, 5)}" for note, clips in notes.items()]


def _load_all(
    clips: list[Clip], tree: Tree, index: ResultIndex, rules: Rules, storage: Storage
) -> Iterator[_Loaded | str]:
    """Each clip's result, or why it fails. Threads hide a store's latency."""
    load = partial(_load, tree=tree, index=index, rules=rules, storage=storage)
    with ThreadPoolExecutor(1 if is_local(tree.url) and is_local(clips[0].source) else 16) as threads:
        for start in range(0, len(clips), _CLIPS_AT_ONCE):
            yield from threads.map(load, clips[start : start + _CLIPS_AT_ONCE])


def _load(clip: Clip, tree: Tree, index: ResultIndex, rules: Rules, storage: Storage) -> _Loaded | str:
    try:
        target, size = _target(clip, storage)
        result = read_result(tree, index.files(clip.name))
        runs, note = _fit(result, clip, target, rules)
    except InputError as error:
        return clip.explain(error)
    if rules.bounds and target.truth and not size:
        note = f"the {rules.name} rules bound boxes by the frame, which was not done for clips without images"
    elif target.last is None:
        note = "the number of boxes was not checked where the clip's length is unknown"
    return _Loaded(result.protocol, target, size, runs, note)


def _target(clip: Clip, storage: Storage) -> tuple[Target, tuple[int, int] | None]:
    """The frames give a clip's size and length where they can be opened. Only a range in seconds needs them."""
    if clip.problem:
        raise InputError(clip.problem)
    size = None
    if clip.truth is None or clip.truth.boxes != clip.source:
        try:
            with open_source(clip.source, storage) as source:
                size = source.describe()[:2]
                return resolve(clip, source, storage), size
        except InputError:
            if size or clip.start_time is not None or clip.end_time is not None:
                raise
    first, last = clip.first_frame or 0, clip.last_frame
    truth = clip.truth and read_truth(clip.truth, storage, None if last is None else last - first + 1, first)
    box = first_box(clip, truth)
    last, truth = fit_truth(clip, first, last, truth)
    return Target(first, last, box, truth), None


def _fit(
    result: ForeignResult, clip: Clip, target: Target, rules: Rules
) -> tuple[list[tuple[int, ForeignRun]], str | None]:
    """Line each run up with the clip's frames, and say what had to be done for that."""
    names = [run.name for run in result.runs]
    if result.protocol != "ope" and sorted(names) != sorted(RUN_NAMES[result.protocol]):
        expected = f"the {len(RUN_NAMES[result.protocol])} of {result.protocol.upper()}"
        raise InputError(f"{result.url} holds {len(names)} runs, which are not {expected}")
    if result.protocol == "tre" and target.last is None:
        raise InputError(f"{result.url} holds TRE runs, which cannot be placed in a clip of unknown length")
    fitted, note = [], None
    for run in result.runs:
        rows = len(run.boxes)
        frames = max(rows, 1) if target.last is None else target.last - target.first + 1
        kept, offset = slice(None), 0
        if skipped := extra_rows(clip.name, rows, frames):
            kept, note = slice(skipped, None), f"rows before the official start at image {skipped + 1} were left out"
        elif result.protocol == "tre" and TRE_SHORTEST_RUN <= rows <= frames:
            offset = frames - rows
        elif rows > frames and rules.cuts_long_results:
            kept, note = slice(frames), f"rows past the clip's end were left out, as the {rules.name} rules do"
        elif rows != frames:
            which = "" if len(names) == 1 else f" in the run {run.name}"
            raise InputError(f"{result.url} has {rows:,} boxes{which} for the clip's {frames:,} frames")
        boxes = run.boxes[kept].copy()
        if offset == 0 and np.isnan(boxes[0]).all():  # VOT writes a code in place of the first box.
            boxes[0] = target.box
        fitted.append((offset, run._replace(boxes=boxes, confidence=run.confidence[kept])))
    return fitted, note
