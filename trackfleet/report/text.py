"""Users' text, made fit to show to other people."""

import re
from functools import partial

from trackfleet.redaction import redact

_SETTING = re.compile(r"(?<=[:,])\w+(?==)")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def shorten(text: str, limit: int) -> str:
    """One printable line. The middle goes first, since names that look alike tend to differ at the end."""
    text = _UNPRINTABLE.sub(" ", redact(text))
    head = limit // 3
    return text if len(text) <= limit else f"{text[:head]}…{text[head + 1 - limit :]}"


def abbreviate(label: str, limit: int = 48) -> str:
    """A tracker's label for a chart. The names of its settings shrink first, since a sweep differs in their values."""
    label = redact(label)
    for letters in (3, 1):
        if len(label) > limit:
            label = _SETTING.sub(partial(_cut_words, letters), label)
    return shorten(label, limit)


def _cut_words(letters: int, name: re.Match[str]) -> str:
    return "_".join(word[:letters] for word in name[0].split("_"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
