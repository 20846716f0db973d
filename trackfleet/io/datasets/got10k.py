"""GOT-10k: `<split>/GOT-10k_<Split>_<n>/` with the images, `groundtruth.txt` and, outside the test split, labels."""

import re

from trackfleet.errors import UsageError
from trackfleet.io.clips import Clip, Collection, TruthFiles
from trackfleet.io.datasets.folders import Folder, choose_subset, with_missing

NAME = "GOT-10k"

_SEQUENCE = re.compile(r"GOT-10k_(Train|Val|Test)_\d+")
_SUBSETS = {"train": "train", "val": "val", "validation": "val", "test": "test"}


def claims(folder: Folder) -> bool:
    """A split is recognised from its folders' names, which saves listing a million images."""
    return _is_sequence(folder) or any(_SEQUENCE.fullmatch(name) for name in folder.folders)


def read(root: Folder, folders: list[Folder], subset: str | None) -> Collection:
    clips = [clip for clips in root.each(_clips, folders) for clip in clips]
    subset = choose_subset(NAME, subset, _SUBSETS)
    splits = {_split(clip.name) for clip in clips}
    notes = []
    if subset is None and len(splits - {None}) > 1:
        if "val" not in splits:
            raise UsageError(f"{root.url} holds two splits of GOT-10k; choose one with --subset train or --subset test")
        subset, notes = "val", ["This is the val split. --subset train or --subset test takes another."]
    if subset:
        clips = [clip for clip in clips if _split(clip.name) == subset]
    elif len(splits) == 1:
        subset = splits.pop()
    name = f"{NAME} {subset}" if subset else NAME
    return Collection(name, "got10k", clips, notes=notes, includes=lambda sequence: _split(sequence) in (subset, None))


def _is_sequence(folder: Folder) -> bool:
    labelled = not folder.files.isdisjoint(("cover.label", "absence.label", "meta_info.ini"))
    return "groundtruth.txt" in folder.files and (labelled or bool(_SEQUENCE.fullmatch(folder.name)))


def _split(name: str) -> str | None:
    return found[1].lower() if (found := _SEQUENCE.fullmatch(name)) else None


def _clips(folder: Folder) -> list[Clip]:
    if _is_sequence(folder):
        return [_clip(folder.name, folder.url)]
    clips = [_clip(name, folder.path(name)) for name in folder.folders if _SEQUENCE.fullmatch(name)]
    expected = folder.text("list.txt").split() if "list.txt" in folder.files else []
    return with_missing(clips, expected, folder, "list.txt")


def _clip(name: str, url: str) -> Clip:
    cover = None if _split(name) == "test" else f"{url}/cover.label"
    return Clip(name, url, truth=TruthFiles(f"{url}/groundtruth.txt", cover=cover))
