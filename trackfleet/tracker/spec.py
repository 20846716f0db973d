"""Which tracker to run with which settings, and the `NAME[:key=value,...]` text that says so."""

import difflib
import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trackfleet.errors import UsageError
from trackfleet.redaction import redact
from trackfleet.tracker.base import Follower, Settings
from trackfleet.tracker.plugins import Plugin, check_apart, find_plugin, plugin_entry_points
from trackfleet.tracker.registry import BUILT_IN, follower_type

LARGEST_SWEEP = 1000
_SETTINGS_START = re.compile(r":(?=\s*[\w-]+\s*=)")
_NEXT_SETTING = re.compile(r",(?![^\[]*\])")


@dataclass(frozen=True)
class TrackerSpec:
    """Small and picklable, so that it can travel to workers."""

    name: str
    label: str
    given: dict[str, Any]
    values: dict[str, Any]
    """Every setting, defaults included."""
    wants_gpu: bool
    frame_seconds: float
    plugin: Plugin | None = None

    def load(self) -> tuple[type[Follower], Settings]:
        follower = self.plugin.follower_type() if self.plugin else follower_type(self.name)
        return follower, follower.settings_type(**self.given)

    def prepare(self) -> str:
        """Make this machine ready. Returns a digest of all that decides the results: settings, code and weights."""
        follower, settings = self.load()
        code = self.plugin.digest if self.plugin else _built_in_code_digest()
        # Our own trackers digest the files that their URLs name, so a signature that changes does not count.
        identity = [self.name, self.values if self.plugin else self.public_values(), code, follower.prepare(settings)]
        return hashlib.blake2b(json.dumps(identity, sort_keys=True).encode(), digest_size=8).hexdigest()

    def public_values(self) -> dict[str, Any]:
        return {key: redact(value) if isinstance(value, str) else value for key, value in self.values.items()}


def make_spec(name: str, given: Mapping[str, Any], label: str | None = None) -> TrackerSpec:
    follower, plugin = _find(name)
    try:
        values = follower.settings_type(**given).model_dump(mode="json")
    except ValidationError as error:
        raise UsageError(f"{name}: {_explain(error, follower.settings_type)}") from None
    label = label or _label(name, {key: values[key] for key in given})
    return TrackerSpec(name, label, dict(given), values, follower.wants_gpu, follower.frame_seconds, plugin)


def parse_specs(texts: Iterable[str]) -> list[TrackerSpec]:
    """The trackers that `texts` name. A setting written as `key=[a,b]` gives one tracker for each value."""
    specs: dict[str, TrackerSpec] = {}
    for spec in itertools.chain.from_iterable(map(_expand, texts)):
        first = specs.setdefault(spec.label, spec)
        if (first.name, first.values) != (spec.name, spec.values):
            raise UsageError(f"two different trackers have the label {spec.label!r}")
    if not specs:
        raise UsageError("no tracker was given")
    check_apart(spec.plugin for spec in specs.values() if spec.plugin)
    return list(specs.values())


def catalogue() -> dict[str, Any]:
    """Every tracker that can be named, with a line about it and its settings."""
    found: dict[str, Any] = {}
    for name in (*BUILT_IN, *plugin_entry_points()):
        try:
            follower, _ = _find(name)
        except UsageError as error:
            found[name] = {"description": str(error), "settings": {}}
            continue
        settings = {
            key: {
                "default": None if field.is_required() else field.default,
                "description": " ".join((field.description or "").split()),
            }
            for key, field in follower.settings_type.model_fields.items()
        }
        found[name] = {"description": (follower.__doc__ or "").strip().partition("\n")[0], "settings": settings}
    return found


def _find(name: str) -> tuple[type[Follower], Plugin | None]:
    if name in BUILT_IN:
        return follower_type(name), None
    if plugin := find_plugin(name):
        return plugin.follower_type(), plugin
    raise UsageError(f"unknown tracker {name!r}; {_choices(name, [*BUILT_IN, *plugin_entry_points()])}")


def _expand(text: str) -> list[TrackerSpec]:
    name, _, assignments = _SETTINGS_START.sub("\0", text.strip(), count=1).partition("\0")
    if name.partition(":")[0] in BUILT_IN and ":" in name:
        raise UsageError(f"{text!r}: write settings as key=value")
    choices: dict[str, list[str]] = {}
    for assignment in filter(None, _NEXT_SETTING.split(assignments)):
        key, equals, value = (part.strip() for part in assignment.partition("="))
        key = key.replace("-", "_")
        if not equals or key in choices:
            raise UsageError(f"{redact(text)!r}: write each setting once, as key=value or key=[a,b]")
        is_sweep = value.startswith("[") and value.endswith("]") and key != "label"
        choices[key] = [item.strip() for item in value[1:-1].split(",")] if is_sweep else [value]
    label = choices.pop("label", [None])[0]
    if math.prod(map(len, choices.values())) > LARGEST_SWEEP:
        raise UsageError(f"the sweep of {name} has more than {LARGEST_SWEEP} combinations")
    specs = []
    for combination in itertools.product(*choices.values()):
        given = dict(zip(choices, combination, strict=True))
        swept = {key: value for key, value in given.items() if len(choices[key]) > 1}
        specs.append(make_spec(name, given, label and _label(label, swept)))
    return specs


def _label(name: str, values: Mapping[str, Any]) -> str:
    def canonical(value: Any) -> str:
        return redact(value) if isinstance(value, str) else json.dumps(value).removesuffix(".0")

    settings = ",".join(f"{key}={canonical(values[key])}" for key in sorted(values))
    return f"{name}:{settings}" if settings else name


def _explain(error: ValidationError, settings_type: type[Settings]) -> str:
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        return f"there is no setting {key!r}; {_choices(key, settings_type.model_fields)}"
    if first["type"] == "missing":
        return f"the setting {key!r} is needed"
    return redact(f"{key}={first['input']}: {first['msg']}") if key else first["msg"]


def _choices(wrong: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(wrong.lower(), known, 1)
    return f"did you mean {close[0]!r}?" if close else f"choose from: {', '.join(known) or 'none'}"


@cache
def _built_in_code_digest() -> str:
    """Trackers share their parts, so a change to any file of this package counts as a change to each."""
    files = sorted(path for path in Path(__file__).parent.rglob("*.*") if "__pycache__" not in path.parts)
    return hashlib.blake2b(b"".join(path.read_bytes() for path in files)).hexdigest()
