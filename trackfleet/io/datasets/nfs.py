"""Need for Speed: `<sequence>/<30|240>/<sequence>/` holds the images, with `<sequence>.txt` beside it."""

from trackfleet.io.clips import Clip, Collection, TruthFiles
from trackfleet.io.datasets.folders import Folder, choose_subset

NAME = "NfS"

_RATES = ("30", "240")
_SUBSETS = {spelling: rate for rate in _RATES for spelling in (rate, f"nfs{rate}", f"{rate}fps")}


def claims(folder: Folder) -> bool:
    return any(f"{folder.name}.txt" in folder.child(rate).files for rate in _RATES if rate in folder.folders)


def read(root: Folder, sequences: list[Folder], subset: str | None) -> Collection:
    present = [rate for rate in _RATES if any(rate in folder.folders for folder in sequences)]
    rate = choose_subset(NAME, subset, _SUBSETS) or present[0]
    clips = [
        Clip(folder.name, images := folder.path(rate, folder.name), truth=TruthFiles(f"{images}.txt", "nfs"))
        for folder in sequences
    ]
    notes = ["These are the clips at 30 frames/s. --subset 240 takes the others."] if present[1:] and not subset else []
    return Collection(f"{NAME} {rate}", "nfs", clips, notes=notes)
