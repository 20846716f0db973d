"""Finds, fetches and checks a backbone's weights. No code in a checkpoint is ever run."""

import functools
import hashlib
import os
import re
import shutil
import urllib.request
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import urlsplit

import safetensors.torch
import torch
from filelock import FileLock

from trackfleet.errors import UsageError
from trackfleet.redaction import redact
from trackfleet.tracker.deep.layouts import LAYOUTS

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_CHECKPOINT_SUFFIXES = {".safetensors", ".pth", ".pt", ".bin"}
_SILENCE_SECONDS = 60
_ADVICE = (
    "Set weights= to a checkpoint file that every node can read, a URL, or a Hugging Face name, "
    "as in -t ccft:backbone=vgg16,weights=timm/vgg16.tv_in1k."
)


class Weights(NamedTuple):
    tensors: dict[str, torch.Tensor]
    digest: str
    """Of the convolutions' values, so it is the same wherever they came from."""


def load_weights(backbone: str, source: str | None) -> Weights:
    """The convolutions from a path, a URL, a Hugging Face name or, given None, the official file; or UsageError."""
    source = source or LAYOUTS[backbone].official_url
    try:
        path = _local_copy(backbone, source)
        facts = path.stat()
        return _load(backbone, path, (facts.st_size, facts.st_mtime_ns))
    except Exception as error:  # Every client and file format has errors of its own.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        message = f"ccft cannot get its {backbone} weights from {source} ({cause}). {_ADVICE}"
        raise UsageError(redact(message)) from error


def _local_copy(backbone: str, source: str) -> Path:
    if "://" in source:
        return _from_url(backbone, source)
    path = Path(source).expanduser()
    if _HUB_NAME.fullmatch(source) and path.suffix.lower() not in _CHECKPOINT_SUFFIXES and not path.exists():
        return _from_hub(source)
    return path


@functools.cache
def _from_hub(name: str) -> Path:
    """The Hub's client keeps its own cache, under its own lock."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, "model.safetensors")
    return Path(cached if isinstance(cached, str) else hf_hub_download(name, "model.safetensors"))


def _from_url(backbone: str, url: str) -> Path:
    """One process per machine downloads. Only the convolutions are kept, and only once they have been checked."""
    folder = _cache_folder()
    kept = folder / f"{backbone}-{hashlib.sha256(url.encode()).hexdigest()[:16]}.safetensors"
    if kept.exists():
        return kept
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(kept.with_suffix(".lock")).acquire()
    except OSError as error:
        raise OSError(f"the cache folder cannot be written, so set TRACKFLEET_CACHE to another ({error})") from error
    with lock:
        if not kept.exists():
            name = PurePosixPath(urlsplit(url).path)
            download, partial = kept.with_suffix(f".download{name.suffix}"), kept.with_suffix(".partial")
            try:
                _download(url, download)
                _check_official_hash(download, name.name)
                safetensors.torch.save_file(_read(backbone, download), partial)
                partial.replace(kept)
            finally:
                download.unlink(missing_ok=True)
                partial.unlink(missing_ok=True)
    return kept


def _cache_folder() -> Path:
    if chosen := os.environ.get("TRACKFLEET_CACHE"):
        return Path(chosen) / "weights"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trackfleet" / "weights"


def _download(url: str, path: Path) -> None:
    if urlsplit(url).scheme in ("http", "https"):
        opened = urllib.request.urlopen(url, timeout=_SILENCE_SECONDS)
    else:
        import fsspec

        opened = fsspec.open(url, expand=False)
    with opened as remote, path.open("wb") as local:
        shutil.copyfileobj(remote, local)


def _check_official_hash(path: Path, name: str) -> None:
    """A file with an official name, from a mirror too, must be the official file."""
    if any(layout.official_url.endswith(f"/{name}") for layout in LAYOUTS.values()):
        expected = Path(name).stem.rpartition("-")[2]
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()[: len(expected)]
        if found != expected:
            raise ValueError(f"the download is damaged: its SHA-256 starts with {found}, not {expected}")


@functools.lru_cache(maxsize=2)
def _load(backbone: str, path: Path, version: tuple[int, int]) -> Weights:
    tensors = _read(backbone, path)
    digest = hashlib.sha256()
    for tensor in tensors.values():
        digest.update(tensor.numpy().data)
    return Weights(tensors, digest.hexdigest())


def _read(backbone: str, path: Path) -> dict[str, torch.Tensor]:
    try:
        if path.suffix.lower() == ".safetensors":
            checkpoint = safetensors.torch.load_file(path)
        else:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        features = {name: tensor for name, tensor in checkpoint.items() if name.startswith("features.")}
        shapes = {name: tuple(tensor.shape) for name, tensor in features.items()}
    except OSError:
        raise
    except Exception as error:  # torch's own message would advise loading the file unsafely.
        raise ValueError("it is not a whole safetensors file or a PyTorch state dict of plain tensors") from error
    wanted = LAYOUTS[backbone].shapes()
    if shapes != wanted:
        for other, layout in LAYOUTS.items():
            if shapes == layout.shapes():
                raise ValueError(f"these are {other} weights, so set backbone={other}")
        raise ValueError(f"its features.N tensors are not those of {backbone} without batch normalisation")
    tensors = {name: features[name].detach().to(torch.float32, copy=True).contiguous() for name in wanted}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("some of its values are not finite")
    return tensors
