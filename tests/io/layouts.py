"""Small copies of each dataset's layout. An image's brightness tells its number."""

import zipfile
from functools import cache

import cv2
import numpy as np

from trackfleet.io.media.source import open_source
from trackfleet.io.storage import Storage
from trackfleet.jobs.target import resolve

WIDTH, HEIGHT = 64, 48


@cache
def image(number):
    return cv2.imencode(".jpg", np.full((HEIGHT, WIDTH, 3), number % 250, np.uint8))[1].tobytes()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def images(folder, numbers, digits=4):
    for number in numbers:
        write(folder / f"{number:0{digits}d}.jpg", image(number))
    return folder


def boxes(count, separator=","):
    """Row n, counted from 1, is n % 40, 5, 10, 20."""
    return "".join(separator.join(map(str, (n % 40, 5, 10, 20))) + "\n" for n in range(1, count + 1))


def otb(root, name, numbers=range(1, 4), rows=None, digits=4):
    images(root / name / "img", numbers, digits)
    write(root / name / "groundtruth_rect.txt", boxes(rows or len(numbers)))
    return root / name


def lasot(root, name):
    """Frame 1 is occluded although its box looks normal, and frame 3 is out of view."""
    folder = root / name.rpartition("-")[0] / name
    images(folder / "img", range(1, 5), 8)
    write(folder / "groundtruth.txt", boxes(3) + "0,0,0,0\n")
    write(folder / "full_occlusion.txt", "0,1,0,0")
    write(folder / "out_of_view.txt", "0,0,0,1")
    write(folder / "nlp.txt", "a gray square")
    return folder


def got10k(root, split, count):
    names = [f"GOT-10k_{split}_{number:06d}" for number in range(1, count + 1)]
    write(root / split.lower() / "list.txt", "\n".join(names))
    for name in names:
        folder = images(root / split.lower() / name, range(1, 4), 8)
        write(folder / "groundtruth.txt", boxes(1 if split == "Test" else 3))
        if split != "Test":
            write(folder / "cover.label", "8\n0\n1\n")
            write(folder / "absence.label", "0\n0\n1\n")
            write(folder / "meta_info.ini", "[METAINFO]\nresolution: (64, 48)")


def trackingnet(root, chunk, name, zipped):
    write(root / chunk / "anno" / f"{name}.txt", boxes(1 if chunk == "TEST" else 12, ", ").replace("\n", "\r\n"))
    numbers = (10, 3, 0, 11, 1, 9, 2, 8, 4, 7, 5, 6)
    if not zipped:
        images(root / chunk / "frames" / name, numbers, 1)
        return
    (root / chunk / "zips").mkdir(exist_ok=True)
    with zipfile.ZipFile(root / chunk / "zips" / f"{name}.zip", "w") as archive:
        for number in numbers:
            archive.writestr(f"{number}.jpg", image(number))


def played(clip):
    """The clip's target, and the numbers (modulo 250) of its first and last image."""
    with open_source(clip.source, Storage()) as source:
        target = resolve(clip, source, Storage())
        ends = [next(source.frames(index, index)).frame[0:1, 0:1] for index in (target.first, target.last)]
    return target, tuple(int(pixel[0, 0, 1]) for pixel in ends)
