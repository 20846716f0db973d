"""What people write today: a process pool, cv2.VideoCapture and CSRT. Runs in the peers' environment.

Reads shots as JSON from standard input, and prints frames per second.
"""

import json
import multiprocessing
import sys
import time
from pathlib import Path
from typing import Any

import cv2


def track(shot: list[Any]) -> int:
    source, first, last, box, _ = shot
    cv2.setNumThreads(1)
    if Path(source).is_dir():
        name = min(Path(source).glob("*.jpg")).stem
        capture = cv2.VideoCapture(f"{source}/%0{len(name)}d.jpg", cv2.CAP_IMAGES)
    else:
        capture = cv2.VideoCapture(source, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    for _ in range(first):
        capture.grab()
    tracker = cv2.TrackerCSRT.create()  # type: ignore[attr-defined]
    tracker.init(capture.read()[1], [round(value) for value in box])
    return 1 + len([tracker.update(capture.read()[1]) for _ in range(last - first)])


if __name__ == "__main__":
    shots = sorted(json.load(sys.stdin), key=lambda shot: shot[1] - shot[2])
    began = time.perf_counter()
    with multiprocessing.Pool(int(sys.argv[1])) as pool:
        frames = sum(pool.imap_unordered(track, shots))
    print(frames / (time.perf_counter() - began))
