"""OTB starts Tiger1 at the sixth of its 354 images, and the got10k and VOT toolkits at the first."""

from trackfleet.io.datasets.names import match_key

IMAGES, OFFICIAL_FRAMES = 354, 349


def extra_rows(clip: str, rows: int, frames: int) -> int:
    """How many of a result's `rows` come before the official start of a clip with so many `frames`."""
    return rows - frames if (match_key(clip), rows, frames) == ("tiger1", IMAGES, OFFICIAL_FRAMES) else 0
