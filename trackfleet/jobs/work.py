"""The records that travel from the driver to a worker and back."""

from dataclasses import dataclass
from typing import NamedTuple

from trackfleet.io.clips import Clip
from trackfleet.io.output import Output
from trackfleet.io.storage import Storage
from trackfleet.tracker.spec import TrackerSpec


class Limits(NamedTuple):
    """When a target ends before its clip does, in seconds."""

    stop_after_lost: float | None = None
    max_duration: float | None = None
    image_fps: float = 30.0
    """The clock of a folder of images, which has none of its own."""


class Assignment(NamedTuple):
    """A tracker, and how it is to run."""

    spec: TrackerSpec
    digest: str
    on_gpu: bool
    batch_size: int


@dataclass(frozen=True)
class Job:
    """What all tasks of a run share."""

    storage: Storage
    output: Output
    trackers: dict[str, Assignment]
    protocol: str
    rules: str
    limits: Limits


class Unit(NamedTuple):
    """One tracker on one clip: what succeeds or fails as a whole. Frames and seconds are estimates."""

    clip: Clip
    clip_digest: str
    tracker: str
    frames: int
    seconds: float


Pass = tuple[Unit, ...]
"""Units that share one decoding of their source."""

Shard = tuple[Pass, ...]
"""The work of one task."""


class ShardReport(NamedTuple):
    frames: int
    failures: list[tuple[Unit, str]]
