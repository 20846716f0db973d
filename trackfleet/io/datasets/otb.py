"""OTB: `<Sequence>/img/` and `groundtruth_rect.txt`, or one numbered file for each of several targets.

otb.csv holds what the download leaves out: subsets, image numbers, attributes and the ranges in which no TRE run
starts. They come from the toolkit of Y. Wu, J. Lim and M.-H. Yang, "Object Tracking Benchmark", TPAMI 2015.
"""

import csv
import posixpath
import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from trackfleet.io.clips import Clip, Collection, TruthFiles
from trackfleet.io.datasets.folders import Folder, choose_subset, with_missing
from trackfleet.io.datasets.names import match_key
from trackfleet.io.truth import read_truth

NAME = "OTB"

_TRUTH = re.compile(r"groundtruth_rect(?:\.(\d+))?\.txt")
_SUBSETS = {
    prefix + spelling: subset
    for spelling, subset in {"2013": "2013", "50": "50", "100": "100", "2015": "100"}.items()
    for prefix in ("", "otb", "tb")
}
TIGER1_IMAGES, TIGER1_FRAMES = 354, 349
"""OTB starts Tiger1 at its sixth image, and the got10k and VOT toolkits at the first."""


class Facts(NamedTuple):
    """One target. `first` and `last` are numbers of images, and `omit` counts frames from `first`."""

    name: str
    subsets: list[str]
    first: int
    last: int
    attributes: tuple[str, ...]
    omit: tuple[tuple[int, int], ...]

    @property
    def frames(self) -> int:
        return self.last - self.first + 1

    @property
    def first_frame(self) -> int:
        """The position of `first` in the folder as shipped. BlurCar's folders begin with it."""
        return 0 if self.name.startswith("BlurCar") else self.first - 1


@cache
def table() -> dict[str, Facts]:
    """By the `match_key` of each target's name."""
    targets = {}
    for row in csv.DictReader(files(__package__).joinpath("otb.csv").read_text().splitlines()):
        first, last = int(row["first_image"]), int(row["last_image"])
        ranges = [[int(number) - first for number in pair.split("-")] for pair in row["omit"].split()]
        omit = tuple((start, end) for start, end in ranges if end >= 0)
        facts = Facts(row["name"], row["subsets"].split(), first, last, tuple(row["attributes"].split()), omit)
        targets[match_key(facts.name)] = facts
    return targets


def claims(folder: Folder) -> bool:
    return any(_TRUTH.fullmatch(name) for name in folder.files)


def read(root: Folder, sequences: list[Folder], subset: str | None) -> Collection:
    found = [clip for clips in root.each(_targets, sequences) for clip in clips]
    # Copies prepared for pysot repeat Jogging as Jogging-1 and Jogging-2, beside the original.
    clips = {(clip.name, posixpath.dirname(posixpath.dirname(clip.source))): clip for clip in reversed(found)}
    return collect(root, root.complete(lambda clip: _place(clip, root), clips.values()), subset)


def collect(root: Folder, clips: list[Clip], subset: str | None) -> Collection:
    """The clips of a subset, or else all of them."""
    if subset := choose_subset(NAME, subset, _SUBSETS):
        names = {facts.name for facts in table().values() if subset in facts.subsets}
        clips = with_missing([clip for clip in clips if clip.name in names], names, root, f"OTB-{subset}")
    notes = []
    if any(clip.name == "Tiger1" and not clip.problem for clip in clips):
        notes.append("Tiger1 starts at its sixth image, as in OTB's own toolkit.")
    return Collection(f"OTB-{subset}" if subset else NAME, "otb", clips, notes=notes, includes=lambda _: not subset)


def described(clip: Clip) -> Clip:
    """The clip under its usual name, with its attributes and TRE ranges, if it is one of OTB's."""
    facts = table().get(match_key(clip.name))
    return clip._replace(name=facts.name, attributes=facts.attributes, omit=facts.omit) if facts else clip


def from_sixth_image(clip: Clip, root: Folder) -> Clip:
    """Tiger1 without the first five rows of its truth, in the copies that have them."""
    if clip.name == "Tiger1" and clip.truth and len(read_truth(clip.truth, root.storage).boxes) == TIGER1_IMAGES:
        return clip._replace(truth=clip.truth._replace(skip_rows=TIGER1_IMAGES - TIGER1_FRAMES))
    return clip


def extra_rows(clip: str, rows: int, frames: int) -> int:
    """How many of a result's `rows` come before the official start of a clip with so many `frames`."""
    return rows - frames if (match_key(clip), rows, frames) == ("tiger1", TIGER1_IMAGES, TIGER1_FRAMES) else 0


def _targets(folder: Folder) -> list[Clip]:
    truths = {found[1] or "": name for name in sorted(folder.files) if (found := _TRUTH.fullmatch(name))}
    if len(truths) > 1:
        truths = {number: name for number, name in truths.items() if _has_boxes(folder, name)} or truths
    if match_key(folder.name) in table() and (own := re.search(r"[-._](\d)$", folder.name)):
        truths = {"": truths.get(own[1]) or truths.get("") or f"groundtruth_rect.{own[1]}.txt"}
    clips = []
    for number, file in truths.items():
        name = f"{folder.name}-{number}"
        if not number or (len(truths) == 1 and match_key(name) not in table()):
            name = folder.name
        clips.append(described(Clip(name, folder.path("img"), truth=TruthFiles(folder.path(file)))))
    return clips


def _has_boxes(folder: Folder, name: str) -> bool:
    return folder.storage.info(folder.path(name)).size > 16 or bool(folder.storage.read(folder.path(name)).strip())


def _place(clip: Clip, root: Folder) -> Clip:
    """The clip with its range of frames, for the sequences that have more images than truth."""
    facts = table().get(match_key(clip.name))
    if facts is None or not (facts.first_frame or facts.name in ("Diving", "Football1", "Freeman3", "Freeman4")):
        return clip
    clip = from_sixth_image(clip, root)
    images = Folder.at(clip.source, root.storage)
    if 0 < len(images.image_numbers()) <= facts.frames:
        return clip  # A copy that was cut to its truth already.
    first, last = images.positions(facts.first, facts.last)
    return clip._replace(first_frame=first, last_frame=last)
