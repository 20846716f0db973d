"""Runs a class with `init(frame, box)` and `update(frame)` as one of our own trackers."""

import inspect
import math
import random
from contextlib import suppress
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, ConfigDict, create_model

from trackfleet.errors import UsageError
from trackfleet.tracker.base import Box, Estimate, Follower, Frame, Settings, Start, Status

UNKNOWN_FRAME_SECONDS = 0.02


class _OpenSettings(Settings):
    model_config = ConfigDict(extra="allow")


class Adapter(Follower):
    tracker_class: ClassVar[type]
    takes_device: ClassVar[bool]
    takes_pillow: ClassVar[bool]

    def __init__(self, settings: Settings, start: Start) -> None:
        random.seed(start.seed)
        np.random.seed(start.seed)
        keywords = {key: getattr(settings, key) for key in settings.model_fields_set}
        keywords |= {key: _typed(value) for key, value in (settings.model_extra or {}).items()}
        self._tracker = self.tracker_class(**keywords, **({"device": start.device} if self.takes_device else {}))
        self._box = start.box
        self._tracker.init(self._private_copy(start.frame), np.array(start.box))

    def update(self, frame: Frame) -> Estimate:
        answer = self._tracker.update(self._private_copy(frame))
        if answer is None:
            return Estimate(self._box, 0.0, Status.LOST)
        box, confidence, status = (
            (answer.box, answer.confidence, answer.status) if hasattr(answer, "box") else (answer, 1.0, Status.TRACKED)
        )
        try:
            box = Box(*map(float, box))
        except (TypeError, ValueError):
            raise TypeError(f"update returned {answer!r}, which is not x, y, w, h, an Estimate or None") from None
        if not all(map(math.isfinite, box)) or box.w <= 0 or box.h <= 0:
            return Estimate(self._box, 0.0, Status.LOST)
        self._box = box
        return Estimate(box, float(confidence), Status(status))

    def _private_copy(self, frame: Frame) -> Any:
        """The tracker may draw on it without harming the others that share the frame."""
        if self.takes_pillow:
            from PIL import Image

            return Image.fromarray(np.array(frame[:, :]))
        return np.array(frame[:, :])


def adapt(tracker_class: Any, name: str) -> type[Follower]:
    if not inspect.isclass(tracker_class) or not all(hasattr(tracker_class, method) for method in ("init", "update")):
        raise UsageError(f"{name} is not a class with the methods init and update")
    parameters = inspect.signature(tracker_class).parameters
    attributes = {
        "__doc__": tracker_class.__doc__,
        "tracker_class": tracker_class,
        "settings_type": _settings_type([parameter for key, parameter in parameters.items() if key != "device"]),
        "takes_device": "device" in parameters,
        "takes_pillow": any(base.__module__.startswith("got10k.") for base in tracker_class.__mro__),
        "wants_gpu": bool(getattr(tracker_class, "wants_gpu", False)),
        "frame_seconds": float(getattr(tracker_class, "frame_seconds", UNKNOWN_FRAME_SECONDS)),
    }
    return type(tracker_class.__name__, (Adapter,), attributes)


def _settings_type(parameters: list[inspect.Parameter]) -> type[Settings]:
    """The constructor's keywords are the settings. Only those that are given are passed to it."""
    fields: dict[str, Any] = {}
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) or parameter.name.startswith("_"):
            continue
        default = ... if parameter.default is parameter.empty else parameter.default
        if type(default) is str or parameter.annotation in (str, "str"):
            fields[parameter.name] = (str | None, default)
        else:
            is_plain = default is ... or type(default) in (bool, int, float)
            fields[parameter.name] = (Annotated[Any, BeforeValidator(_typed)], default if is_plain else None)
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return create_model("Settings", __base__=_OpenSettings if is_open else Settings, **fields)


def _typed(value: Any) -> Any:
    """A number, true, false or null written on the command line becomes one."""
    if isinstance(value, str):
        for parse in (int, float, lambda text: {"true": True, "false": False, "null": None}[text.lower()]):
            with suppress(ValueError, KeyError):
                return parse(value)
    return value
