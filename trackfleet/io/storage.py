"""Files on disk or in an object store, behind one small interface that outlasts passing faults."""

import errno
import io
import math
import os
import posixpath
import random
import stat
import time
import uuid
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import fsspec

from trackfleet.errors import JobStoppedError, TrackfleetError, UsageError
from trackfleet.io.remote_file import RemoteFile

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


class Entry(NamedTuple):
    """A file or folder. `version` changes whenever a file's content does."""

    name: str
    is_folder: bool
    size: int
    version: str


def is_local(url: str) -> bool:
    return "://" not in url


def absolute(location: str | os.PathLike[str]) -> str:
    """The form that every other function here expects: an absolute path or a URL, with no trailing slash."""
    url = os.fspath(location).removeprefix("file://")
    return os.path.abspath(os.path.expanduser(url)) if is_local(url) else url.rstrip("/")


def is_waiting_for_store() -> bool:
    """Whether this process has lately had to repeat a request, and may still be at it."""
    return time.monotonic() - _last_passing_fault < _LONGEST_RETRY_SECONDS


def stem_and_suffix(url: str) -> tuple[str, str]:
    """Of a file's name. The query of a signed URL is no part of it."""
    path = urlsplit(url).path if url.startswith(("http://", "https://")) else url
    return posixpath.splitext(posixpath.basename(path))


def join(folder: str, *names: str) -> str:
    return "/".join((folder.rstrip("/"), *names))


@dataclass(frozen=True)
class Storage:
    """How to reach one store. It holds no secret: each process finds the profile's credentials for itself.

    A fault of one file is an OSError. Refused credentials, a failed write, and a store that stays out of reach for
    `patience` seconds are a JobStoppedError.
    """

    profile: str | None = None
    endpoint: str | None = None
    patience: float = 120.0

    def with_patience(self, seconds: float) -> "Storage":
        return Storage(self.profile, self.endpoint, seconds)

    def read(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        """A whole file or a range of its bytes, in one request. Threads may call this at the same time."""
        if is_local(url):
            with open(url, "rb") as file:
                file.seek(start or 0)
                return file.read(-1 if end is None else end - (start or 0))
        # With any other concurrency, s3fs first asks for the size.
        options = {"max_concurrency": 1} if url.startswith("s3://") else {}
        return self._retry(url, lambda fs: fs.cat_file(url, start=start, end=end, **options))

    def read_ahead(self, folder: str, files: Sequence[Entry]) -> Generator[bytes]:
        """Each of a folder's files in turn. From a store, a bounded number of the next ones is fetched meanwhile."""
        urls = (join(folder, file.name) for file in files)
        if is_local(folder) or not self._filesystem(folder).async_impl:
            yield from map(self.read, urls)
            return
        from trackfleet.io.bulk import fetch_ahead

        with closing(
            fetch_ahead(self._filesystem(folder), zip(urls, (file.size for file in files), strict=True))
        ) as ahead:
            for file, data in zip(files, ahead, strict=True):
                yield self.read(join(folder, file.name)) if data is None else data

    def open(self, url: str, size: int | None = None) -> IO[bytes]:
        """A seekable file that fetches only the blocks that are read. A known `size` saves a request."""
        if is_local(url):
            return open(url, "rb")
        size = self.info(url).size if size is None else size
        return io.BufferedReader(RemoteFile(size, partial(self.read, url), partial(self._start_reading, url)))

    def info(self, url: str) -> Entry:
        if is_local(url):
            return _local_entry(os.path.basename(url), os.stat(url))
        try:
            return _remote_entry(self._retry(url, lambda fs: fs.info(url)))
        except FileNotFoundError:
            raise
        except OSError:
            self.read(url, 0, 1)  # Only the reply to a GET says whether it was the credentials that were refused.
            raise

    def exists(self, url: str) -> bool:
        try:
            self.info(url)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def list(self, url: str) -> list[Entry]:
        """What a folder directly holds, in no particular order."""
        if is_local(url):
            entries = []
            with os.scandir(url) as found:
                for item in found:
                    with suppress(FileNotFoundError):  # Removed since the listing, or a dangling link.
                        entries.append(_local_entry(item.name, item.stat()))
            return entries
        from trackfleet.io.bulk import list_s3

        listing = self._retry(url, lambda fs: (url.startswith("s3://") and list_s3(fs, url)) or fs.ls(url, detail=True))
        own = self._filesystem(url)._strip_protocol(url).rstrip("/")
        return [_remote_entry(item) for item in listing if item["name"].rstrip("/") != own]

    def write(self, url: str, data: bytes) -> None:
        """Replace a file in one step: a reader sees all of the old content or all of the new."""
        try:
            if is_local(url):
                _write_local(url, data, os.replace)
            else:
                self._retry(url, lambda fs: fs.pipe_file(url, data))
        except OSError as error:
            raise _unwritable(url, error) from error

    def create(self, url: str, data: bytes) -> bool:
        """Write a file unless it exists, and say whether it now holds `data`."""
        try:
            if is_local(url):
                _write_local(url, data, _link_new)
            else:
                self._retry(url, lambda fs: fs.pipe_file(url, data, mode="create"))
        except OSError as error:
            if not self.exists(url):
                raise _unwritable(url, error) from error
            return self.read(url) == data  # A request that was sent again collides with its own first attempt.
        return True

    def delete(self, url: str) -> None:
        try:
            if is_local(url):
                os.remove(url)
            else:
                self._retry(url, lambda fs: fs.rm_file(url))
        except FileNotFoundError:
            pass
        except OSError as error:
            raise _unwritable(url, error) from error

    def _start_reading(self, url: str, start: int, end: int) -> Future[bytes | None] | None:
        from trackfleet.io.bulk import fetch_range

        filesystem = self._filesystem(url)
        return fetch_range(filesystem, url, start, end) if filesystem.async_impl else None

    def _filesystem(self, url: str) -> Any:
        return _filesystem(url.partition("://")[0], self.profile, self.endpoint)

    def _retry(self, url: str, request: Callable[[Any], T]) -> T:
        global _last_passing_fault
        deadline, pause = time.monotonic() + self.patience, 0.25
        while True:
            try:
                return request(self._filesystem(url))
            except Exception as error:
                cause = error.__cause__ or error
                if _refuses_credentials(cause):
                    raise JobStoppedError(f"the credentials for {url} were refused: {cause}") from None
                if not _may_pass(cause):
                    if isinstance(error, OSError | TrackfleetError):
                        raise
                    raise OSError(errno.EINVAL, " ".join(str(error).split())[:200], url) from error
                if time.monotonic() + pause > deadline:
                    raise JobStoppedError(f"{url} was out of reach for {self.patience:.0f} s: {cause}") from None
            _last_passing_fault = time.monotonic()
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 8)


@lru_cache
def _filesystem(protocol: str, profile: str | None, endpoint: str | None) -> Any:
    if protocol != "s3":
        try:
            return fsspec.filesystem(protocol, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise UsageError(f"{protocol}:// cannot be used: {error}") from None
    config = {"max_pool_connections": 64, "retries": {"max_attempts": 1}}
    return fsspec.filesystem(
        "s3", profile=profile, endpoint_url=endpoint, use_listings_cache=False, config_kwargs=config
    )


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


def _unwritable(url: str, error: OSError) -> JobStoppedError:
    return JobStoppedError(f"cannot write {url}: {error.strerror or error}")


def _local_entry(name: str, status: os.stat_result) -> Entry:
    return Entry(name, stat.S_ISDIR(status.st_mode), status.st_size, f"{status.st_size}-{status.st_mtime_ns}")


def _remote_entry(info: dict[str, Any]) -> Entry:
    stamp = info.get("ETag") or info.get("etag") or info.get("mtime") or info.get("created")
    size = info.get("size") or 0
    return Entry(posixpath.basename(info["name"].rstrip("/")), info["type"] == "directory", size, f"{size}-{stamp}")


def _write_local(path: str, data: bytes, publish: Callable[[Path, Path], None]) -> None:
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".trackfleet-{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        publish(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _link_new(temporary: Path, target: Path) -> None:
    try:
        os.link(temporary, target)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        target.touch(exist_ok=False)  # This file system has no hard links.
        os.replace(temporary, target)
