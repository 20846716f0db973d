"""Finds other people's trackers, and carries their source to workers that do not have it."""

import ast
import atexit
import hashlib
import importlib
import importlib.util
import pkgutil
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from trackfleet.errors import UsageError, describe
from trackfleet.tracker.adapter import adapt
from trackfleet.tracker.base import Follower

ENTRY_POINT_GROUP = "trackfleet.trackers"
LARGEST_SOURCE_BYTES = 20 << 20


class Module(NamedTuple):
    name: str
    path: Path
    content: bytes


_imported: dict[str, bytes] = {}
"""The source that this process last imported under each name."""


@dataclass(frozen=True)
class Plugin:
    target: str
    """`package.module:Class`."""
    digest: str
    roots: tuple[Path, ...] = ()
    modules: tuple[Module, ...] = ()
    """Its module and all that this imports, except what is installed, as found in `roots` on the driver."""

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
        root = _root_of(module)
    target = f"{module}:{attribute}"
    if _is_installed(root):
        top = root / module.partition(".")[0]
        paths = sorted(top.rglob("*.py")) if top.is_dir() else root.glob(f"{top.name}.*")
        return Plugin(target, _digest(path.read_bytes() for path in paths))
    _gather(target, [root]).follower_type()  # Importing it may add folders to sys.path, which hold more of it.
    return _gather(target, [root, *(path for entry in sys.path if not _is_installed(path := Path(entry).resolve()))])


def check_apart(plugins: Iterable[Plugin]) -> None:
    """Trackers share a process, in which a module's name can mean only one thing."""
    seen: dict[str, Module] = {}
    for module in (module for plugin in plugins for module in plugin.modules):
        if (other := seen.setdefault(module.name, module)).content != module.content:
            raise UsageError(
                f"{other.path} and {module.path} are both imported as {module.name}:"
                " run these trackers one after the other, into the same output"
            )


def _root_of(module: str) -> Path:
    """The folder that a module is imported from: the working directory, or else an entry of sys.path."""
    if _file_of(module, Path.cwd()):
        return Path.cwd()
    package = module.partition(".")[0]
    spec = importlib.util.find_spec(package) if package.isidentifier() and package != "__main__" else None
    location = spec and next(iter(spec.submodule_search_locations or [spec.origin or ""]), None)
    if not location:
        raise UsageError(f"there is no module {module!r} in the working directory or among the installed packages")
    return Path(location).parent


def _is_installed(folder: Path) -> bool:
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    return folder.is_relative_to(standard) or not {"site-packages", "dist-packages"}.isdisjoint(folder.parts)


def _file_of(module: str, root: Path) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((path for path in (stem / "__init__.py", Path(f"{stem}.py")) if path.is_file()), None)


def _gather(target: str, roots: Sequence[Path]) -> Plugin:
    """Follows import statements wherever they stand, so that one inside a method counts too."""
    modules: dict[str, Module] = {}
    used, size, waiting = {roots[0]}, 0, [target.partition(":")[0]]
    while waiting:
        name = waiting.pop()
        if not name or name in modules or name.partition(".")[0] == "trackfleet":
            continue
        waiting.append(name.rpartition(".")[0])
        for root in roots:
            if path := _file_of(name, root):
                modules[name] = module = Module(name, path, path.read_bytes())
                used.add(root)
                waiting += _imports(module)
                size += len(module.content)
                break
        if size > LARGEST_SOURCE_BYTES:
            raise UsageError(f"the source of {target} is over {LARGEST_SOURCE_BYTES >> 20} MiB: install it instead")
    found = tuple(modules[name] for name in sorted(modules))
    ordered_roots = tuple(dict.fromkeys(root for root in roots if root in used))
    return Plugin(target, _digest(module.content for module in found), ordered_roots, found)


def _imports(module: Module) -> Iterator[str]:
    package = module.name if module.path.name == "__init__.py" else module.name.rpartition(".")[0]
    with suppress(SyntaxError):  # Importing the module says so, if it is ever imported.
        for node in ast.walk(ast.parse(module.content)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in node.names)


def _digest(contents: Iterable[bytes]) -> str:
    return hashlib.blake2b(b"\0".join(contents), digest_size=16).hexdigest()


@cache
def _load(plugin: Plugin) -> type[Follower]:
    _make_importable(plugin)
    try:
        tracker_class = pkgutil.resolve_name(plugin.target)
    except Exception as error:
        raise UsageError(f"cannot load the tracker {plugin.target}: {describe(error)}") from None
    return adapt(tracker_class, plugin.target)


def _make_importable(plugin: Plugin) -> None:
    """Use the original files where this machine has them, since the tracker may keep data beside its code."""
    roots = list(plugin.roots)
    if not all(path.is_file() and path.read_bytes() == content for _, path, content in plugin.modules):
        copy = Path(tempfile.mkdtemp(prefix="trackfleet-plugin-"))
        atexit.register(shutil.rmtree, copy, ignore_errors=True)
        roots = [copy.joinpath(*root.parts[1:]) for root in roots]
        for _, original, content in plugin.modules:
            path = copy.joinpath(*original.parts[1:])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    if any(_imported.get(name, content) != content for name, _, content in plugin.modules):
        for name, *_ in plugin.modules:
            sys.modules.pop(name, None)
    _imported.update((name, content) for name, _, content in plugin.modules)
    sys.path[:] = dict.fromkeys([*map(str, roots), *sys.path])
    importlib.invalidate_caches()
