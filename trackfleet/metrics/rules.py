"""Each benchmark's scoring rules, as data that one scorer reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from trackfleet.errors import UsageError
from trackfleet.metrics.geometry import Floats

SCORE_TITLES = {
    "precision": "Precision",
    "success_auc": "Success AUC",
    "success_rate": "Success at 0.5",
    "success_rate_75": "Success at 0.75",
    "normalized_precision": "Normalised precision",
    "average_overlap": "Average overlap",
    "long_term_f": "Long-term F",
    "long_term_precision": "Long-term precision",
    "long_term_recall": "Long-term recall",
}
"""Every score, and what to call it in a heading. All run from 0 to 1, and higher is better."""


@dataclass(frozen=True)
class Curve:
    """Evenly spaced thresholds from 0 to `last`, and how the curve over them becomes one score."""

    last: float
    points: int
    score: float | Literal["mean", "area"]
    """The value at this threshold, the mean of all points, or the trapezoid area over an axis scaled to 0-1."""

    @cached_property
    def thresholds(self) -> Floats:
        return np.linspace(0, self.last, self.points)

    def at(self, values: Floats, threshold: float) -> float:
        return float(values[round(threshold / self.last * (self.points - 1))])

    def summarize(self, values: Floats) -> float:
        if self.score == "mean":
            return float(values.sum()) / self.points
        if self.score == "area":
            return float(values.sum() - (values[0] + values[-1]) / 2) / (self.points - 1)
        return self.at(values, self.score)


@dataclass(frozen=True)
class Rules:
    """How boxes become scores. A frame that is a miss or a hit stays in the denominator; one left out does not."""

    name: str
    description: str
    scores: tuple[str, ...] = ("success_auc", "precision", "success_rate")
    """The scores that the benchmark quotes, the one that ranks first."""

    success: Curve = Curve(1, 21, "mean")
    precision: Curve = Curve(50, 51, 20)
    normalized_precision: Curve = Curve(0.5, 51, 0.2)
    success_includes_threshold: bool = False
    smallest_unit: float = 0.0
    """Normalised errors are divided by the true size, or by this where that is less."""

    first_frame: Literal["truth", "left out"] = "truth"
    valid_truth: Literal["area", "positive", "finite"] = "area"
    """What a row of truth needs: finite values with an area, four values above 0, or only finite values."""
    invalid_truth: Literal["left out", "precision hit"] = "left out"
    """A precision hit is a miss for success."""
    absent: Literal["left out", "miss", "ignored"] = "left out"
    repeat_after: Literal["all NaN", "any NaN"] | None = "all NaN"
    """Which predictions, besides those with no area, give way to the one before. None scores all as given."""
    whole_pixels: bool = False
    bounds: Literal["slide", "crop"] | None = None
    """How both boxes are brought into the frame before their overlap is taken."""

    cuts_long_results: bool = False
    """Whether an imported result may have more rows than the truth."""
    pool_frames: bool = False
    """Whether a clip weighs as much as its scored frames. Otherwise all clips weigh the same."""

    @property
    def headline(self) -> str:
        return self.scores[0]

    @property
    def long_term(self) -> bool:
        return "long_term_f" in self.scores


_OTB = Rules(
    "otb",
    "OTB's original toolkit: a truth row with any value not above 0 is a miss for success and a hit for precision.",
    valid_truth="positive",
    invalid_truth="precision hit",
    absent="ignored",
)

RULES = {
    rules.name: rules
    for rules in (
        Rules("default", "OTB's curves, with frames that have no valid truth or are flagged absent left out."),
        _OTB,
        *(
            replace(_OTB, name=dataset.lower(), description=f"{dataset} follows {_OTB.description}")
            for dataset in ("UAV123", "TC128", "NfS")
        ),
        replace(
            _OTB,
            name="lasot",
            description="LaSOT's toolkit: OTB's rules, with frames flagged absent as misses.",
            scores=("success_auc", "normalized_precision", "precision"),
            absent="miss",
            repeat_after="any NaN",
            cuts_long_results=True,
        ),
        Rules(
            "got10k",
            "GOT-10k: the frames of all clips are pooled, without first frames and those where the target is hidden.",
            scores=("average_overlap", "success_rate", "success_rate_75"),
            success=Curve(1, 101, "mean"),
            first_frame="left out",
            valid_truth="finite",
            repeat_after=None,
            bounds="slide",
            pool_frames=True,
        ),
        Rules(
            "got10k-ope",
            "The got10k toolkit on other datasets: NaN truth is left out, and every other row is scored as written.",
            normalized_precision=Curve(0.5, 51, "mean"),
            smallest_unit=1.0,
            valid_truth="finite",
            absent="ignored",
            repeat_after=None,
        ),
        Rules(
            "trackingnet",
            "TrackingNet: boxes in whole pixels, and success and both precisions as areas under their curves.",
            scores=("success_auc", "normalized_precision", "precision"),
            success=Curve(1, 21, "area"),
            precision=Curve(50, 21, "area"),
            normalized_precision=Curve(0.5, 21, "area"),
            success_includes_threshold=True,
            valid_truth="finite",
            absent="ignored",
            repeat_after=None,
            whole_pixels=True,
            cuts_long_results=True,
        ),
        Rules(
            "long-term",
            "VOT long-term: precision, recall and F of the overlap, at the confidence threshold with the best F.",
            scores=("long_term_f", "long_term_precision", "long_term_recall"),
            repeat_after=None,
            bounds="crop",
        ),
    )
}


def rules_named(name: str) -> Rules:
    if name.lower() not in RULES:
        raise UsageError(f"unknown rules {name!r}; the rules are {', '.join(RULES)}")
    return RULES[name.lower()]
