"""The files under a folder or inside a zip, by relative path."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator

from trackfleet.errors import InputError, UsageError, cannot_read
from trackfleet.io.cells import read_file
from trackfleet.io.storage import Storage, join

MAX_DEPTH = 5
MAX_FILE_BYTES = 256 << 20
MAX_ZIP_BYTES = 2 << 30


class Tree:
    """A single file that is no zip is a tree of one. Threads may read at the same time."""

    def __init__(self, url: str, storage: Storage) -> None:
        self.url, self._storage = url, storage
        self._zip: zipfile.ZipFile | None = None
        try:
            if storage.info(url).is_folder:
                paths = list(self._walk("", MAX_DEPTH))
            elif url.lower().endswith(".zip"):
                self._zip = zipfile.ZipFile(io.BytesIO(read_file(url, storage, MAX_ZIP_BYTES)))
                paths = [member.filename for member in self._zip.infolist() if not member.is_dir()]
            else:
                self.url, paths = posixpath.dirname(url), [posixpath.basename(url)]
        except OSError as error:
            raise UsageError(cannot_read(url, error)) from None
        except zipfile.BadZipFile:
            raise UsageError(f"{url} is not a complete zip file") from None
        except InputError as error:
            raise UsageError(str(error)) from None
        self.paths = sorted(path for path in paths if not posixpath.basename(path).startswith("."))

    def locate(self, path: str) -> str:
        return join(self.url, path)

    def read(self, path: str) -> bytes:
        if self._zip is None:
            return read_file(self.locate(path), self._storage, MAX_FILE_BYTES)
        if self._zip.getinfo(path).file_size > MAX_FILE_BYTES:
            raise InputError(f"{self.locate(path)} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        try:
            return self._zip.read(path)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
            raise InputError(f"cannot unpack {self.locate(path)}: {error}") from None

    def _walk(self, prefix: str, depth: int) -> Iterator[str]:
        for entry in self._storage.list(join(self.url, prefix)):
            if not entry.is_folder:
                yield prefix + entry.name
            elif depth and not entry.name.startswith("."):
                yield from self._walk(f"{prefix}{entry.name}/", depth - 1)
