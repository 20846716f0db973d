"""VOT: `<sequence>/color/`, or the images in the folder itself, with `groundtruth.txt` or one file per object."""

import posixpath
import re

from trackfleet.io.cells import decode, read_file
from trackfleet.io.clips import Clip, Collection, TruthFiles
from trackfleet.io.datasets.folders import Folder, choose_subset, with_missing
from trackfleet.io.truth import MAX_BYTES, read_flags

NAME = "VOT"

_TRUTH = re.compile(r"groundtruth(?:_(.+))?\.txt")
_ABSENT_ROW = re.compile(r"^\s*(?:nan|0\s*$)", re.IGNORECASE | re.MULTILINE)


def claims(folder: Folder) -> bool:
    has_images = "color" in folder.folders or "sequence" in folder.files or folder.has_frames
    return has_images and any(_TRUTH.fullmatch(name) for name in folder.files)


def read(root: Folder, sequences: list[Folder], subset: str | None) -> Collection:
    """A set in which a target is ever marked absent is a long-term one."""
    choose_subset(NAME, subset, {})
    targets = [(clip, folder) for folder in sequences for clip in _targets(folder)]
    folders = {clip.truth: folder for clip, folder in targets}
    with_absences = []

    def finish(clip: Clip) -> Clip:
        assert clip.truth
        if _ABSENT_ROW.search(decode(read_file(clip.truth.boxes, root.storage, MAX_BYTES), clip.truth.boxes)):
            with_absences.append(clip.name)
        return clip._replace(source=_images(folders[clip.truth]), attributes=_tags(folders[clip.truth]))

    clips = root.complete(finish, [clip for clip, _ in targets])
    if "list.txt" in root.files:
        expected = set(root.text("list.txt").split()) - {folder.name for folder in sequences}
        clips = with_missing(clips, expected, root, "list.txt")
    if with_absences:
        return Collection(f"{NAME} long-term", "long-term", clips)
    note = "VOT is run in one pass, on the boxes that enclose its regions. These scores are not its accuracy or EAO."
    return Collection(NAME, "default", clips, notes=[note])


def _targets(folder: Folder) -> list[Clip]:
    return [
        Clip(f"{folder.name}-{found[1]}" if found[1] else folder.name, folder.url, truth=TruthFiles(url, "vot"))
        for name in sorted(folder.files)
        if (found := _TRUTH.fullmatch(name)) and (url := folder.path(name))
    ]


def _images(folder: Folder) -> str:
    inner = "color" if "color" in folder.folders else ""
    if "sequence" in folder.files and (found := re.search(r"^channels\.color\s*=(.*)", folder.text("sequence"), re.M)):
        inner = posixpath.dirname(found[1].strip().replace("\\", "/"))
    return folder.path(inner) if inner in folder.folders else folder.url


def _tags(folder: Folder) -> tuple[str, ...]:
    """The tags that at least one frame has."""
    names = sorted(name for name in folder.files if name.endswith((".tag", ".label")))
    return tuple(posixpath.splitext(name)[0] for name in names if read_flags(folder.path(name), folder.storage).any())
