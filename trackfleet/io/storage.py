"""Files on disk or in an object store, behind one small interface that outlasts passing faults."""

import errno
import io
import os
import posixpath
import stat
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import fsspec

from trackfleet.errors import JobStoppedError, UsageError
from trackfleet.io.remote_file import RemoteFile
from trackfleet.io.retries import with_retries

T = TypeVar("T")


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
        return with_retries(url, lambda: request(self._filesystem(url)), self.patience)


@contextmanager
def writing_once(url: str) -> Iterator[None]:
    """Outside a job, a place that cannot be written is wrong usage: there is nothing to resume."""
    try:
        yield
    except OSError as error:
        raise UsageError(str(_unwritable(url, error))) from None
    except JobStoppedError as error:
        if isinstance(error.__cause__, OSError):
            raise UsageError(str(error)) from None
        raise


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
