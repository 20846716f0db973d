"""Where the runs of one clip start: once (OPE), at twenty times (TRE), or from twelve disturbed boxes (SRE)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trackfleet.errors import InputError, UsageError
from trackfleet.metrics.geometry import Flags, Floats, resize, round_half_away, usable

TRE_RUNS = 20
TRE_SHORTEST_RUN = 20

_SHIFTS = {"sre-left": (-1, 0), "sre-right": (1, 0), "sre-up": (0, -1), "sre-down": (0, 1)}
_CORNERS = {"sre-top-left": (-1, -1), "sre-top-right": (1, -1), "sre-bottom-left": (-1, 1), "sre-bottom-right": (1, 1)}
SRE_SCALES = {
    **dict.fromkeys([*_SHIFTS, *_CORNERS], 1.0),
    **{f"sre-scale-{scale}": scale for scale in (0.8, 0.9, 1.1, 1.2)},
}
"""The SRE runs in OTB's order, each with the factor that scoring undoes."""

RUN_NAMES = {
    "ope": ("ope",),
    "tre": tuple(f"tre-{number:02d}" for number in range(1, TRE_RUNS + 1)),
    "sre": tuple(SRE_SCALES),
}
"""Every protocol, with the names of its runs."""


class Run(NamedTuple):
    """One pass to the end of a clip, from the frame `offset` after its first."""

    name: str
    offset: int
    box: tuple[float, float, float, float]


def runs(
    protocol: str,
    box: Sequence[float],
    truth_boxes: Floats | None,
    absent: Flags | None,
    frame_size: tuple[int, int],
    omit: Sequence[tuple[int, int]] = (),
) -> list[Run]:
    """`frame_size` is width, height. `omit` holds inclusive ranges of offsets at which no TRE run starts."""
    if protocol == "ope":
        starts = [(0, np.asarray(box))]
    elif protocol == "sre":
        starts = [(0, _into_frame(disturbed, frame_size)) for disturbed in _disturb(np.asarray(box, float))]
    elif protocol == "tre":
        if truth_boxes is None:
            raise InputError("TRE starts runs all through the clip, so it needs ground truth for every frame")
        starts = [(offset, truth_boxes[offset]) for offset in tre_offsets(truth_boxes, absent, omit)]
    else:
        raise UsageError(f"unknown protocol {protocol!r}; the protocols are {', '.join(RUN_NAMES)}")
    return [
        Run(name, offset, (float(x), float(y), float(w), float(h)))
        for name, (offset, (x, y, w, h)) in zip(RUN_NAMES[protocol], starts, strict=True)
    ]


def tre_offsets(truth_boxes: Floats, absent: Flags | None, omit: Sequence[tuple[int, int]]) -> list[int]:
    """Evenly spaced among the frames that may start a run. Where those are fewer than the runs, some repeat."""
    allowed = usable(truth_boxes) & (truth_boxes > 0).all(axis=1)
    if absent is not None:
        allowed &= ~absent
    for first, last in omit:
        allowed[max(first, 0) : max(last + 1, 0)] = False
    allowed[1 - TRE_SHORTEST_RUN :] = False
    candidates = np.flatnonzero(allowed).tolist()
    if not candidates:
        raise InputError(
            f"none of the clip's {len(truth_boxes)} frames can start a TRE run, which needs a true box of four "
            f"positive values and {TRE_SHORTEST_RUN} frames from there on"
        )
    return [*(candidates[step * len(candidates) // (TRE_RUNS - 1)] for step in range(TRE_RUNS - 1)), candidates[-1]]


def _disturb(box: Floats) -> Iterator[Floats]:
    near, size = box[:2], box[2:]
    far, step = near + size - 1, 0.1 * size
    for name, scale in SRE_SCALES.items():
        if name in _SHIFTS:
            yield np.concatenate([near + np.ceil(step) * _SHIFTS[name], size])
        elif name in _CORNERS:
            outward = np.array(_CORNERS[name])
            new_near = np.where(outward < 0, round_half_away(near - step), near)
            new_far = np.where(outward > 0, round_half_away(far + step), far)
            yield np.concatenate([new_near, new_far - new_near + 1])
        else:
            yield resize(box[None], scale * size[None])[0]


def _into_frame(box: Floats, frame_size: tuple[int, int]) -> Floats:
    """OTB's 1-based limits, and at least one pixel inside the frame, so that every run can start."""
    size = np.array(frame_size)
    corner = np.minimum(np.maximum(box[:2], 1), size - 1)
    return np.concatenate([corner, np.clip(box[2:], 1, size - corner + 1)])
