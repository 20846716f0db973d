"""Finding a target in a wide window from three cues: a confined filter, its colours, and its own motion."""

from typing import NamedTuple

import numpy as np
from numpy import float32
from pydantic import Field

from trackfleet.tracker.base import Settings
from trackfleet.tracker.parts.arrays import Floats, Pixels, Spectra
from trackfleet.tracker.parts.cell_features import CELL, CellFeatures, halve
from trackfleet.tracker.parts.color_likelihood import Bins, ColorLikelihood, color_bins
from trackfleet.tracker.parts.confined_filter import ConfinedFilter
from trackfleet.tracker.parts.fourier import Fourier, hann
from trackfleet.tracker.parts.motion import OwnMotion, Snapshot
from trackfleet.tracker.parts.response import Peak, find_peak
from trackfleet.tracker.parts.sampler import View, to_gray
from trackfleet.tracker.parts.shape import Shape

_CELLS = 45
_CHANNELS = 12, 3
_COLOR_GAIN = 0.6
_LABEL_FACTOR = 0.08
_RIDGE = 1e-4
_FIRST_STEPS, _STEPS = 40, 4
_EAGER_FRAMES = 10
_FIRST_FRAME_WORTH = 30
_COLOR_RATE = 0.03


class LocatorSettings(Settings):
    search_factor: float = Field(4.0, ge=3, le=6)
    """The window's side in target sizes. Raising it allows faster motion, and sees the target in less detail."""
    edge_penalty: float = Field(3e-4, ge=0, le=0.1)
    """What the filter pays for looking at the target's edge. Raising it makes the filter ignore more context."""
    learning_rate: float = Field(0.012, gt=0, le=0.5)
    """The weight of each new frame in the filter. Raising it follows changes of look sooner, and drifts sooner."""
    solve_interval: int = Field(4, ge=1)
    """The filter is brought up to date on every so many frames."""
    color_weight: float = Field(0.4, ge=0, le=10)
    """The weight of the colour likelihood, beside the filter's 1. Raising it suits targets that deform."""
    motion_weight: float = Field(2.0, ge=0, le=10)
    """The weight of motion against the background, beside the filter's 1."""


class Sighting(NamedTuple):
    """The best place in one window, in image pixels. `height` is the filter's own response there."""

    x: float
    y: float
    height: float
    peak: Peak
    sample: Spectra
    bins: Bins
    snapshot: Snapshot
    changes: Floats


class Locator:
    """Learns its first window when it is created."""

    def __init__(self, settings: LocatorSettings, view: View, shape: Shape, color: bool) -> None:
        self._settings = settings
        self._side = target_side(settings)
        size = shape.model_size(self._side / CELL)
        self._sigma = _LABEL_FACTOR * self._side / CELL
        self._fourier = fourier = Fourier(_CELLS, _CELLS)
        window = hann(_CELLS, _CELLS, inner=True)
        self._cue_window = np.sqrt(window)
        # Cues are averaged over a box of the target's size, whose spectrum also moves the middle cell to the origin.
        across, down = (np.clip((side + 1) / 2 - abs(np.arange(_CELLS) - _CELLS // 2), 0, 1) for side in size)
        box = np.outer(down / down.sum(), across / across.sum()).astype(float32)
        self._box_spectrum = fourier.forward(box[None])[0].conj()

        patch, gray = self._cut(view, shape, shape.x, shape.y)
        self._features = CellFeatures(patch, gray, window, color, _CHANNELS, _COLOR_GAIN)
        self._colors = ColorLikelihood(color_bins(patch), size)
        self._motion = OwnMotion(gray, shape.steps(self._side), size, window, fourier)
        self._filter = ConfinedFilter(sum(_CHANNELS), _CELLS, size, self._sigma, settings.edge_penalty, _RIDGE)
        self._filter.remember(fourier.forward(self._features.extract(patch, gray)), 0.0, 0.0, 1.0)
        self._filter.solve(_FIRST_STEPS)
        self._lessons = 1

    def look(self, view: View, shape: Shape, x: float, y: float) -> Sighting:
        """Search the window around (x, y). Nothing is learnt."""
        settings, fourier = self._settings, self._fourier
        patch, gray = self._cut(view, shape, x, y)
        sample = fourier.forward(self._features.extract(patch, gray))
        response = self._filter.respond(sample)
        bins = color_bins(patch)
        snapshot = self._motion.snapshot(gray, shape.steps(self._side))
        changes = self._motion.measure(snapshot)
        cues = settings.color_weight * halve(self._colors.likelihood(bins))
        cues += settings.motion_weight * self._motion.reliability * changes
        cues *= self._cue_window
        peak = find_peak(response + fourier.forward(cues[None])[0] * self._box_spectrum, fourier, self._sigma)
        height = float(fourier.inverse(response[None])[0, round(peak.down), round(peak.right)])
        a, b, c, d = shape.axes(self._side / CELL)
        x, y = x + a * peak.right + b * peak.down, y + c * peak.right + d * peak.down
        return Sighting(x, y, height, peak, sample, bins, snapshot, changes)

    def advance(self, sighting: Sighting) -> None:
        """Call once a frame, with the sighting that was taken."""
        self._motion.advance(sighting.snapshot, sighting.changes, sighting.peak.right, sighting.peak.down)

    def learn(self, sighting: Sighting) -> None:
        settings, peak = self._settings, sighting.peak
        self._lessons += 1
        rate = max(settings.learning_rate, 1 / (self._lessons + _FIRST_FRAME_WORTH))
        self._filter.remember(sighting.sample, peak.right, peak.down, rate)
        self._colors.learn(sighting.bins, peak.right, peak.down, _COLOR_RATE)
        if self._lessons < _EAGER_FRAMES or self._lessons % settings.solve_interval == 0:
            self._filter.solve(_STEPS)

    def _cut(self, view: View, shape: Shape, x: float, y: float) -> tuple[Pixels, Pixels]:
        patch = view.warp(x, y, shape.axes(self._side), (_CELLS * CELL, _CELLS * CELL))
        return patch, to_gray(patch)


def target_side(settings: LocatorSettings) -> float:
    """The geometric mean of the target's sides in the window's pixels."""
    return _CELLS * CELL / settings.search_factor
