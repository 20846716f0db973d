"""The errors that users are meant to read. Each is shown as one message, with no traceback."""

import os
import traceback


class TrackfleetError(Exception):
    """A problem whose message names its cause."""


class UsageError(TrackfleetError, ValueError):
    """Nothing could start: wrong usage, an unreadable manifest, an unknown tracker."""


class InputError(TrackfleetError, ValueError):
    """A bad row, box or file. It costs only its clip, and trying again would not help."""


class JobStoppedError(TrackfleetError):
    """A fault of the whole system, such as a full disk or expired credentials. The same command resumes the job."""


class NoWorkerError(JobStoppedError):
    """The cluster has no node of a kind that the job needs."""


def describe(error: BaseException) -> str:
    """One line for the user. An error that was not meant for them says where it was raised."""
    if isinstance(error, TrackfleetError):
        return str(error)
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    places = traceback.extract_tb(error.__traceback__)
    where = f" ({os.path.basename(places[-1].filename)}, line {places[-1].lineno})" if places else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:1000]}".removesuffix(": ") + where


def cannot_read(url: str, error: OSError) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return f"{url} does not exist"
    return f"cannot read {url}: {error.strerror or error}"
