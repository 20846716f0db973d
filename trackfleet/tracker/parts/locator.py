"""Finding a target in a wide window from three cues: a confined filter, its colours, and its own motion."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32
from pydantic import Field

from trackfleet.tracker.base import Settings
from trackfleet.tracker.parts.arrays import Floats, Pixels, Spectra, blend
from trackfleet.tracker.parts.cell_features import CELL, CellFeatures, box_means
from trackfleet.tracker.parts.color_likelihood import Bins, color_bins, color_histograms, likelihood
from trackfleet.tracker.parts.confined_filter import ConfinedFilter, respond
from trackfleet.tracker.parts.fourier import Fourier, hann, wrapped_offsets
from trackfleet.tracker.parts.motion import OwnMotion, Snapshot
from trackfleet.tracker.parts.response import find_peak
from trackfleet.tracker.parts.sampler import View, to_gray
from trackfleet.tracker.parts.shape import Shape

_CELLS = 41
_CHANNELS = 12, 3  # Of HOG, and of colour names.
_COLOR_GAIN = 0.4
_LABEL_FACTOR = 0.08
_RIDGE = 1e-4
_FIRST_STEPS, _STEPS = 30, 4
_EARLY_FRAMES = 10
_LESSON_INTERVAL, _SOLVE_INTERVAL = 2, 6
_LASTING_RATE = 0.003
_FIRST_FRAME_WORTH = 30  # In later frames.
_COLOR_RATE = 0.03
_NEARNESS = 0.25
_LEAST_REACH = 0.4
_REACH_IN_PACES = 3.0
_FIRST_PACE = 0.1
_PACE_RATE = 0.1


class LocatorSettings(Settings):
    search_factor: float = Field(4.1, ge=3, le=6)
    """The window's side in target sizes. Raising it allows faster motion, and sees the target in less detail."""
    edge_penalty: float = Field(3e-4, ge=0, le=0.1)
    """What the filter pays for looking at the target's edge. Raising it makes the filter ignore more context."""
    learning_rate: float = Field(0.012, gt=0, le=0.25)
    """The weight of each new frame in the filter. Raising it follows changes of look sooner, and drifts sooner."""
    color_weight: float = Field(0.45, ge=0, le=10)
    """The weight of the colour likelihood, beside the filter's 1. Raising it suits targets that deform."""
    motion_weight: float = Field(2.2, ge=0, le=10)
    """The weight of motion against the background, beside the filter's 1. Raising it suits small movers."""


class Sighting(NamedTuple):
    """The best place in one window, in image pixels, and as an `offset` in cells from the window's middle.

    `height` is the filter's own response there. `likeness` is how well it matches the target's lasting look.
    """

    x: float
    y: float
    height: float
    likeness: float
    offset: tuple[float, float]
    sample: Spectra
    bins: Bins
    snapshot: Snapshot
    changes: Floats


class Locator:
    """Learns its first window when it is created."""

    def __init__(self, settings: LocatorSettings, view: View, shape: Shape, color: bool) -> None:
        self._settings = settings
        self._side = target_side(settings)
        self._size = size = shape.model_size(self._side / CELL)
        self._sigma = _LABEL_FACTOR * self._side / CELL
        self._fourier = fourier = Fourier(_CELLS, _CELLS)
        window = hann(_CELLS, _CELLS, inner=True)
        self._average_across, self._average_down = (_averaging(side) for side in size)

        patch, gray = self._cut(view, shape)
        self._features = CellFeatures(patch, gray, window, color, _CHANNELS, _COLOR_GAIN)
        self._colors = color_histograms(color_bins(patch), 0.0, 0.0, *size)
        self._motion = OwnMotion(gray, shape.steps(self._side), size, window, fourier)
        self._filter = ConfinedFilter(sum(_CHANNELS), _CELLS, size, self._sigma, settings.edge_penalty, _RIDGE)
        self._filter.remember(fourier.forward(self._features.extract(patch, gray)), 0.0, 0.0, 1.0)
        self._filter.solve(_FIRST_STEPS)
        self._lasting_filter, self._lasting_colors = self._filter.spectra.copy(), self._colors.copy()
        self._lessons = 1
        self._distances = ((wrapped_offsets(_CELLS) * CELL / self._side) ** 2).astype(float32)
        self._pace = _FIRST_PACE  # The mean square of recent moves.

    def look(self, view: View, shape: Shape, *, afar: bool = False) -> Sighting:
        """Search the window around `shape`. For a window `afar`, the lasting look takes the place of motion."""
        settings, fourier = self._settings, self._fourier
        patch, gray = self._cut(view, shape)
        sample, bins = fourier.forward(self._features.extract(patch, gray)), color_bins(patch)
        spectra = respond(self._filter.spectra, sample), respond(self._lasting_filter, sample)
        recent, lasting = fourier.inverse(np.array(spectra))
        lasting_colors = likelihood(self._lasting_colors, bins)
        snapshot = self._motion.snapshot(gray, shape.steps(self._side))
        if afar:
            response, changes = (recent + lasting) / 2, np.zeros_like(lasting_colors)
            cues = settings.color_weight * lasting_colors
        else:
            response, changes = recent, self._motion.measure(snapshot)
            cues = settings.color_weight * likelihood(self._colors, bins)
            cues += settings.motion_weight * self.motion_reliability * changes
        score = (response + self._average_down @ cues @ self._average_across.T) * self._nearness()
        right, down, _, _ = find_peak(fourier.forward(score[None])[0], fourier, self._sigma)

        cell = round(down), round(right)
        height, lasting_height = float(recent[cell]), float(lasting[cell])
        inside, around = box_means(lasting_colors, right, down, *self._size)
        likeness = lasting_height + inside - around
        a, b, c, d = shape.axes(self._side / CELL)
        x, y = shape.x + a * right + b * down, shape.y + c * right + d * down
        return Sighting(x, y, height, likeness, (right, down), sample, bins, snapshot, changes)

    @property
    def motion_reliability(self) -> float:
        return self._motion.reliability

    def advance(self, sighting: Sighting) -> None:
        """Call once a frame, with the sighting that was taken."""
        squared_move = (math.hypot(*sighting.offset) * CELL / self._side) ** 2
        self._pace += _PACE_RATE * (squared_move - self._pace)
        self._motion.advance(sighting.snapshot, sighting.changes, *sighting.offset)

    def learn(self, sighting: Sighting, trusted: bool) -> None:
        """The lasting look is that of the first frames. Later it changes slowly, and only on `trusted` ones."""
        settings = self._settings
        self._lessons += 1
        early = self._lessons <= _EARLY_FRAMES
        if not early and self._lessons % _LESSON_INTERVAL:
            return
        frames = 1 if early else _LESSON_INTERVAL
        rate = frames * max(settings.learning_rate, 1 / (self._lessons + _FIRST_FRAME_WORTH))
        self._filter.remember(sighting.sample, *sighting.offset, rate)
        if early or self._lessons % _SOLVE_INTERVAL == 0:
            self._filter.solve(_STEPS)
        blend(self._colors, color_histograms(sighting.bins, *sighting.offset, *self._size), frames * _COLOR_RATE)
        if early or trusted:
            rate = 1.0 if early else frames * _LASTING_RATE
            blend(self._lasting_filter, self._filter.spectra, rate)
            blend(self._lasting_colors, self._colors, rate)

    def _nearness(self) -> Floats:
        """A mild preference for moves no longer than the target's recent ones. Distances are in target sizes."""
        falloff = np.exp(self._distances * (-0.5 / (_LEAST_REACH**2 + _REACH_IN_PACES**2 * self._pace)))
        return (_NEARNESS * falloff)[:, None] * falloff + (1 - _NEARNESS)

    def _cut(self, view: View, shape: Shape) -> tuple[Pixels, Pixels]:
        patch = view.warp(shape.x, shape.y, shape.axes(self._side), (_CELLS * CELL, _CELLS * CELL))
        return patch, to_gray(patch)


def target_side(settings: LocatorSettings) -> float:
    """The geometric mean of the target's sides in the window's pixels."""
    return _CELLS * CELL / settings.search_factor


def _averaging(side: float) -> Floats:
    """Along one axis: the matrix that fades a map's borders, then averages it over a box at each wrapped offset."""
    places = np.arange(_CELLS) - _CELLS // 2
    box = np.clip((side + 1) / 2 - abs(places - wrapped_offsets(_CELLS)[:, None]), 0, 1)
    return (box / side * np.cos(np.pi * places / (_CELLS + 1))).astype(float32)
