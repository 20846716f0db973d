"""Real clips, repeated or re-encoded to make a benchmark's input."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from benchmarks.harness import write_manifest
from trackfleet.io.collection import read_collection
from trackfleet.io.media.source import open_source
from trackfleet.io.storage import Storage
from trackfleet.jobs.target import resolve

CACHE = Path(__file__).parents[1] / ".cache" / "footage"


class Shot(NamedTuple):
    source: str
    first: int
    last: int
    box: tuple[float, ...]
    truth: str | None


def read_shots(manifest: str) -> list[Shot]:
    shots = []
    for clip in read_collection(manifest, Storage()).clips:
        with open_source(clip.source, Storage()) as source:
            first, last, box, _ = resolve(clip, source, Storage())
        assert last is not None, f"give {clip.name} a last_frame"
        shots.append(Shot(clip.source, first, last, box, clip.truth and clip.truth.boxes))
    return shots


def reencode(shot: Shot, height: int, most_frames: int = 10**9) -> Shot:
    """The shot alone, resized, as x264 at CRF 22 with its default preset. Kept between runs."""
    last = min(shot.last, shot.first + most_frames - 1)
    path = CACHE / f"{Path(shot.source).stem}-{shot.first}-{last}-{height}p.mp4"
    with open_source(shot.source, Storage()) as source:
        info = source.describe()
        factor = height / info.height
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            with av.open(str(partial := path.with_suffix(".part")), "w", "mp4") as container:
                stream = container.add_stream("libx264", 30, {"crf": "22"})
                stream.cctx.width, stream.cctx.height = round(info.width * factor / 2) * 2, height
                for picture in source.frames(shot.first, last):
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(np.array(picture.frame[:, :]))))
                container.mux(stream.encode())
            partial.rename(path)
    return Shot(str(path), 0, last - shot.first, tuple(value * factor for value in shot.box), None)


def repeated(shots: Sequence[Shot], copies: int, folder: Path) -> Path:
    """A manifest in which each copy of a shot has a source of its own name, so that none shares its decoding."""

    def rows() -> Iterator[dict[str, Any]]:
        for number, shot in enumerate(list(shots) * copies):
            link = folder / f"{number}{Path(shot.source).suffix}"
            link.symlink_to(shot.source)
            place = {"source": link.name, "first_frame": shot.first, "last_frame": shot.last}
            yield {"clip": number, **place, "groundtruth": shot.truth, **dict(zip("xywh", shot.box, strict=True))}

    folder.mkdir()
    return write_manifest(folder / "clips.csv", rows())
