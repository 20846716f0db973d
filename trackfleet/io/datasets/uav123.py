"""UAV123 and UAV20L: `data_seq/UAV123/<video>/` and `anno/<subset>/<name>.txt`. `car1_2` is a slice of `car1`.

The slices are those of M. Mueller, N. Smith and B. Ghanem, "A Benchmark and Simulator for UAV Tracking", ECCV 2016.
"""

import re
from itertools import pairwise

from trackfleet.errors import InputError, UsageError
from trackfleet.io.clips import Clip, Collection, TruthFiles
from trackfleet.io.datasets.folders import Folder, choose_subset
from trackfleet.io.truth import read_truth

NAME = "UAV123"
ATTRIBUTES = ("SV", "ARC", "LR", "FM", "FOC", "POC", "OV", "BC", "IV", "VC", "CM", "SOB")

_TEN_FPS = "UAV123_10fps"
_SUBSETS = {
    prefix + spelling: subset
    for spelling, subset in {"123": "UAV123", "20l": "UAV20L", "12310fps": _TEN_FPS, "10fps": _TEN_FPS}.items()
    for prefix in ("", "uav")
}
_CUTS = {
    "car1": (1, 751, 1627, 2629),
    "car6": (1, 487, 1807, 2953, 3925, 4861),
    "car8": (1, 1357, 2575),
    "car16": (1, 415, 1993),
    "group1": (1, 1333, 2515, 3925, 4873),
    "group2": (1, 907, 1771, 2683),
    "group3": (1, 1567, 2827, 4369, 5527),
    "person2": (1, 1189, 2623),
    "person4": (1, 1501, 2743),
    "person5": (1, 877, 2101),
    "person7": (1, 1249, 2065),
    "person8": (1, 1075, 1525),
    "person12": (1, 601, 1621),
    "person14": (1, 847, 1813, 2923),
    "person17": (1, 1501, 2347),
    "person19": (1, 1243, 2791, 4357),
    "truck4": (1, 577, 1261),
}
_RANGES = {
    "bird1": [(1, 253), (775, 1477), (1573, 2437)],
    "uav1": [(1, 1555), (1555, 2377), (2473, 3469)],
    **{video: list(pairwise(cuts)) for video, cuts in _CUTS.items()},
}
SLICES = {f"{video}_{n}": images for video, ranges in _RANGES.items() for n, images in enumerate(ranges, 1)}
"""The numbers of each slice's first and last image at 30 frames/s."""


def claims(folder: Folder) -> bool:
    return folder.folders >= {"anno", "data_seq"}


def read(root: Folder, downloads: list[Folder], subset: str | None) -> Collection:
    places = {name: folder for folder in downloads for name in folder.child("anno").folders}
    present = [name for name in dict.fromkeys(_SUBSETS.values()) if name in places]
    chosen = choose_subset(NAME, subset, _SUBSETS) or (present or [NAME])[0]
    if chosen not in places:
        raise UsageError(f"{root.url} has no folder anno/{chosen}")
    annotations = places[chosen].child("anno", chosen)
    flags = annotations.child("att")
    videos = places[chosen].path("data_seq", _TEN_FPS if chosen == _TEN_FPS else NAME)

    def place(clip: Clip) -> Clip:
        assert clip.truth
        if clip.name in SLICES:
            step = 3 if chosen == _TEN_FPS else 1
            start, end = ((number - 1) // step + 1 for number in SLICES[clip.name])
            first, last = Folder.at(clip.source, root.storage).positions(start, end)
        elif _video(clip.name) != clip.name:
            raise InputError(f"{clip.truth.boxes} is named like a slice of {clip.source}, but UAV123 has no such slice")
        else:
            first, last = 0, len(read_truth(clip.truth, root.storage).boxes) - 1
        attributes = flags.attributes(f"{clip.name}.txt", ATTRIBUTES)
        return clip._replace(first_frame=first, last_frame=last, attributes=attributes)

    clips = [
        Clip(name, f"{videos}/{_video(name)}", truth=TruthFiles(annotations.path(f"{name}.txt")))
        for name in annotations.stems(".txt")
    ]
    notes = [f"This is {chosen}. --subset {other} takes that set." for other in present[1:] if subset is None]
    return Collection(chosen, "uav123", root.complete(place, clips), notes=notes)


def _video(name: str) -> str:
    return re.sub(r"_\d$", "", name)
