"""The records that every manifest and dataset is read into."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class TruthFiles(NamedTuple):
    """Where a clip's ground truth is. Workers read it; the driver only checks whether these files changed."""

    boxes: str
    layout: Literal["boxes", "nfs", "vot"] = "boxes"
    absent: tuple[str, ...] = ()
    """Files of one flag per frame, in which 1 means that the target is not visible."""
    cover: str | None = None
    """A file of one level per frame, in which 0 means that the target is not visible."""
    skip_rows: int = 0

    @property
    def urls(self) -> tuple[str, ...]:
        return (self.boxes, *self.absent, *([self.cover] if self.cover else []))


class Truth(NamedTuple):
    """One row per frame, from the clip's first. Boxes are x, y, w, h as written, NaN and zeros included."""

    boxes: NDArray[np.float64]
    absent: NDArray[np.bool_]

    def rows(self, start: int, stop: int | None = None) -> "Truth":
        return Truth(self.boxes[start:stop], self.absent[start:stop])

    def digest(self) -> str:
        """Equal for equal boxes and flags, to a hundredth of a pixel, however their files were written."""
        hundredths = np.nan_to_num(np.rint(self.boxes * 100), nan=np.inf) + 0.0  # The sum turns -0 into 0.
        return hashlib.blake2b(hundredths.tobytes() + self.absent.tobytes(), digest_size=8).hexdigest()


class Clip(NamedTuple):
    """One target in one source. Frames are inclusive 0-based positions; times are seconds from the first frame."""

    name: str
    source: str
    """The absolute path or URL of a video, a folder of images or a zip of images."""
    row: int | None = None
    """The row of the manifest, as an editor numbers it."""
    box: tuple[float, float, float, float] | None = None
    """The first box. Without one, it is the first row of the truth."""
    truth: TruthFiles | None = None
    first_frame: int | None = None
    last_frame: int | None = None
    start_time: float | None = None
    end_time: float | None = None
    attributes: tuple[str, ...] = ()
    omit: tuple[tuple[int, int], ...] = ()
    """Inclusive ranges, counted from the clip's first frame, in which no TRE run starts."""
    problem: str | None = None
    """Why the row cannot be tracked. Such a clip fails, and the others go on."""

    def explain(self, cause: object) -> str:
        """`cause`, preceded by where to find this clip's row."""
        return f"row {self.row}: {cause}" if self.row is not None else str(cause)


@dataclass(frozen=True)
class Collection:
    """Everything that one SOURCE names. Clip names are unique."""

    name: str
    """What reports call it: the dataset's name, or the manifest's without its suffix."""
    rules: str
    """The name of the scoring rules that apply by default."""
    clips: list[Clip]
    columns: pa.Table | None = None
    """Every column of the manifest, one row per clip."""
    notes: list[str] = field(default_factory=list)
    """What the user should know although nothing is wrong, such as the columns that were not used."""
    includes: Callable[[str], bool] = field(default=lambda _: True, repr=False, compare=False)
    """Whether a dataset's sequence of this name would belong to the chosen subset."""
