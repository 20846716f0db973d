"""Follow objects through large video collections."""

import pkgutil
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from trackfleet.errors import InputError, JobStoppedError, TrackfleetError, UsageError
    from trackfleet.io.results import Results, read_results
    from trackfleet.jobs.driver import run
    from trackfleet.tracker.api import Tracker, create_tracker
    from trackfleet.tracker.base import Box, Estimate, Status

__all__ = [
    "Box",
    "Estimate",
    "InputError",
    "JobStoppedError",
    "Results",
    "Status",
    "Tracker",
    "TrackfleetError",
    "UsageError",
    "create_tracker",
    "read_results",
    "run",
]

_MODULES = ("errors", "tracker.base", "tracker.api", "io.results", "jobs.driver")


def __getattr__(name: str) -> object:
    """Import on first use, lightest module first, so that `trackfleet --help` pays for none of them."""
    if name in __all__:
        for module in _MODULES:
            if found := getattr(pkgutil.resolve_name(f"trackfleet.{module}"), name, None):
                return found
    raise AttributeError(f"module 'trackfleet' has no attribute {name!r}")
