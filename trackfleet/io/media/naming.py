"""Which files of a folder or zip are its frames, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise

from trackfleet.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")

_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")


def frame_names(names: Iterable[str], where: str) -> list[str]:
    """The names that are frames, in numeric order. `where` names their folder in errors.

    Names that differ only in their numbers form a series. Where most images belong to one, the odd ones are strays.

    >>> frame_names(["10.jpg", "._1.jpg", "9.jpg", "thumbnail.png", "9 copy.jpg", "notes.txt"], "clip")
    ['9.jpg', '10.jpg']
    """
    patterns: dict[tuple[str, ...], list[tuple[list[object], str]]] = defaultdict(list)
    for name in names:
        lower = name.lower()
        if lower.endswith(IMAGE_SUFFIXES) and not lower.startswith((".", "__macosx/")) and "/." not in lower:
            parts = _NUMBER.split(lower.rpartition(".")[0])
            key = [Decimal(part) if position % 2 else part for position, part in enumerate(parts)]
            patterns[tuple(parts[::2])].append((key, name))
    if not patterns:
        raise InputError(f"{where} holds no images ({', '.join(IMAGE_SUFFIXES)})")

    groups = [group for texts, group in patterns.items() if len(texts) > 1] or list(patterns.values())
    series = [group for group in groups if len(group) > 1]
    if 2 * sum(map(len, series)) > sum(map(len, groups)):
        if len(series) > 1:
            one, other = sorted(min(group)[1] for group in series)[:2]
            raise InputError(f"{where} holds more than one series of images, such as {one} and {other}")
        groups = series
    ordered = sorted(image for group in groups for image in group)
    for (key, name), (next_key, next_name) in pairwise(ordered):
        if key == next_key:
            raise InputError(f"{where} holds two images for one frame: {name} and {next_name}")
    return [name for _, name in ordered]
