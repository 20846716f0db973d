"""Finds every problem that can be found without tracking, and measures the work ahead."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from trackfleet.errors import InputError
from trackfleet.io.clips import Clip, Collection
from trackfleet.io.media.source import Source, SourceInfo, open_source
from trackfleet.io.storage import Storage, is_local
from trackfleet.io.truth import read_truth
from trackfleet.jobs.target import first_box, fit_truth, frame_range
from trackfleet.redaction import redact
from trackfleet.tracker.base import checked_box

_REMOTE_THREADS = 16
_SOURCES_AT_ONCE = 1024


class Problem(NamedTuple):
    row: int | None
    clip: str
    message: str

    def __str__(self) -> str:
        return f"{self.clip}: {self.message}" if self.row is None else f"row {self.row} ({self.clip}): {self.message}"


@dataclass(frozen=True)
class Findings:
    name: str
    rules: str
    notes: list[str]
    problems: list[Problem]
    """In the order of the clips. A clip may have several."""
    clips: int
    ready: int
    """The clips with no problem. The figures that follow count only these."""
    with_truth: int
    sources: int
    frames: int
    """The frames that each tracker will see in one pass."""
    frames_estimated: bool
    """Whether `frames` relies on a header, for a video whose length only reading it would tell."""

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"problems": [problem._asdict() for problem in self.problems]}


@dataclass(slots=True)
class _Verdict:
    clip: Clip
    messages: list[str] = field(default_factory=list)
    last: int | None = None
    frames: int = 0
    estimated: bool = False
    has_truth: bool = False

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Records a fault and goes on after the block."""
        try:
            yield
        except InputError as error:
            self.messages.append(str(error))


def check(collection: Collection, storage: Storage, advance: Callable[[int], object] = lambda clips: None) -> Findings:
    """Opens each source once, and decodes the first and the last frame needed. `advance` is told of finished clips."""
    verdicts = [_Verdict(clip, [clip.problem] if clip.problem else []) for clip in collection.clips]
    by_source = defaultdict(list)
    for verdict in verdicts:
        by_source[verdict.clip.source].append(verdict)
    groups = list(by_source.values())
    threads = min(os.cpu_count() or 1, 8) if all(map(is_local, by_source)) else _REMOTE_THREADS
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(groups), _SOURCES_AT_ONCE):
            for done in pool.map(lambda group: _check_source(group, storage), groups[start : start + _SOURCES_AT_ONCE]):
                advance(done)
    ready = [verdict for verdict in verdicts if not verdict.messages]
    return Findings(
        name=collection.name,
        rules=collection.rules,
        notes=collection.notes,
        problems=[Problem(v.clip.row, v.clip.name, redact(message)) for v in verdicts for message in v.messages],
        clips=len(verdicts),
        ready=len(ready),
        with_truth=sum(verdict.has_truth for verdict in ready),
        sources=len({verdict.clip.source for verdict in ready}),
        frames=sum(verdict.frames for verdict in ready),
        frames_estimated=any(verdict.estimated for verdict in ready),
    )


def _check_source(verdicts: list[_Verdict], storage: Storage) -> int:
    url = verdicts[0].clip.source
    # A dataset's clip with a problem has told all there is; a manifest's row may have a second fault.
    pending = [verdict for verdict in verdicts if verdict.clip.row is not None or not verdict.messages]
    with ExitStack() as stack:
        opened = None
        try:
            if url and pending:
                source = stack.enter_context(open_source(url, storage))
                opened = source, source.describe()
        except InputError as error:
            for verdict in pending:
                verdict.messages.append(str(error))
        for verdict in pending:
            _check_clip(verdict, opened, storage)
        if opened:
            _check_ends(pending, opened[0])
    return len(verdicts)


def _check_clip(verdict: _Verdict, opened: tuple[Source, SourceInfo] | None, storage: Storage) -> None:
    """Each step runs if what it needs is sound, whatever became of the others."""
    clip = verdict.clip
    first, last, truth, box = None, None, None, None
    if opened and not clip.problem:
        with verdict.noting():
            first, last = frame_range(clip, opened[0])
    if clip.truth:
        with verdict.noting():
            truth = read_truth(clip.truth, storage, None if first is None or last is None else last - first + 1)
    if not clip.problem and (clip.box or truth):
        with verdict.noting():
            box = first_box(clip, truth)
    if opened and box:
        with verdict.noting():
            checked_box(box, opened[1].width, opened[1].height)
    if opened is None or first is None:
        return
    with verdict.noting():
        last, truth = fit_truth(clip, first, last, truth, opened[0])
    verdict.has_truth, verdict.estimated = truth is not None, last is None
    verdict.frames = max((opened[1].frames - 1 if last is None else last) - first + 1, 1)
    verdict.last = first if last is None else last


def _check_ends(verdicts: list[_Verdict], source: Source) -> None:
    """Decodes the furthest frame needed and, if that fails, searches for the first clip that reaches too far."""

    @cache
    def fault(index: int) -> str | None:
        try:
            next(source.frames(index, index))
        except InputError as error:
            return str(error)
        return None

    ends = sorted({verdict.last for verdict in verdicts if verdict.last is not None})
    if not ends or not fault(ends[-1]):
        return
    # Where the length is known, no end lies past it, and one damaged frame says nothing about the others.
    first_bad = ends[-1 if source.length else bisect_left(ends, True, key=lambda end: bool(fault(end)))]
    for verdict in verdicts:
        if verdict.last is not None and verdict.last >= first_bad and (message := fault(first_bad)):
            verdict.messages.append(message)
