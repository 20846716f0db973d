"""Turns what trackers answer into one commit: trajectory parts of bounded size, then the scores."""

import math
from array import array
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trackfleet.io.clips import Truth
from trackfleet.io.lease import check_held
from trackfleet.io.ledger import drop_results, result_ids, write_metrics
from trackfleet.io.output import Commit, Output
from trackfleet.io.tables import BOX_COLUMNS, RESULT_KEY, RUN_FACTS, TRAJECTORIES, TRUE_BOX_COLUMNS
from trackfleet.metrics.geometry import center_error, overlap, usable
from trackfleet.metrics.rules import Rules
from trackfleet.metrics.scoring import SCORE_FIELDS, score_run
from trackfleet.tracker.base import Estimate, Status

METRICS = pa.unify_schemas([RUN_FACTS, SCORE_FIELDS])
PART_ROWS = 32_768
STATUSES: tuple[Status | None, ...] = (Status.TRACKED, Status.UNCERTAIN, Status.LOST, None)
_STATUS_CODES = {status: code for code, status in enumerate(STATUSES)}
_TIME, _BOX, _CONFIDENCE, _STATUS, _WIDTH = 0, slice(1, 5), 5, 6, 7


class RunKey(NamedTuple):
    clip: str
    tracker: str
    protocol: str
    run: str


class Trajectory:
    """The rows of one run. Rows that are written and not needed for a score are forgotten."""

    def __init__(self, recorder: "Recorder", key: RunKey, first_frame: int, truth: Truth | None) -> None:
        self.key, self.first_frame, self.truth = key, first_frame, truth
        self.frames = 0
        self._truth_digest = truth and truth.digest()
        self._recorder = recorder
        self._written = 0
        self._unwritten = array("d")
        self._to_score: list[NDArray[np.float64]] = []
        self._tracked, self._confidence = 0.0, 0.0

    def add(self, time: float | None, estimate: Estimate) -> None:
        box, confidence, status = estimate
        self._unwritten.extend((math.nan if time is None else time, *box, confidence, _STATUS_CODES[status]))
        self._grew(1)

    def add_boxes(self, boxes: NDArray[np.float64], confidence: NDArray[np.float64]) -> None:
        """Add rows that have neither a time nor a status."""
        rows = np.full((len(boxes), _WIDTH), np.nan)
        rows[:, _BOX], rows[:, _CONFIDENCE], rows[:, _STATUS] = boxes, confidence, _STATUS_CODES[None]
        self._unwritten.frombytes(rows.tobytes())
        self._grew(len(rows))

    def finish(
        self, fingerprint: str, ended: str, seconds: float | None, device: str | None, size: tuple[int, int] | None
    ) -> None:
        """Score the run. The truth of frames it did not reach counts against it only if it `ended` as lost."""
        self._recorder.gather(self)
        rules = self._recorder.rules
        row: dict[str, Any] = {
            **self.key._asdict(),
            "fingerprint": fingerprint,
            "truth_digest": self._truth_digest,
            "rules": rules.name,
            "first_frame": self.first_frame,
            "frames": self.frames,
            "ended": ended,
            "seconds": seconds,
            "device": device,
            "width": size and size[0],
            "height": size and size[1],
            "tracked_share": None if math.isnan(self._tracked) else self._tracked / self.frames,
            "mean_confidence": None if math.isnan(self._confidence) else self._confidence / self.frames,
        }
        if self.truth is not None:
            rows = np.concatenate(self._to_score)
            boxes, absent = self.truth if ended == "lost" else self.truth.rows(0, self.frames)
            row |= score_run(rules, self.key.run, rows[:, _BOX], rows[:, _CONFIDENCE], boxes, absent, size)
            if len(boxes) > self.frames:
                row["truth_left"] = np.column_stack([boxes, absent])[self.frames :].ravel()
        self._recorder.add_metrics(row)

    def take(self) -> NDArray[np.float64]:
        """The rows added since the last call, followed by their frame number, true box and absence."""
        own = np.array(self._unwritten).reshape(-1, _WIDTH)
        start, self._written, self._unwritten = self._written, self.frames, array("d")
        rows = np.full((len(own), _WIDTH + 6), np.nan)
        rows[:, :_WIDTH] = own
        rows[:, _WIDTH] = np.arange(self.first_frame + start, self.first_frame + self.frames)
        has_status = own[0, _STATUS] != _STATUS_CODES[None]
        self._tracked += np.count_nonzero(own[:, _STATUS] == _STATUS_CODES[Status.TRACKED]) if has_status else math.nan
        self._confidence += own[:, _CONFIDENCE].sum()
        if self.truth is not None:
            self._to_score.append(own)
            rows[:, _WIDTH + 1 : -1] = self.truth.boxes[start : self.frames]
            rows[:, -1] = self.truth.absent[start : self.frames]
        return rows

    def _grew(self, rows: int) -> None:
        self.frames += rows
        self._recorder.note_rows(self, rows)


class Recorder:
    """Collects the results of one commit. Nothing it wrote counts until `commit` returns."""

    def __init__(self, output: Output, commit: Commit, rules: Rules) -> None:
        self.rules = rules
        self._output, self._commit = output, commit
        self._growing: dict[Trajectory, None] = {}
        self._gathered: list[tuple[RunKey, NDArray[np.float64]]] = []
        self._rows = 0
        self._parts: list[str] = []
        self._metrics: list[dict[str, Any]] = []

    def start(self, key: RunKey, first_frame: int, truth: Truth | None) -> Trajectory:
        """Begin a run. `truth` starts at the run's own first frame."""
        return Trajectory(self, key, first_frame, truth)

    def discard(self, results: set[tuple[str, ...]]) -> None:
        """Take back every run so far of these (clip, tracker, protocol)."""
        if not results:
            return
        self._growing = {trajectory: None for trajectory in self._growing if trajectory.key[:3] not in results}
        self._gathered = [(key, rows) for key, rows in self._gathered if key[:3] not in results]
        self._metrics = [row for row in self._metrics if tuple(row[name] for name in RESULT_KEY) not in results]
        drop_results(self._output, self._parts, result_ids(pa.table(list(zip(*results, strict=True)), RESULT_KEY)))

    def commit(self) -> None:
        if self._metrics:
            self._write_part()
            check_held(self._output, self._commit.generation)
            write_metrics(self._output, self._commit, pa.Table.from_pylist(self._metrics, METRICS), len(self._parts))

    def note_rows(self, trajectory: Trajectory, rows: int) -> None:
        self._growing[trajectory] = None
        self._rows += rows
        if self._rows >= PART_ROWS:
            self._write_part()

    def gather(self, trajectory: Trajectory) -> None:
        if trajectory in self._growing:
            del self._growing[trajectory]
            self._gathered.append((trajectory.key, trajectory.take()))

    def add_metrics(self, row: dict[str, Any]) -> None:
        self._metrics.append(row)

    def _write_part(self) -> None:
        for trajectory in list(self._growing):
            self.gather(trajectory)
        if self._gathered:
            check_held(self._output, self._commit.generation)
            self._parts.append(self._commit.part(len(self._parts)))
            self._output.write_table(self._parts[-1], _trajectory_table(self._gathered))
        self._gathered, self._rows = [], 0


def _trajectory_table(gathered: list[tuple[RunKey, NDArray[np.float64]]]) -> pa.Table:
    keys, chunks = zip(*gathered, strict=True)
    owner = np.repeat(np.arange(len(keys)), [len(chunk) for chunk in chunks])
    rows = np.concatenate(chunks)
    boxes, true_boxes, absent = rows[:, _BOX], rows[:, _WIDTH + 1 : -1], rows[:, -1]
    comparable = usable(true_boxes) & (absent == 0)
    numbers = {
        "time": rows[:, _TIME],
        "confidence": rows[:, _CONFIDENCE],
        "iou": np.where(comparable, overlap(boxes, true_boxes), np.nan),
        "center_error": np.where(comparable, center_error(boxes, true_boxes), np.nan),
        **dict(zip(BOX_COLUMNS, boxes.T, strict=True)),
        **dict(zip(TRUE_BOX_COLUMNS, true_boxes.T, strict=True)),
    }
    columns = {name: pa.array(values, mask=np.isnan(values)) for name, values in numbers.items()}
    for name, values in zip(RunKey._fields, zip(*keys, strict=True), strict=True):
        columns[name] = pa.array(values).take(owner)
    columns["frame"] = pa.array(rows[:, _WIDTH].astype(np.int64))
    columns["status"] = pa.array(STATUSES, pa.string()).take(rows[:, _STATUS].astype(np.int8))
    columns["absent"] = pa.array(absent == 1, mask=np.isnan(absent))
    return pa.table(columns, TRAJECTORIES)
