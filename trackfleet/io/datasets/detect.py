"""Recognises a dataset from its layout, wherever below the given folder it lies."""

import posixpath
import re
from collections import defaultdict
from dataclasses import replace
from typing import Protocol

from trackfleet.errors import InputError
from trackfleet.io.cells import listed
from trackfleet.io.clips import Clip, Collection
from trackfleet.io.datasets import got10k, lasot, nfs, otb, tc128, trackingnet, uav123, vot
from trackfleet.io.datasets.folders import Folder

MAX_DEPTH = 4
MAX_FOLDERS = 20_000


class Adapter(Protocol):
    NAME: str

    def claims(self, folder: Folder, /) -> bool:
        """Whether the folder is one of this dataset's units: a sequence, or a split or chunk of them."""

    def read(self, root: Folder, units: list[Folder], subset: str | None, /) -> Collection: ...


ADAPTERS: tuple[Adapter, ...] = (otb, lasot, got10k, trackingnet, uav123, tc128, nfs, vot)
"""The first that claims a folder gets it."""


def read_dataset(root: Folder, subset: str | None) -> Collection | None:
    """None if the folder holds no dataset."""
    units, strays = _search(root)
    if not units:
        return None
    if len(units) > 1:
        examples = listed(f"{adapter.NAME} ({folders[0].url})" for adapter, folders in units.items())
        raise InputError(f"{root.url} holds more than one dataset: {examples}; name the folder of one")
    ((adapter, folders),) = units.items()
    collection = adapter.read(root, folders, subset)
    # A sequence that lost its truth must fail, or the score would silently cover the others only.
    parents = {posixpath.dirname(folder.url) for folder in folders}
    names = {clip.name for clip in collection.clips}
    broken = [
        Clip(posixpath.basename(url), url, problem=problem)
        for url, problem in strays.items()
        if posixpath.dirname(url) in parents and posixpath.basename(url) not in names
    ]
    broken = [clip for clip in broken if collection.includes(clip.name)]
    return replace(collection, clips=sorted(collection.clips + broken, key=_natural_order))


def _natural_order(clip: Clip) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", clip.name.casefold()))]


def _search(root: Folder) -> tuple[dict[Adapter, list[Folder]], dict[str, str]]:
    """The claimed folders, and what is wrong with those that seem to be broken sequences."""
    units: defaultdict[Adapter, list[Folder]] = defaultdict(list)
    strays: dict[str, str] = {}

    def visit(url: str) -> tuple[Folder, Adapter | None] | None:
        try:
            folder = root if url == root.url else Folder.at(url, root.storage)
            adapter = next((adapter for adapter in ADAPTERS if adapter.claims(folder)), None)
        except InputError as error:
            strays[url] = str(error)
            return None
        if adapter is None and folder is not root and _holds_frames(folder):
            strays[url] = f"{url} has images, but not the files of ground truth that the sequences beside it have"
            return None
        return folder, adapter

    level, visited = [root.url], 0
    for _ in range(MAX_DEPTH + 1):
        if (visited := visited + len(level)) > MAX_FOLDERS:
            raise InputError(f"{root.url} holds more than {MAX_FOLDERS:,} folders; name the dataset's own folder")
        below = []
        for folder, adapter in filter(None, root.each(visit, level)):
            if adapter:
                units[adapter].append(folder)
            else:
                below += [folder.path(name) for name in sorted(folder.folders)]
        level = below
    return units, strays


def _holds_frames(folder: Folder) -> bool:
    return folder.has_frames or bool(folder.folders & {"img", "color", "30", "240"})
