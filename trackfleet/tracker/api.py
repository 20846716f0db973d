"""One tracker on one target, for programs that bring their own frames."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

from trackfleet.errors import InputError, UsageError
from trackfleet.tracker.base import Estimate, Follower, Start, checked_box
from trackfleet.tracker.registry import DEFAULT_TRACKER
from trackfleet.tracker.spec import TrackerSpec, make_spec


class Tracker:
    """Frames are uint8 arrays, RGB or gray, all of one size. A box is x, y, w, h."""

    def __init__(self, spec: TrackerSpec, device: str, seed: int) -> None:
        self._follower_type, self.settings = spec.load()
        self._follower_type.prepare(self.settings)
        self._device, self._seed = device, seed
        # The products are too small to gain from threads, and on a busy machine they wait for them many times over.
        self._blas = _thread_pools().select(user_api="blas")
        self._follower: Follower | None = None
        self._shape: tuple[int, ...] = ()

    def init(self, frame: ArrayLike, box: Iterable[float]) -> None:
        """Start on a target, forgetting any earlier one."""
        pixels = _as_rgb(frame)
        first = checked_box(box, pixels.shape[1], pixels.shape[0])
        with self._blas.limit(limits=1):
            self._follower = self._follower_type(self.settings, Start(pixels, first, self._seed, self._device))
        self._shape = pixels.shape

    def update(self, frame: ArrayLike) -> Estimate:
        """Find the target in the next frame."""
        if self._follower is None:
            raise UsageError("call init before update")
        pixels = _as_rgb(frame)
        if pixels.shape != self._shape:
            sizes = (f"{shape[1]} x {shape[0]}" for shape in (self._shape, pixels.shape))
            raise InputError("the frame size changed from {} to {}".format(*sizes))
        with self._blas.limit(limits=1):
            return self._follower.update(pixels)


def create_tracker(name: str = DEFAULT_TRACKER, /, *, device: str = "cpu", seed: int = 0, **settings: Any) -> Tracker:
    """A tracker by name, with its settings as keywords. `device` matters only to trackers that can use a GPU."""
    return Tracker(make_spec(name, settings), device, seed)


@cache
def _thread_pools() -> ThreadpoolController:
    import_module("scipy.linalg.cython_blas")  # Kernels load this BLAS late, and only loaded ones are found.
    return ThreadpoolController()


def _as_rgb(frame: ArrayLike) -> NDArray[np.uint8]:
    pixels = np.asarray(frame)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)) or not pixels.size:
        raise InputError(
            f"a frame must be uint8, height x width or height x width x 3, not {pixels.dtype} {pixels.shape}"
        )
    if pixels.shape[2:] != (3,):
        import cv2

        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    pixels = pixels.view()
    pixels.flags.writeable = False
    return pixels
