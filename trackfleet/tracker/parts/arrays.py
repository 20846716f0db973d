"""The array types that parts exchange, and the running average that every model learns by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackfleet.compiled import kernel

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Spectra = NDArray[np.complex64]


@kernel
def _blend(old: Floats, new: Floats, rate: float) -> None:
    share = np.float32(rate)
    for index in range(old.size):
        old[index] += share * (new[index] - old[index])


def blend(old: NDArray[Any], new: NDArray[Any], rate: float) -> None:
    """Move the contiguous array `old` towards `new` in place. Both are float32, or both complex64."""
    _blend(old.ravel().view(np.float32), new.ravel().view(np.float32), rate)
