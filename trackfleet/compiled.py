"""How every Numba kernel is compiled."""

import os
import tempfile
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fastmath except the promise that no value is NaN or infinite.
_FASTMATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk."""
    compiler = numba.njit(cache=True, nogil=True, fastmath=_FASTMATH, error_model="numpy")
    try:
        return cast(Function, compiler(function))
    except RuntimeError:  # Neither the installation nor the home folder can be written.
        numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="trackfleet-kernels-")  # type: ignore[attr-defined]
        return cast(Function, compiler(function))


_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


def clock() -> float:
    """Seconds on a clock that stands still while kernels are compiled or loaded."""
    return time.perf_counter() - (_compiling.duration if _compiling.done else 0.0)


def is_compiling() -> bool:
    return bool(_compiling._depth)
