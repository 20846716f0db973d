"""Which of a store's faults pass, which cost one file, and which stop the job."""

import errno
import math
import random
import time
from collections.abc import Callable
from typing import TypeVar

from trackfleet.errors import JobStoppedError, TrackfleetError

T = TypeVar("T")

_BAD_CREDENTIALS = {
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
}
_PASSING_CODES = {"RequestTimeout", "SlowDown", "Throttling"}
_LONGEST_RETRY_SECONDS = 90.0
_last_passing_fault = -math.inf


def with_retries(url: str, request: Callable[[], T], patience: float) -> T:
    """Repeats a request, with back-off, for up to `patience` seconds."""
    global _last_passing_fault
    deadline, pause = time.monotonic() + patience, 0.25
    while True:
        try:
            return request()
        except Exception as error:
            cause = error.__cause__ or error
            if _refuses_credentials(cause):
                raise JobStoppedError(f"the credentials for {url} were refused: {cause}") from None
            if not _may_pass(cause):
                if isinstance(error, OSError | TrackfleetError):
                    raise
                raise OSError(errno.EINVAL, " ".join(str(error).split())[:200], url) from error
            if time.monotonic() + pause > deadline:
                raise JobStoppedError(f"{url} was out of reach for {patience:.0f} s: {cause}") from None
        _last_passing_fault = time.monotonic()
        time.sleep(pause * random.uniform(0.5, 1))
        pause = min(pause * 2, 8)


def is_waiting_for_store() -> bool:
    """Whether this process has lately had to repeat a request, and may still be at it."""
    return time.monotonic() - _last_passing_fault < _LONGEST_RETRY_SECONDS


def _reply(error: BaseException) -> tuple[str, int]:
    """The store's error code and HTTP status, where the error carries them."""
    response = getattr(error, "response", None)
    if not isinstance(response, dict):
        return "", getattr(error, "status", 0)
    return response.get("Error", {}).get("Code", ""), response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _refuses_credentials(error: BaseException) -> bool:
    from botocore import exceptions as boto

    missing = (
        boto.NoCredentialsError,
        boto.PartialCredentialsError,
        boto.ProfileNotFound,
        boto.CredentialRetrievalError,
        boto.SSOError,
        boto.TokenRetrievalError,
    )
    return isinstance(error, missing) or _reply(error)[0] in _BAD_CREDENTIALS


def _may_pass(error: BaseException) -> bool:
    import aiohttp
    from botocore import exceptions as boto

    code, status = _reply(error)
    if status:
        return code in _PASSING_CODES or status == 429 or status in (500, 502, 503, 504)
    network = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, aiohttp.ClientError)
    return isinstance(error, (*network, ConnectionError, TimeoutError))
