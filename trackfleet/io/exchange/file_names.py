"""A file name for every clip, whatever the clip is called."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

MAX_STEM_BYTES = 200

_UNSAFE = re.compile(
    r"""[\x00-\x1f/\\:*?"<>|] | %(?=[0-9a-f]{2}) | ^\. | [.\ ]\Z | ^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z)).""",
    re.IGNORECASE | re.VERBOSE,
)


def file_stems(clips: Sequence[str]) -> dict[str, str]:
    """Each clip's own name where that is safe, since toolkits look for it.

    What could leave the folder, hide the file or be refused by a file system is percent-encoded. A name that is too
    long, or that equals another on a file system that ignores case, ends in a digest of itself.
    """
    stems = {clip: _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", clip) for clip in clips}
    uses = Counter(map(_folded, stems.values()))
    for clip, stem in stems.items():
        if uses[_folded(stem)] > 1 or len(stem.encode()) > MAX_STEM_BYTES:
            short = stem.encode()[:MAX_STEM_BYTES].decode(errors="ignore")
            stems[clip] = f"{short}%00{hashlib.sha256(clip.encode()).hexdigest()[:12]}"
    return stems


def _folded(stem: str) -> str:
    return unicodedata.normalize("NFC", stem).casefold()
