"""LaSOT: `<class>/<class>-<n>/` with `img/`, `groundtruth.txt` and two files that flag the target as absent.

lasot_test.csv is the test split of H. Fan et al., "LaSOT: A High-quality Benchmark for Large-scale Single Object
Tracking", CVPR 2019.
"""

import csv
from importlib.resources import files

from trackfleet.io.clips import Clip, Collection, TruthFiles
from trackfleet.io.datasets.folders import Folder, choose_subset, with_missing

NAME = "LaSOT"
ATTRIBUTES = ("IV", "POC", "DEF", "MB", "CM", "ROT", "BC", "VC", "SV", "FOC", "FM", "OV", "LR", "ARC")

_FLAGS = ("full_occlusion.txt", "out_of_view.txt")
_TEST_LIST = "testing_set.txt"


def claims(folder: Folder) -> bool:
    return "groundtruth.txt" in folder.files and not folder.files.isdisjoint((*_FLAGS, "nlp.txt"))


def read(root: Folder, sequences: list[Folder], subset: str | None) -> Collection:
    clips = [
        Clip(
            folder.name,
            folder.path("img"),
            truth=TruthFiles(folder.path("groundtruth.txt"), absent=tuple(map(folder.path, _FLAGS))),
        )
        for folder in sequences
    ]
    return collect(root, clips, subset)


def collect(root: Folder, clips: list[Clip], subset: str | None) -> Collection:
    """With no subset, a folder that holds both splits gives the test split, so that no score mixes them."""
    subset = choose_subset(NAME, subset, {name: name for name in ("test", "train", "all")})
    test = set(root.text(_TEST_LIST).split()) if _TEST_LIST in root.files else _test_split()
    tests, others = [clip for clip in clips if clip.name in test], [clip for clip in clips if clip.name not in test]
    notes = []
    if subset == "test":
        tests = with_missing(tests, test, root, "LaSOT's test split")
    if subset is None and 0 < len(tests) < len(test):
        notes.append(f"Only {len(tests)} of the {len(test)} sequences of the test split are here.")
    if subset is None and tests and others:
        subset = "test"
        notes.append(f"This is the test split. --subset train takes the other {len(others):,} sequences.")
    if subset == "test":
        return Collection(f"{NAME} test", "lasot", tests, notes=notes, includes=test.__contains__)
    if subset == "train":
        return Collection(f"{NAME} train", "lasot", others, includes=lambda name: name not in test)
    return Collection(NAME, "lasot", clips, notes=notes)


def _test_split() -> set[str]:
    rows = csv.DictReader(files(__package__).joinpath("lasot_test.csv").read_text().splitlines())
    return {f"{row['class']}-{number}" for row in rows for number in row["numbers"].split()}
