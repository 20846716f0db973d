"""Small folders of truth and results, and an output folder recorded without tracking."""

import numpy as np

from trackfleet.io.clips import Clip, Collection
from trackfleet.io.output import Output
from trackfleet.io.results import IMPORTED, Results
from trackfleet.io.storage import Storage
from trackfleet.jobs.publishing import publishing
from trackfleet.jobs.recording import Recorder, RunKey
from trackfleet.metrics.rules import RULES


def path_of(frames=10, seed=0):
    """Boxes that wander about, to three decimals."""
    steps = np.random.default_rng(seed).normal(0, [2, 2, 0.3, 0.3], (frames, 4))
    return (steps.cumsum(axis=0) + np.array([60, 50, 30, 24])).round(3)


def near(boxes, seed=1, spread=5):
    return (boxes + np.random.default_rng(seed).normal(0, spread, boxes.shape) * [1, 1, 0.3, 0.3]).round(3)


def text(boxes, separator=","):
    return "".join(separator.join(map(repr, row)) + "\n" for row in np.asarray(boxes, float).tolist())


def write(folder, files):
    """Each value is text, bytes or boxes."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else text(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def stored_boxes(out, clip, tracker=None):
    rows = Results.open(out).trajectories([clip], tracker and [tracker]).sort_by([("run", "ascending")])
    return np.column_stack([rows[name].to_numpy() for name in "xywh"])


def failures(out):
    return {row["clip"]: row["error"] for row in Results.open(out).failures.to_pylist()}


def record(out, results, *, lost=(), failed=(), missing=(), label="ours", digest=IMPORTED):
    """An output folder in which each clip of `results` has the given boxes, found in 2 ms a frame."""
    clips = [Clip(name, "clip.mp4") for name in (*results, *failed, *missing)]
    with publishing(Output(str(out), Storage())) as publisher:
        trackers = {label: {"name": label, "settings": {}, "digest": digest}}
        publisher.declare("clips.csv", Collection("clips", "default", clips), None, trackers, "ope", "default")
        recorder = Recorder(publisher.output, publisher.next_commit(), RULES["default"])
        for clip, boxes in results.items():
            trajectory = recorder.start(RunKey(clip, label, "ope", "ope"), 0, None)
            trajectory.add_boxes(boxes, np.ones(len(boxes)))
            trajectory.finish(IMPORTED, "lost" if clip in lost else "end", 0.002 * len(boxes), "cpu", (160, 120))
        recorder.commit()
        for clip in failed:
            publisher.fail(clip, label, "clip.mp4 is damaged")
        publisher.settle()
    return out
