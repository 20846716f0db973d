"""Ground truth without images: a folder with one `<clip>.txt` each, as evaluation toolkits carry it."""

import re
from contextlib import suppress
from dataclasses import replace

from trackfleet.errors import InputError
from trackfleet.io.clips import Clip, Collection, TruthFiles
from trackfleet.io.datasets import lasot, otb, uav123
from trackfleet.io.datasets.folders import Folder, choose_subset
from trackfleet.io.datasets.names import match_key
from trackfleet.io.truth import read_truth

_NOT_BOXES = re.compile(r"readme|licen[cs]e|list|testing_set|training_set|human4.1", re.IGNORECASE)
_TRACKINGNET_NAME = re.compile(r"[\w-]{11}_\d+")


def box_files(folder: Folder) -> list[Clip]:
    """A clip for each box file. Having no frames, its source is that file."""
    return [
        Clip(name[:-4], folder.path(name), truth=TruthFiles(folder.path(name)))
        for name in sorted(folder.files)
        if name.lower().endswith(".txt") and not _NOT_BOXES.fullmatch(name[:-4])
    ]


def read(folder: Folder, subset: str | None) -> Collection:
    """The benchmark, and so the rules, follow from the files' names and the folders beside them."""
    clips = box_files(folder)
    flags = folder.child("att")

    def tagged(order: tuple[str, ...]) -> list[Clip]:
        return folder.complete(
            lambda clip: clip._replace(attributes=flags.attributes(f"{clip.name}.txt", order)), clips
        )

    if "absent" in folder.folders:
        clips = [
            clip._replace(truth=TruthFiles(clip.source, absent=(folder.path("absent", f"{clip.name}.txt"),)))
            for clip in clips
        ]
        return lasot.collect(folder, tagged(lasot.ATTRIBUTES), subset)
    if _is_otb(folder, clips):
        return otb.collect(folder, folder.complete(lambda clip: _place_otb(clip, folder), clips), subset)
    choose_subset(folder.url, subset, {})
    collection = Collection(folder.name, "default", clips)
    if re.match("uav(123|20l)", folder.name, re.IGNORECASE) or any(_is_slice(clip, folder) for clip in clips):
        name = "UAV20L" if folder.name.upper() == "UAV20L" else uav123.NAME
        return replace(collection, name=name, rules="uav123", clips=tagged(uav123.ATTRIBUTES))
    if all(_TRACKINGNET_NAME.fullmatch(clip.name) for clip in clips) and _looks_random(clips):
        return replace(collection, name="TrackingNet", rules="trackingnet")
    return collection


def _rows(clip: Clip, folder: Folder) -> int | None:
    with suppress(InputError):
        return len(read_truth(TruthFiles(clip.source), folder.storage).boxes)
    return None


def _is_otb(folder: Folder, clips: list[Clip]) -> bool:
    """Anyone may call a clip Dog, so a length must agree as well."""
    table = otb.table()
    if not all(match_key(clip.name) in table for clip in clips):
        return False
    return "otb" in folder.name.lower() or any(
        _rows(clip, folder) in (table[match_key(clip.name)].frames, table[match_key(clip.name)].last) for clip in clips
    )


def _place_otb(clip: Clip, folder: Folder) -> Clip:
    clip = otb.from_sixth_image(otb.described(clip), folder)
    return clip._replace(first_frame=otb.table()[match_key(clip.name)].first_frame)


def _is_slice(clip: Clip, folder: Folder) -> bool:
    first, last = uav123.SLICES.get(clip.name, (0, 0))
    return last > 0 and _rows(clip, folder) == last - first + 1


def _looks_random(clips: list[Clip]) -> bool:
    """Video ids have capitals after their first letter; names such as parking_lot_1 do not."""
    return 2 * sum(bool(re.search("[a-z].*[A-Z].*[A-Z]|[A-Z].*[A-Z].*[a-z]", clip.name)) for clip in clips) > len(clips)
