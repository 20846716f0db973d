"""Finds a lost target anywhere in the frame: random ferns propose windows, and the nearest neighbours vote on them.

Everything is read from a gray image in which the target is SIDE x SIDE pixels. So the cost depends on how many
targets would fit in the frame, not on its resolution, and a budget bounds that too.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from trackfleet.compiled import kernel
from trackfleet.tracker.base import Box, Frame
from trackfleet.tracker.parts.ferns import SIDE, Ferns
from trackfleet.tracker.parts.neighbours import Neighbours, describe
from trackfleet.tracker.parts.sampler import View, to_gray

SCALES = (1.0, 1.2, 1 / 1.2)
DEFAULT_BUDGET = 1_000_000
"""Enough windows for every place and scale of a 25-pixel target in a 720p frame."""

_TILE = 160  # Windows along each side of the pieces in which the frame is scanned.
_PASS_MARK = 0.25
_VETTED = 100
_MIDDLE = (SIDE - 1) / 2


class Candidate(NamedTuple):
    box: Box
    margin: float
    """How clearly the neighbours voted for it; always above 0."""


class _Region(NamedTuple):
    """A gray, blurred part of a frame in which a box of `size` is SIDE x SIDE pixels."""

    image: NDArray[np.uint8]
    corner: tuple[float, float]
    size: tuple[float, float]

    def box(self, row: int, column: int) -> Box:
        (x, y), (w, h) = self.corner, self.size
        return Box(x + column * w / SIDE, y + row * h / SIDE, w, h)

    def patches(self, places: NDArray[np.int64]) -> NDArray[np.uint8]:
        return sliding_window_view(self.image, (SIDE, SIDE))[places[:, 0], places[:, 1]]


class Redetector:
    """Learns one target's look. The same seed and calls give the same candidates."""

    def __init__(self, frame: Frame, box: Box, seed: int, neighbours: int = 5) -> None:
        self._random = np.random.default_rng(seed)
        self._ferns = Ferns(self._random)
        self._next_tile = 0
        self._lessons = 0
        region = _around(frame, box, reach=5 * SIDE)
        target = self._warps(region, 200)
        self._least_variance = float(target[0].var()) / 4
        self._neighbours = Neighbours(describe(target[: 4 * neighbours]), neighbours)
        self._ferns.learn(target, np.ones(len(target), np.bool_))
        self._learn_background(region, box, count=100, pass_mark=-1.0)
        self._ferns.learn(target, np.ones(len(target), np.bool_))

    def learn(self, frame: Frame, box: Box) -> None:
        """Learn from a box that is known to hold the target. Every few frames is often enough."""
        self._lessons += 1
        region = _around(frame, box, reach=2 * SIDE if self._lessons % 2 else SIDE // 2)
        target = self._warps(region, 20)
        vectors = describe(target[:2])
        if self._neighbours.margins(vectors[:1])[0] > 0:
            self._ferns.learn(target, np.ones(len(target), np.bool_))
        self._neighbours.positives.add(vectors)  # Even if outvoted: a new look could not get in otherwise.
        self._least_variance = min(self._least_variance, float(target[0].var()) / 4)
        if not self._lessons % 2:  # The background is learnt in turn near the target and anywhere in the frame.
            x, y = self._random.random(2) * frame.shape[1::-1]
            region = _around(frame, Box(x - box.w / 2, y - box.h / 2, box.w, box.h), reach=2 * SIDE)
        self._learn_background(region, box, count=4, pass_mark=_PASS_MARK / 2)

    def search(
        self, frame: Frame, size: tuple[float, float], *, budget: int = DEFAULT_BUDGET, count: int = 10
    ) -> list[Candidate]:
        """Up to `count` boxes of about `size` (w, h) that look like the target, the best first.

        A call stops once it has looked at `budget` windows, and the next call goes on from there.
        """
        side = min(_TILE, max(SIDE, math.isqrt(budget)))
        layers = [_Tiling.of(frame, (size[0] * scale, size[1] * scale), side) for scale in SCALES]
        total = sum(layer.total for layer in layers)
        regions, places, scores = [], [], []
        for _ in range(total):
            index = self._next_tile % total
            self._next_tile = index + 1
            for layer in layers:
                if index < layer.total:
                    break
                index -= layer.total
            region = layer.cut(frame, index)
            tile_scores = self._ferns.scan(region.image)
            found = _peaks(tile_scores, region.image, _PASS_MARK, self._least_variance)
            regions += [region] * len(found)
            places.append(found)
            scores.append(tile_scores[found[:, 0], found[:, 1]])
            if (budget := budget - tile_scores.size) <= 0:
                break
        if not regions:
            return []
        best = np.argsort(-np.concatenate(scores), kind="stable")[:_VETTED]
        windows = [
            (regions[index], *place) for index, place in zip(best, np.concatenate(places)[best].tolist(), strict=True)
        ]
        patches = np.stack([region.image[row : row + SIDE, column : column + SIDE] for region, row, column in windows])
        margins = self._neighbours.margins(describe(patches))
        candidates: list[Candidate] = []
        for index in np.argsort(-margins, kind="stable"):
            if margins[index] <= 0 or len(candidates) == count:
                break
            region, row, column = windows[index]
            box = region.box(row, column)
            if all(max(abs(box.x - other.x) / box.w, abs(box.y - other.y) / box.h) > 0.25 for other, _ in candidates):
                candidates.append(Candidate(box, float(margins[index])))
        return candidates

    def _warps(self, region: _Region, count: int) -> NDArray[np.uint8]:
        """The middle of the region: as it is, then moved, scaled and turned by what the scan's grid leaves open."""
        warps = self._random.uniform(-1, 1, (count, 4)) * (0.6, 0.6, 0.1, math.radians(10))
        noise = self._random.integers(-3, 4, (count, SIDE, SIDE), np.int8)
        warps[0] = noise[0] = 0
        return _warp(region.image, warps, noise, min(max(region.size[1] / region.size[0], 1 / 3), 3))

    def _learn_background(self, region: _Region, target: Box, count: int, pass_mark: float) -> None:
        """Take the windows that the ferns like best, away from the target, as negatives."""
        scores = self._ferns.scan(region.image)
        places = _peaks(scores, region.image, pass_mark, self._least_variance)
        target_place = (target.y - region.corner[1]) / target.h * SIDE, (target.x - region.corner[0]) / target.w * SIDE
        shared = np.maximum(1 - abs(places - target_place) / SIDE, 0).prod(axis=1)
        places = places[shared < 1 / 3]  # An IoU below 0.2.
        if len(places):
            places = self._random.permutation(places)
            patches = region.patches(
                places[np.argsort(-scores[places[:, 0], places[:, 1]], kind="stable")[: 4 * count]]
            )
            self._ferns.learn(patches, np.zeros(len(patches), np.bool_))
            self._neighbours.negatives.add(describe(patches[:count]))


class _Tiling(NamedTuple):
    """The windows of one size that cover a frame, in equal tiles."""

    size: tuple[float, float]
    tiles: tuple[int, int]
    windows: tuple[int, int]

    @classmethod
    def of(cls, frame: Frame, size: tuple[float, float], side: int) -> "_Tiling":
        # A window may reach a fifth of its side out of the frame.
        across, down = (max(1, math.ceil(SIDE * (frame.shape[1 - axis] / size[axis] - 0.6)) + 1) for axis in (0, 1))
        tiles = math.ceil(across / side), math.ceil(down / side)
        return cls(size, tiles, (math.ceil(across / tiles[0]), math.ceil(down / tiles[1])))

    @property
    def total(self) -> int:
        return self.tiles[0] * self.tiles[1]

    def cut(self, frame: Frame, index: int) -> _Region:
        row, column = divmod(index, self.tiles[0])
        (w, h), (across, down) = self.size, self.windows
        return _cut(frame, Box(w * (column * across / SIDE - 0.2), h * (row * down / SIDE - 0.2), w, h), across, down)


def _around(frame: Frame, box: Box, reach: int) -> _Region:
    first = Box(box.x - reach * box.w / SIDE, box.y - reach * box.h / SIDE, box.w, box.h)
    return _cut(frame, first, 2 * reach + 1, 2 * reach + 1)


def _cut(frame: Frame, first: Box, across: int, down: int) -> _Region:
    """The region that holds `across` x `down` windows, of which `first` is the top left one."""
    step = first.w / SIDE
    x = first.x + (first.w - 1) / 2 + step * (across - 1) / 2
    y = first.y + (first.h - 1) / 2 + first.h / SIDE * (down - 1) / 2
    # Twice the detail, then halved through a Gaussian: odd sizes keep the two grids centred on each other.
    shape = 2 * (down + SIDE - 1) - 1, 2 * (across + SIDE - 1) - 1
    detail = math.sqrt(first.w * first.h) / SIDE / 2
    patch = View(frame, detail).patch(x, y, step / 2, shape, first.h / first.w)
    return _Region(cv2.pyrDown(to_gray(patch)), (first.x, first.y), (first.w, first.h))  # type: ignore[arg-type]


@kernel
def _peaks(
    scores: NDArray[np.float32], image: NDArray[np.uint8], pass_mark: float, least_variance: float
) -> NDArray[np.int64]:
    """The rows and columns of the windows that pass, beat their eight neighbours and are not flat."""
    rows, columns = scores.shape
    places = np.empty((((rows + 1) // 2) * ((columns + 1) // 2), 2), np.int64)
    count = 0
    for row in range(rows):
        for column in range(columns):
            score = scores[row, column]
            if score <= pass_mark:
                continue
            best = True
            for other_row in range(max(row - 1, 0), min(row + 2, rows)):
                for other_column in range(max(column - 1, 0), min(column + 2, columns)):
                    other = scores[other_row, other_column]
                    earlier = other_row < row or (other_row == row and other_column < column)
                    best &= other < score or (other == score and not earlier)
            if not best:
                continue
            total = squares = 0.0
            for y in range(row, row + SIDE):
                for x in range(column, column + SIDE):
                    value = float(image[y, x])
                    total += value
                    squares += value * value
            if squares / SIDE**2 - (total / SIDE**2) ** 2 > least_variance:
                places[count, 0], places[count, 1] = row, column
                count += 1
    return places[:count]


@kernel
def _warp(
    image: NDArray[np.uint8], warps: NDArray[np.float64], noise: NDArray[np.int8], aspect: float
) -> NDArray[np.uint8]:
    """A noisy patch from the image's middle for each shift in x and y, change of scale and angle."""
    patches = np.empty(noise.shape, np.uint8)
    for index in range(len(warps)):
        centre_x, centre_y = (image.shape[1] - 1) / 2 + warps[index, 0], (image.shape[0] - 1) / 2 + warps[index, 1]
        cosine = (1 + warps[index, 2]) * math.cos(warps[index, 3])
        sine = (1 + warps[index, 2]) * math.sin(warps[index, 3])
        for row in range(SIDE):
            for column in range(SIDE):
                x = centre_x + cosine * (column - _MIDDLE) - sine * aspect * (row - _MIDDLE)
                y = centre_y + sine / aspect * (column - _MIDDLE) + cosine * (row - _MIDDLE)
                left, top = int(x), int(y)
                upper = image[top, left] * (left + 1 - x) + image[top, left + 1] * (x - left)
                lower = image[top + 1, left] * (left + 1 - x) + image[top + 1, left + 1] * (x - left)
                value = upper + (lower - upper) * (y - top) + noise[index, row, column]
                patches[index, row, column] = min(max(value + 0.5, 0), 255)
    return patches
