"""Temple Color 128: `<Sequence>/img/`, with `*_gt.txt`, `*_frames.txt` (first and last image) and `*_att.txt`."""

import re

from trackfleet.errors import InputError
from trackfleet.io.clips import Clip, Collection, TruthFiles
from trackfleet.io.datasets.folders import Folder, choose_subset

NAME = "TC128"


def claims(folder: Folder) -> bool:
    return bool(folder.stems("_gt.txt")) and ("img" in folder.folders or bool(folder.stems("_frames.txt")))


def read(root: Folder, sequences: list[Folder], subset: str | None) -> Collection:
    choose_subset(NAME, subset, {})
    folders = {folder.path("img"): folder for folder in sequences}
    clips = [
        Clip(folder.name, images, truth=TruthFiles(folder.path(_file(folder, "_gt.txt"))))
        for images, folder in folders.items()
    ]
    return Collection(NAME, "tc128", root.complete(lambda clip: _place(clip, folders[clip.source]), clips))


def _file(folder: Folder, suffix: str) -> str:
    """Some files are not spelt like their folder."""
    return min((name for name in folder.files if name.lower().endswith(suffix)), default="")


def _place(clip: Clip, folder: Folder) -> Clip:
    if name := _file(folder, "_att.txt"):
        clip = clip._replace(attributes=tuple(re.findall(r"\w+", folder.text(name))))
    if name := _file(folder, "_frames.txt"):
        if len(numbers := re.findall(r"\d{1,9}", folder.text(name))) != 2:
            raise InputError(f"{folder.path(name)} should hold the numbers of the first and the last image")
        first, last = folder.child("img").positions(*map(int, numbers))
        clip = clip._replace(first_frame=first, last_frame=last)
    return clip
