"""Loads each network once per process. Importing this module is what needs the `deep` extra."""

import functools
import threading
from typing import TYPE_CHECKING

import torch

from trackfleet.errors import UsageError
from trackfleet.tracker.deep.backbone import Backbone, fastest_dtype
from trackfleet.tracker.deep.layouts import LAYOUTS
from trackfleet.tracker.deep.lockstep import Lockstep
from trackfleet.tracker.deep.weights import load_weights

if TYPE_CHECKING:
    from trackfleet.tracker.ccft import CcftSettings

_loading = threading.Lock()


def has_cuda() -> bool:
    return torch.cuda.is_available()


def weights_digest(settings: "CcftSettings") -> str:
    return load_weights(settings.backbone, settings.weights).digest


def lockstep_for(settings: "CcftSettings", device: str) -> Lockstep:
    with _loading:
        return _lockstep(settings, device, weights_digest(settings))


@functools.lru_cache(maxsize=16)
def _lockstep(settings: "CcftSettings", device: str, digest: str) -> Lockstep:
    backbone = _backbone(settings.backbone, settings.weights, settings.precision, device, digest)
    return Lockstep(backbone, settings.input_size, settings.bandwidth, settings.regularization)


@functools.lru_cache(maxsize=2)
def _backbone(name: str, weights: str | None, precision: str, device_name: str, digest: str) -> Backbone:
    """`digest` is part of the key, so a checkpoint that was replaced is loaded afresh."""
    if device_name.partition(":")[0] not in ("cpu", "cuda"):
        raise UsageError(f"ccft runs on the device 'cpu' or 'cuda', not {device_name!r}")
    device = torch.device(device_name)
    if device.type == "cuda" and not has_cuda():
        raise UsageError("ccft was given the device 'cuda', but PyTorch finds no GPU; check that it is a CUDA build")
    torch.set_num_threads(1)
    dtype = fastest_dtype(device) if precision == "auto" else getattr(torch, precision)
    return Backbone(LAYOUTS[name], load_weights(name, weights).tensors, device, dtype)
