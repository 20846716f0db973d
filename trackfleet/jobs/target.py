"""What a clip asks of its source, once the source is open: a range of frames, a first box and the truth."""

from typing import NamedTuple

from trackfleet.errors import InputError
from trackfleet.io.clips import Clip, Truth
from trackfleet.io.media.base import Source
from trackfleet.io.storage import Storage
from trackfleet.io.truth import Box, box_fault, read_truth


class Target(NamedTuple):
    first: int
    last: int | None
    """Inclusive. None means the end of a source whose length is not known, and never comes with truth."""
    box: Box
    truth: Truth | None


def resolve(clip: Clip, source: Source, storage: Storage) -> Target:
    """Raises InputError, without the row's number, where the clip does not fit its source or its truth."""
    if clip.problem:
        raise InputError(clip.problem)
    first, last = frame_range(clip, source)
    frames = None if last is None else last - first + 1
    truth = read_truth(clip.truth, storage, frames, first) if clip.truth else None
    box = first_box(clip, truth)
    last, truth = fit_truth(clip, first, last, truth, source)
    return Target(first, last, box, truth)


def frame_range(clip: Clip, source: Source) -> tuple[int, int | None]:
    first = clip.first_frame or 0 if clip.start_time is None else source.frame_at(clip.start_time)
    last = clip.last_frame if clip.end_time is None else source.frame_at(clip.end_time)
    if (length := source.length) is not None:
        for field, frame in (("first_frame", first), ("last_frame", last)):
            if frame is not None and frame >= length:
                raise InputError(
                    f"{field} {frame} is past the end of {clip.source}, whose frames are 0 to {length - 1}"
                )
        last = length - 1 if last is None else last
    if last is not None and last < first:
        raise InputError(f"the clip ends at frame {last}, before it starts at frame {first}")
    return first, last


def fit_truth(
    clip: Clip, first: int, last: int | None, truth: Truth | None, source: Source | None = None
) -> tuple[int | None, Truth | None]:
    """The last frame, and the truth unless it is only a first box. `source` settles an open end."""
    if truth is None or clip.truth is None or (len(truth.boxes) == 1 and last != first):
        return last, None
    rows = len(truth.boxes)
    advice = f"; if the truth ends early, set last_frame to {first + rows - 1}"
    if last is None and source and _has_frame(source, first + rows):
        raise InputError(f"{clip.truth.boxes} has {rows:,} boxes, but {clip.source} goes on after them{advice}")
    # Some clips of NfS have one image more than boxes, and its toolkits drop that image.
    if last is None or (clip.truth.layout == "nfs" and first + rows == last):
        last = first + rows - 1
    if rows != (frames := last - first + 1):
        if rows > frames or clip.row is None or clip.last_frame is not None or clip.end_time is not None:
            advice = ""
        raise InputError(
            f"{clip.truth.boxes} has {rows:,} boxes for the {frames:,} frames from {first} to {last}{advice}"
        )
    return last, truth


def _has_frame(source: Source, index: int) -> bool:
    try:
        return any(source.frames(index, index))
    except InputError:
        return False


def first_box(clip: Clip, truth: Truth | None) -> Box:
    if clip.box:
        return clip.box
    if truth is None or clip.truth is None:
        raise InputError("the clip has neither a first box nor ground truth")
    x, y, w, h = truth.boxes[0].tolist()
    if fault := box_fault((x, y, w, h)):
        raise InputError(f"{clip.truth.boxes} has no first box to start from: {fault}")
    return x, y, w, h
