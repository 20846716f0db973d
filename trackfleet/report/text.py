"""Users' text, made fit to show to other people."""

import re

from trackfleet.redaction import redact

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def shorten(text: str, limit: int) -> str:
    """One printable line. The middle goes first, since names that look alike tend to differ at the end."""
    text = _UNPRINTABLE.sub(" ", redact(text))
    head = limit // 3
    return text if len(text) <= limit else f"{text[:head]}…{text[head + 1 - limit :]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
