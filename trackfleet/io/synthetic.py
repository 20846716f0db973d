"""Generated clips with known boxes, for the demo, tests and benchmarks.

A scene is a sequence of RGB frames, drawn on demand. The same arguments always give the same pixels.

>>> scene = motion(frames=30, size=(320, 240))
>>> scene[0].shape, scene.boxes.shape
((240, 320, 3), (30, 4))
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from trackfleet.errors import UsageError
from trackfleet.io import scenery
from trackfleet.io.media.encoding import encode_mp4
from trackfleet.io.scenery import Image
from trackfleet.io.storage import Storage

Size = tuple[int, int]
"""Width and height."""

_DEMO_RECORD = ".trackfleet-demo.json"


class Scene:
    """A balloon that fills one of `boxes` (x, y, w, h) in each frame, over a slowly panning landscape.

    `tower` is the left edge and width of a tower that stands in front of it.
    """

    def __init__(self, boxes: ArrayLike, size: Size = (640, 360), seed: int = 0, tower: Size | None = None) -> None:
        self.boxes: NDArray[np.float64] = np.asarray(boxes, np.float64).round(2)
        self.size = width, height = size
        random = np.random.default_rng(seed)
        self._landscape = scenery.landscape(width + width // 4, height, random)
        self._balloon = scenery.balloon(random)
        self._tower_left, tower_width = tower or (0, 0)
        self._tower = scenery.tower(tower_width, height, random)[..., :3].astype(np.uint8) if tower else None

        x, y, w, h = self.boxes.T
        columns = _shared(x, w, 0, width) - _shared(x, w, self._tower_left, tower_width)
        self.visible: NDArray[np.float64] = columns * _shared(y, h, 0, height) / (w * h)
        """The share of the box that is in view in each frame."""
        self.absent: NDArray[np.bool_] = self.visible < 1e-9

    def __len__(self) -> int:
        return len(self.boxes)

    def __iter__(self) -> Iterator[Image]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Image:
        index = range(len(self))[index]
        width, reach = self.size[0], self.size[0] // 4
        pan = reach - abs(index % (2 * reach) - reach)
        picture = self._landscape[:, pan : pan + width].copy()
        scenery.paste(picture, self._balloon, self.boxes[index])
        if self._tower is not None:
            picture[:, self._tower_left : self._tower_left + self._tower.shape[1]] = self._tower
        return picture


def motion(frames: int = 120, size: Size = (640, 360), seed: int = 0) -> Scene:
    """A target of one size flies a figure of eight, at the same speed whatever the length."""
    phase = np.arange(frames) * 2 * np.pi / 240
    return Scene(_boxes(0.5 - 0.33 * np.cos(phase), 0.48 - 0.2 * np.sin(2 * phase), 0.23, size), size, seed)


def zoom(frames: int = 120, size: Size = (640, 360), seed: int = 0, growth: float = 2.4) -> Scene:
    """A drifting target ends `growth` times as large as it began."""
    progress = np.linspace(0, 1, frames)
    tall = 0.27 * growth ** (progress - 0.5)
    return Scene(_boxes(0.3 + 0.35 * progress, 0.55 - 0.1 * np.sin(progress * 2.5), tall, size), size, seed)


def occlusion(frames: int = 120, size: Size = (640, 360), seed: int = 0) -> Scene:
    """A target passes behind a tower, which hides all of it for about a tenth of the frames."""
    progress = np.linspace(0, 1, frames)
    boxes = _boxes(0.15 + 0.7 * progress, 0.46 - 0.06 * np.sin(progress * 5), 0.21, size)
    wide = round(boxes[0, 2] + 0.07 * size[0])
    return Scene(boxes, size, seed, tower=((size[0] - wide) // 2, wide))


def leaving(frames: int = 150, size: Size = (640, 360), seed: int = 0) -> Scene:
    """A target leaves on the right, stays away for about a fifth of the frames, and returns lower on the left."""
    progress = np.linspace(0, 1, frames)
    away = progress < 0.5
    across = np.where(away, 0.6 + 1.15 * progress, 0.4 - 1.15 * (1 - progress))
    return Scene(_boxes(across, np.where(away, 0.35, 0.6), 0.21, size), size, seed)


def write_video(path: str | os.PathLike[str], frames: Iterable[Image], fps: float = 30) -> Path:
    """Write RGB frames as H.264 in MP4."""
    encode_mp4(Path(path), ((index / fps, frame) for index, frame in enumerate(frames)), fps)
    return Path(path)


def write_images(folder: str | os.PathLike[str], frames: Iterable[Image], suffix: str = ".jpg") -> Path:
    """Write RGB frames as 00000001.jpg, 00000002.jpg and so on."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, 1):
        _, data = cv2.imencode(suffix, cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        Path(folder, f"{number:08}{suffix}").write_bytes(data.tobytes())
    return Path(folder)


def write_truth(path: str | os.PathLike[str], scene: Scene) -> Path:
    """Write one x,y,w,h line per frame, with NaN where nothing of the target can be seen."""
    np.savetxt(path, np.where(scene.absent[:, None], np.nan, scene.boxes), fmt="%.2f", delimiter=",")
    return Path(path)


def write_demo_clips(folder: str | os.PathLike[str]) -> Path:
    """Write the demo's clips, truth and manifest unless they are there, and return the manifest's path.

    A record of digests tells our files from a user's files of the same name, which are never overwritten.
    """
    root, storage = Path(folder), Storage()
    try:
        recorded = dict(json.loads((root / _DEMO_RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        recorded = {}
    if not recorded or any(_digest(root / name) != digest for name, digest in recorded.items()):
        with tempfile.TemporaryDirectory() as scratch:
            _draw_demo(Path(scratch))
            digests = {path.name: _digest(path) for path in sorted(Path(scratch).iterdir())}
            for name, digest in digests.items():
                if os.path.lexists(root / name) and _digest(root / name) not in {digest, recorded.get(name, digest)}:
                    raise UsageError(f"{root / name} is not the demo's own file: move it, or choose another folder")
            for name, digest in digests.items():
                if _digest(root / name) != digest:
                    storage.write(str(root / name), Path(scratch, name).read_bytes())
        storage.write(str(root / _DEMO_RECORD), json.dumps(digests, indent=1).encode())
    return root / "manifest.csv"


def _draw_demo(folder: Path) -> None:
    rows = ["clip,source,groundtruth,attributes"]
    for name, scene, attributes in (
        ("motion", motion(seed=1), "motion"),
        ("zoom", zoom(seed=2), "scale-change"),
        ("occlusion", occlusion(seed=3), "motion occlusion"),
    ):
        write_video(folder / f"{name}.mp4", scene)
        write_truth(folder / f"{name}.txt", scene)
        rows.append(f"{name},{name}.mp4,{name}.txt,{attributes}")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def _boxes(across: ArrayLike, down: ArrayLike, tall: ArrayLike, size: Size) -> NDArray[np.float64]:
    """Boxes of the balloon's shape, from their centres and heights as shares of the frame."""
    x, y, h = np.broadcast_arrays(np.multiply(across, size[0]), np.multiply(down, size[1]), np.multiply(tall, size[1]))
    w = h * 0.77
    return np.column_stack([x - w / 2, y - h / 2, w, h])


def _shared(starts: NDArray[np.float64], lengths: NDArray[np.float64], start: int, length: int) -> NDArray[np.float64]:
    """How much of each interval lies within one other."""
    return np.maximum(np.minimum(starts + lengths, start + length) - np.maximum(starts, start), 0)
