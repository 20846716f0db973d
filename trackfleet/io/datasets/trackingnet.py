"""TrackingNet: chunks `TEST` and `TRAIN_<n>`, each with `anno/<id>.txt` and `frames/<id>/` or `zips/<id>.zip`."""

from trackfleet.io.clips import Clip, Collection, TruthFiles
from trackfleet.io.datasets.folders import Folder, choose_subset

NAME = "TrackingNet"

_SUBSETS = {"test": "TEST", "train": "TRAIN", **{f"train{number}": f"TRAIN_{number}" for number in range(12)}}


def claims(folder: Folder) -> bool:
    return "anno" in folder.folders and not folder.folders.isdisjoint(("frames", "zips"))


def read(root: Folder, chunks: list[Folder], subset: str | None) -> Collection:
    subset = choose_subset(NAME, subset, _SUBSETS)
    notes = []
    if subset is None and any(chunk.name.upper() == "TEST" for chunk in chunks):
        subset = "TEST"
        if len(chunks) > 1:
            notes.append("This is the TEST chunk. --subset train or --subset train_0 takes others.")
    if subset:
        chunks = [chunk for chunk in chunks if subset in (chunk.name.upper(), chunk.name.upper().partition("_")[0])]
    clips = [clip for clips in root.each(_clips, chunks) for clip in clips]
    return Collection(f"{NAME} {subset.lower()}" if subset else NAME, "trackingnet", clips, notes=notes)


def _clips(chunk: Folder) -> list[Clip]:
    """A zip is preferred: it takes fewer requests, and cannot have been unpacked halfway."""
    sources = {name: chunk.path("frames", name) for name in chunk.child("frames").folders}
    sources |= {name: chunk.path("zips", f"{name}.zip") for name in chunk.child("zips").stems(".zip")}
    return [
        Clip(name, sources.get(name, chunk.path("frames", name)), truth=TruthFiles(chunk.path("anno", f"{name}.txt")))
        for name in sources.keys() | set(chunk.child("anno").stems(".txt"))
    ]
