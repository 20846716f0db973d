"""The errors that users are meant to read. Each is shown as one message, with no traceback."""


class TrackfleetError(Exception):
    """A problem whose message names its cause."""


class UsageError(TrackfleetError, ValueError):
    """Nothing could start: wrong usage, an unreadable manifest, an unknown tracker."""


class InputError(TrackfleetError, ValueError):
    """A bad row, box or file. It costs only its clip, and trying again would not help."""


class JobStoppedError(TrackfleetError):
    """A fault of the whole system, such as a full disk or expired credentials. The same command resumes the job."""
