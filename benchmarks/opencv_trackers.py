"""Times one of OpenCV's trackers. Runs in the peers' environment, so it imports nothing of trackfleet.

The arguments are the tracker's class, a .npy file of RGB frames, and the first box. It prints JSON.
"""

import json
import sys
import time
from contextlib import suppress

import cv2
import numpy as np


def track(name: str, frames: np.ndarray, box: list[float]) -> dict[str, object]:
    """Where the tracker reports failure or raises, its last box stands. Conversion to BGR is not timed."""
    tracker = getattr(cv2, name).create()
    boxes, seconds = [], 0.0
    for index, frame in enumerate(frames):
        pixels = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
        began = time.process_time()
        if index == 0:
            tracker.init(pixels, [round(value) for value in box])
        else:
            with suppress(cv2.error):
                found, answer = tracker.update(pixels)
                box = answer if found else box
        seconds += time.process_time() - began
        boxes.append(box)
    return {"boxes": boxes, "seconds": seconds}


if __name__ == "__main__":
    cv2.setNumThreads(1)
    print(json.dumps(track(sys.argv[1], np.load(sys.argv[2], mmap_mode="r"), [float(value) for value in sys.argv[3:]])))
