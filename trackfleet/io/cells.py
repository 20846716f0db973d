"""Text, numbers and times as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from trackfleet.errors import InputError, cannot_read
from trackfleet.io.storage import Storage

NO_VALUE = frozenset({"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "<na>", "nat", "-"})
"""What a cell for a number holds, in lower case, when it has none."""

MAX_FRAME = 10**9
MAX_SECONDS = 10**7

_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:[,' \u00a0\u202f\u2019]\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:[.' \u00a0\u202f\u2019]\d{3})+(?:,\d*)?"),
}
_GROUP_OR_FRACTION = re.compile(r"[+-]?([1-9]\d{0,2})[.,]\d{3}")
_FRACTION = re.compile(r"(?![+-]?[1-9]\d?[.,]\d{3}$)[+-]?[\d:]*([.,])\d+")
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")


def read_file(url: str, storage: Storage, limit: int) -> bytes:
    """A file of at most `limit` bytes. A larger one is refused without being read in full."""
    try:
        if storage.info(url).size > limit:
            raise InputError(f"{url} is larger than the limit of {limit >> 20} MiB")
        return storage.read(url)
    except OSError as error:
        raise InputError(cannot_read(url, error)) from None


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name} is not UTF-8 text (line {line}); save it as UTF-8") from None


def heading(text: str) -> str:
    """A column's name without its letter case, spaces, punctuation, or the unit that it has anyway."""
    return re.sub(r"[(\[](?:s|sec|seconds|px|pixels)[)\]]\s*$|[\W_]", "", text.casefold())


def shown(text: str) -> str:
    """A value quoted for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Iterable[object], limit: int = 12) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:limit]) + (f" and {len(words) - limit:,} more" if len(words) > limit else "")


@dataclass(frozen=True)
class Numbers:
    """Reads one file's numbers. Its decimal `mark` decides what 1,234 and 1.234 mean; if unknown, they are refused."""

    mark: str | None
    trusts_points: bool = True
    """Whether 1.234 is a fraction even though no other number shows the mark."""

    @classmethod
    def of(cls, cells: Iterable[str], trusts_points: bool) -> "Numbers":
        """The mark is the one that occurs where it cannot be separating thousands."""
        marks = {found[1] for cell in cells if (found := _FRACTION.fullmatch(cell))}
        return cls(marks.pop() if len(marks) == 1 else None, trusts_points)

    def pixels(self, text: str) -> float | None:
        """None for an empty cell."""
        return self._number(text, 10_000)

    def frame(self, text: str) -> int | None:
        value = self._number(text, MAX_FRAME)
        if value is not None and not (0 <= value <= MAX_FRAME and value.is_integer()):
            raise InputError(f"{shown(text)} is not a frame number (a whole number from 0 to {MAX_FRAME:,})")
        return None if value is None else int(value)

    def seconds(self, text: str) -> float | None:
        """Seconds, m:ss or h:mm:ss, each with or without a fraction."""
        value: float | None
        if ":" not in text:
            value = self._number(text.removesuffix("s").rstrip() or text, 100_000)
        elif clock := _CLOCK.fullmatch(text):
            value = round(float(clock[1] or 0) * 3600 + float(clock[2]) * 60 + float(clock[3].replace(",", ".")), 9)
        else:
            value = math.inf
        if value is not None and not 0 <= value <= MAX_SECONDS:
            forms = f"seconds from 0 to {MAX_SECONDS:,}, m:ss or h:mm:ss"
            raise InputError(f"{shown(text)} is not a time in the source ({forms})")
        return value

    def _number(self, text: str, implausible: int) -> float | None:
        """12,345 is a fraction if the whole number would be `implausible` or more."""
        if self.mark == "." or ("." not in text and "," not in text):
            try:
                value = float(text)
            except ValueError:
                pass
            else:
                return None if math.isnan(value) else value
        if text.lower() in NO_VALUE:
            return None
        plain = text.replace("\u2212", "-")
        if found := _GROUP_OR_FRACTION.fullmatch(plain):
            whole, fraction = re.sub("[.,]", "", plain), plain.replace(",", ".")
            mark = self.mark or ("." if self.trusts_points and "." in plain else None)
            if int(found[1]) * 1000 >= implausible or (mark and mark in plain):
                return float(fraction)
            if mark is None:
                raise InputError(f"{shown(text)} is ambiguous; write {whole} or {fraction}0")
            return float(whole)
        for mark, grouped in _GROUPED.items():
            if grouped.fullmatch(plain):
                plain = re.sub(rf"[^\d+\-{mark}]", "", plain)
                break
        try:
            return float(plain.replace(",", "."))
        except ValueError:
            raise InputError(f"{shown(text)} is not a number") from None
