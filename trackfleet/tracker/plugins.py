"""Finds other people's trackers, and carries their source to workers that do not have it."""

import atexit
import hashlib
import importlib
import importlib.util
import os
import pkgutil
import shutil
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from modulefinder import ModuleFinder
from pathlib import Path

from trackfleet.errors import UsageError
from trackfleet.tracker.adapter import adapt
from trackfleet.tracker.base import Follower

ENTRY_POINT_GROUP = "trackfleet.trackers"
LARGEST_SOURCE_BYTES = 20 << 20
_imported_digests: dict[str, str] = {}


@dataclass(frozen=True)
class Plugin:
    target: str
    """`package.module:Class`."""
    digest: str
    root: str = ""
    """The folder that the driver imported it from, unless it is an installed package."""
    files: tuple[tuple[str, bytes], ...] = ()
    """The module and the modules under `root` that it imports."""

    def follower_type(self) -> type[Follower]:
        return _load(self)


def plugin_entry_points() -> dict[str, str]:
    return {entry.name: entry.value for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)}


def find_plugin(name: str) -> Plugin | None:
    """The tracker that an entry point, `package.module:Class` or `path/file.py:Class` names."""
    module, colon, attribute = plugin_entry_points().get(name, name).rpartition(":")
    if not colon:
        return None
    if module.endswith(".py"):
        root, module = Path(module).resolve().parent, Path(module).stem
    else:
        root = _root_of(module.partition(".")[0])
    target = f"{module}:{attribute}"
    if root.name in ("site-packages", "dist-packages"):
        top = root / module.partition(".")[0]
        paths = sorted(top.rglob("*.py")) if top.is_dir() else list(root.glob(f"{top.name}.*"))
        return Plugin(target, _digest(path.read_bytes() for path in paths))
    finder = ModuleFinder([str(root)], excludes=["trackfleet"])
    try:
        finder.import_hook(module)
    except (ImportError, SyntaxError) as error:
        raise UsageError(f"cannot load the tracker {name}: {error}") from None
    paths = sorted(Path(found.__file__) for found in finder.modules.values() if found.__file__)  # type: ignore[attr-defined]
    if sum(path.stat().st_size for path in paths) > LARGEST_SOURCE_BYTES:
        raise UsageError(f"the source of {name} is over {LARGEST_SOURCE_BYTES >> 20} MiB: install it on the workers")
    files = tuple((str(path.relative_to(root)), path.read_bytes()) for path in paths)
    return Plugin(target, _digest(content for _, content in files), str(root), files)


def _root_of(package: str) -> Path:
    """The folder that holds a top-level module or package: the working directory, or else an entry of sys.path."""
    if Path(f"{package}.py").is_file() or Path(package, "__init__.py").is_file():
        return Path.cwd()
    spec = importlib.util.find_spec(package) if package.isidentifier() and package != "__main__" else None
    location = spec and next(iter(spec.submodule_search_locations or [spec.origin]), None)
    if not location:
        raise UsageError(f"there is no module {package!r} in the working directory or among the installed packages")
    return Path(location).parent


def _digest(contents: Iterable[bytes]) -> str:
    return hashlib.blake2b(b"\0".join(contents), digest_size=16).hexdigest()


@cache
def _load(plugin: Plugin) -> type[Follower]:
    if plugin.files:
        _make_importable(plugin)
    try:
        tracker_class = pkgutil.resolve_name(plugin.target)
    except Exception as error:
        raise UsageError(f"cannot load the tracker {plugin.target}: {type(error).__name__}: {error}") from None
    return adapt(tracker_class, plugin.target)


def _make_importable(plugin: Plugin) -> None:
    """Use the original folder where this machine has it, since the tracker may keep data beside its code."""
    root = Path(plugin.root)
    if not all((root / name).is_file() and (root / name).read_bytes() == content for name, content in plugin.files):
        root = Path(tempfile.mkdtemp(prefix="trackfleet-plugin-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
        for name, content in plugin.files:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
    if _imported_digests.get(plugin.target, plugin.digest) != plugin.digest:  # Edited since this process imported it.
        for name, _ in plugin.files:
            sys.modules.pop(os.path.splitext(name)[0].replace(os.sep, ".").removesuffix(".__init__"), None)
    _imported_digests[plugin.target] = plugin.digest
    sys.path.insert(0, str(root))
    importlib.invalidate_caches()
