"""Which of another toolkit's files belong to which clip."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from trackfleet.errors import InputError
from trackfleet.io.cells import listed
from trackfleet.io.datasets.names import match_key
from trackfleet.io.exchange.file_names import file_stems

_TIMES = ("{folder}{stem}_time.txt", "{folder}times/{stem}_time.txt", "{folder}{own}_time.value")
_CONFIDENCES = ("{folder}{own}_confidence.value", "{folder}{own}_object_presence_scores.txt")
_SIDE_FILE = re.compile(r"_(time|object_presence_scores)\Z", re.IGNORECASE)
_DATASET_PREFIX = re.compile(r"\A(uav|nfs|tpl)_", re.IGNORECASE)


class ResultFile(NamedTuple):
    """A file of boxes, and the files of one number per frame that lie beside it."""

    path: str
    times: str | None = None
    confidence: str | None = None


class ClipNames:
    """Finds the clip that another spelling means: another letter case, or Jogging.1 for Jogging-1."""

    def __init__(self, clips: Sequence[str]) -> None:
        self._exact = {clip: clip for clip in clips} | {stem: clip for clip, stem in file_stems(clips).items()}
        self._similar: dict[str, str | None] = {}
        for clip in clips:
            key = match_key(clip)
            self._similar[key] = None if key in self._similar else clip

    def exact(self, spelling: str) -> str | None:
        return self._exact.get(spelling)

    def find(self, spelling: str) -> str | None:
        """None where no clip fits, or several do."""
        return self.exact(spelling) or self._similar.get(match_key(spelling))


class _Candidate(NamedTuple):
    inexact: bool
    series: str
    """The path without the number that tells repetitions apart."""
    tracker_hints: frozenset[str]
    file: ResultFile


class ResultIndex:
    """Where `paths` hold several trackers' results, those whose folder or file is named after `tracker` count."""

    def __init__(self, paths: Sequence[str], clips: Sequence[str], tracker: str) -> None:
        self._paths = {path.casefold(): path for path in paths}
        self._exact_paths = set(paths)
        self._names, self._tracker = ClipNames(clips), tracker.casefold()
        self._candidates: dict[str, list[_Candidate]] = defaultdict(list)
        self.unmatched: list[str] = []
        folders = defaultdict(list)
        for path in sorted(self._exact_paths):
            stem, suffix = posixpath.splitext(posixpath.basename(path))
            is_side_file = _SIDE_FILE.search(stem) and (_folder_name(path) == "times" or not self._names.exact(stem))
            if suffix.lower() in (".txt", ".csv", ".mat", ".bin") and not is_side_file:
                folders[path.removesuffix(stem + suffix)].append((stem, suffix))
        for folder, files in folders.items():
            shared = _shared_ending([stem for stem, _ in files])
            for stem, suffix in files:
                self._add(folder, stem, suffix, shared)
        self._has_own_files = any(
            self._tracker in found.tracker_hints for candidates in self._candidates.values() for found in candidates
        )

    def __len__(self) -> int:
        return len(self._candidates)

    def files(self, clip: str) -> list[ResultFile]:
        """One file, or one for each repetition. Raises InputError where there is none or no telling which."""
        candidates = self._candidates.get(clip, [])
        if self._has_own_files:
            candidates = [found for found in candidates if self._tracker in found.tracker_hints]
        if len({posixpath.dirname(found.series) for found in candidates}) == 1:
            candidates = [found for found in candidates if not found.inexact] or candidates
        if not candidates:
            raise InputError("no result file has this clip's name")
        if len({found.series for found in candidates}) > 1:
            paths = listed((found.file.path for found in candidates), 4)
            raise InputError(f"several result files have this clip's name ({paths}): give one tracker's folder")
        return [found.file for found in candidates]

    def _add(self, folder: str, own: str, suffix: str, shared_ending: str | None) -> None:
        stem, parent = own, _folder_name(folder)
        if re.fullmatch(re.escape(parent) + r"_\d{3}", own) and not self._names.exact(own):
            stem = parent
        hints = {part.casefold().removesuffix("_tracking_result") for part in folder.split("/") if part != stem}
        clip = self._find(folder, stem)
        cuts = [at for at in range(len(stem) - 1, 0, -1) if stem[at] == "_"] if clip is None else []
        for at in cuts:  # <clip>_<tracker>, where both may hold underscores.
            ending = stem[at + 1 :]
            names_tracker = suffix.lower() == ".mat" or ending == shared_ending or ending.casefold() == self._tracker
            if names_tracker and (clip := self._find(folder, stem[:at])):
                hints = {ending.casefold()}
                break
        if clip is None:
            self.unmatched.append(folder + own + suffix)
            return
        places = {"folder": folder, "stem": stem, "own": own}
        file = ResultFile(folder + own + suffix, self._beside(_TIMES, places), self._beside(_CONFIDENCES, places))
        inexact = self._names.exact(stem) != clip
        self._candidates[clip].append(_Candidate(inexact, folder + stem + suffix, frozenset(hints), file))

    def _find(self, folder: str, stem: str) -> str | None:
        nested = self._names.exact(folder + stem)  # The clip a/b, saved as b.txt in the folder a.
        return nested or self._names.find(stem) or self._names.find(_DATASET_PREFIX.sub("", stem))

    def _beside(self, patterns: Sequence[str], places: dict[str, str]) -> str | None:
        for path in (pattern.format_map(places) for pattern in patterns):
            is_clip = self._names.exact(posixpath.basename(path).removesuffix(".txt")) and _folder_name(path) != "times"
            if not is_clip and path.casefold() in self._paths:
                return path if path in self._exact_paths else self._paths[path.casefold()]
        return None


def _folder_name(path: str) -> str:
    return posixpath.basename(posixpath.dirname(path))


def _shared_ending(stems: Sequence[str]) -> str | None:
    """The tracker's name, where every file of a folder is called <clip>_<tracker>."""
    words_from_the_end = zip(*(stem.split("_")[:0:-1] for stem in stems), strict=False)
    ending = "_".join(reversed([words[0] for words in takewhile(lambda w: len(set(w)) == 1, words_from_the_end)]))
    return ending if len(stems) > 1 and re.search(r"[^\W\d_]", ending) else None
