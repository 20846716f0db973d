"""Makes docs/images/tracking.png: frames of the demo's clips, drawn as `trackfleet render` draws them.

python tools/readme_picture.py
"""

import tempfile
from pathlib import Path

from PIL import Image

import trackfleet
from trackfleet.io.media.source import open_source
from trackfleet.io.results import Results
from trackfleet.io.storage import Storage
from trackfleet.io.synthetic import write_demo_clips
from trackfleet.report.render import Tracks

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "tracking.png"
TRACKERS = ["fleet", "kcf"]
MOMENTS = [("zoom", 115), ("occlusion", 47), ("occlusion", 95)]
TILE = (480, 270)
GAP = 6


def main() -> None:
    strip = Image.new("RGB", (len(MOMENTS) * (TILE[0] + GAP) - GAP, TILE[1]), "white")
    with tempfile.TemporaryDirectory() as folder:
        trackfleet.run(str(write_demo_clips(f"{folder}/clips")), f"{folder}/results", trackers=TRACKERS)
        results = Results.open(f"{folder}/results")
        for position, (clip, frame) in enumerate(MOMENTS):
            tracks = Tracks(results, clip, TRACKERS)
            with open_source(tracks.source, Storage()) as source:
                tile = Image.fromarray(tracks.drawn_on(next(source.frames(frame))))
            strip.paste(tile.resize(TILE, Image.Resampling.LANCZOS), (position * (TILE[0] + GAP), 0))
    PICTURE.parent.mkdir(exist_ok=True)
    strip.save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
