"""A clip as an MP4, with each tracker's box and status, and the truth."""

import difflib
import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trackfleet.errors import InputError, UsageError
from trackfleet.io.media.encoding import encode_mp4
from trackfleet.io.media.source import Picture, open_source
from trackfleet.io.results import Results
from trackfleet.io.storage import Storage, absolute
from trackfleet.io.tables import BOX_COLUMNS, TRUE_BOX_COLUMNS
from trackfleet.metrics.geometry import usable
from trackfleet.metrics.protocols import RUN_NAMES
from trackfleet.report.overlay import COLORS, TRUTH_COLOR, Mark, draw

_IMAGES_A_SECOND = 30.0
_TRACK_NAME = "Rendered by trackfleet"
_NAMED_WITHIN_BYTES = 2048


def render(
    results: Results,
    clip: str,
    out: str,
    *,
    trackers: Sequence[str] | None = None,
    input_storage: Storage,
    output_storage: Storage,
) -> None:
    """Write the frames that were tracked to `out`, which may replace only an earlier rendering."""
    out = absolute(out)
    _check_replaceable(out, output_storage)
    tracks = Tracks(results, clip, trackers)
    if tracks.source.lower().endswith(".txt"):
        raise UsageError(f"{clip!r} was imported against a box file, so there are no images to draw on")
    with open_source(tracks.source, input_storage) as source, tempfile.TemporaryDirectory() as scratch:
        width, height, _, fps = source.describe()
        if tracks.size not in ((width, height), (None, None)):
            raise InputError(f"{tracks.source} has changed its frame size since it was tracked")
        fps = fps or _IMAGES_A_SECOND

        def timed() -> Iterator[tuple[float, NDArray[np.uint8]]]:
            start = None
            for picture in source.frames(tracks.first, tracks.last):
                seconds = picture.index / fps if picture.time is None else picture.time
                start = seconds if start is None else start
                yield seconds - start, tracks.drawn_on(picture)

        video = Path(scratch, "video.mp4")
        encode_mp4(video, timed(), fps, track_name=_TRACK_NAME, threads=0)
        output_storage.write(out, video.read_bytes())


class Tracks:
    """What was recorded for one clip. Where a protocol has several runs, this is the first."""

    def __init__(self, results: Results, clip: str, trackers: Sequence[str] | None = None) -> None:
        target = _target(results, clip)
        self.source: str = target["source"]
        self.size = (target["width"], target["height"])
        rows = results.trajectories([clip], trackers or None)
        rows = rows.filter(pc.equal(rows["run"], RUN_NAMES[results.protocol][0])).sort_by("frame")
        finished = pc.unique(rows["tracker"]).to_pylist()
        labels = list(dict.fromkeys(trackers or sorted(finished)))
        for label in labels or [None]:
            if label not in finished:
                raise UsageError(_why_no_result(results, clip, label))
        self.first: int = rows["frame"][0].as_py()
        self.last: int = rows["frame"][-1].as_py()
        self._tracks = {}
        for label in labels:
            own = rows.filter(pc.equal(rows["tracker"], label))
            self._tracks[label] = (self._by_frame(own, BOX_COLUMNS), own["frame"][0].as_py(), own["status"])
        self._truth = self._by_frame(rows, TRUE_BOX_COLUMNS)
        self._has_truth = rows["absent"].null_count < len(rows)
        self._truth[rows.filter(rows["absent"])["frame"].to_numpy() - self.first] = np.nan
        self._truth_shows = usable(self._truth)

    def drawn_on(self, picture: Picture) -> NDArray[np.uint8]:
        row, marks = picture.index - self.first, []
        for (label, (boxes, first, statuses)), color in zip(self._tracks.items(), cycle(COLORS)):
            if first <= picture.index < first + len(statuses):
                marks.append(Mark(label, color, boxes[row], statuses[picture.index - first].as_py() or ""))
            else:
                marks.append(Mark(label, color, None, "ended"))
        if self._has_truth:
            shows = self._truth_shows[row]
            marks.append(Mark("truth", TRUTH_COLOR, self._truth[row] if shows else None, "" if shows else "absent"))
        return draw(picture.frame[:, :], f"frame {picture.index}", marks)

    def _by_frame(self, rows: pa.Table, columns: Sequence[str]) -> NDArray[np.float64]:
        boxes = np.full((self.last - self.first + 1, 4), np.nan)
        boxes[rows["frame"].to_numpy() - self.first] = np.column_stack([rows[name].to_numpy() for name in columns])
        return boxes


def _target(results: Results, clip: str) -> dict[str, Any]:
    targets = results.targets
    if found := targets.filter(pc.equal(targets["clip"], clip)).select(["source", "width", "height"]).to_pylist():
        return found[0]
    names = targets["clip"].slice(0, 10_000).to_pylist()
    examples = ", ".join(map(repr, difflib.get_close_matches(clip, names) or names[:3]))
    raise UsageError(f"{results.url} has no clip named {clip!r}; its clips include {examples}")


def _why_no_result(results: Results, clip: str, label: str | None) -> str:
    if label is not None and label not in results.manifest["trackers"]:
        return f"{results.url} has no tracker labelled {label!r}; it has {', '.join(results.manifest['trackers'])}"
    for failure in results.failures.filter(pc.equal(results.failures["clip"], clip)).to_pylist():
        if label in (None, failure["tracker"]):
            return f"{failure['tracker']} failed on {clip!r}: {failure['error']}"
    return f"{clip!r} has not been tracked{'' if label is None else f' by {label}'} yet"


def _check_replaceable(out: str, storage: Storage) -> None:
    """A slip of the hand must not cost the footage itself."""
    try:
        entry = storage.info(out)
        if entry.is_folder:
            raise UsageError(f"{out} is a folder: name the MP4 file to write")
        if entry.size and _TRACK_NAME.encode() not in storage.read(out, 0, _NAMED_WITHIN_BYTES):
            raise UsageError(f"{out} exists and is not a rendering, so it is not overwritten")
    except FileNotFoundError:
        pass
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror or error}") from None
