"""Random ferns on pixel comparisons (Kalal, Mikolajczyk and Matas, "Tracking-Learning-Detection").

The ferns read gray images that were resampled to make the target SIDE x SIDE pixels. A window then starts at every
pixel, and one comparison is made for a whole row of windows with vector instructions.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from trackfleet.compiled import kernel

SIDE = 15
FERNS = 10
COMPARISONS = 10
_RADIUS = 5.5
_CERTAIN = 255  # A leaf's posterior is stored in one byte, so that all leaves stay in the processor's cache.


class Ferns:
    """Scores a window by the mean over the ferns of the share of positives in the leaf that it falls in."""

    def __init__(self, random: np.random.Generator) -> None:
        self._pairs = random.choice(_inner_pairs(), (FERNS, COMPARISONS))
        self._counts = np.zeros((FERNS, 2**COMPARISONS, 2), np.float32)
        self._posteriors = np.zeros((FERNS, 2**COMPARISONS), np.uint8)

    def scan(self, image: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The score, from 0 to 1, of the window whose top left corner is at each pixel."""
        return _scan(image, self._pairs, self._posteriors)

    def learn(self, patches: NDArray[np.uint8], positive: NDArray[np.bool_]) -> None:
        """Count each patch in turn, if the ferns misjudge it or only just judge it rightly."""
        _learn(patches, positive, self._pairs, self._counts, self._posteriors)


@functools.cache
def _inner_pairs() -> NDArray[np.int64]:
    """Row, column, row, column of two pixels that share a line. A box's rim and corners are mostly background."""
    pixels = np.argwhere(np.hypot(*(np.indices((SIDE, SIDE)) - SIDE // 2)) <= _RADIUS)
    gaps = abs(pixels[:, None] - pixels[None])
    first, second = np.nonzero((gaps.min(axis=2) == 0) & (gaps.max(axis=2) >= 2))
    return np.hstack([pixels[first], pixels[second]])


@kernel
def _scan(image: NDArray[np.uint8], pairs: NDArray[np.int64], posteriors: NDArray[np.uint8]) -> NDArray[np.float32]:
    rows, columns = image.shape[0] - SIDE + 1, image.shape[1] - SIDE + 1
    scores = np.empty((rows, columns), np.float32)
    leaves = np.empty(columns, np.uint16)
    total = np.empty(columns, np.uint16)
    for row in range(rows):
        total[:] = 0
        for fern in range(FERNS):
            leaves[:] = 0
            for pair in pairs[fern]:
                first, second = image[row + pair[0], pair[1] :], image[row + pair[2], pair[3] :]
                for column in range(columns):
                    leaves[column] = 2 * leaves[column] + (first[column] > second[column])
            for column in range(columns):
                total[column] += posteriors[fern, leaves[column]]
        for column in range(columns):
            scores[row, column] = total[column] * np.float32(1 / (FERNS * _CERTAIN))
    return scores


@kernel
def _learn(
    patches: NDArray[np.uint8],
    positive: NDArray[np.bool_],
    pairs: NDArray[np.int64],
    counts: NDArray[np.float32],
    posteriors: NDArray[np.uint8],
) -> None:
    leaves = np.empty(FERNS, np.int64)
    for index in range(len(patches)):
        patch, score = patches[index], 0.0
        for fern in range(FERNS):
            leaf = 0
            for pair in pairs[fern]:
                leaf = 2 * leaf + (patch[pair[0], pair[1]] > patch[pair[2], pair[3]])
            leaves[fern] = leaf
            score += posteriors[fern, leaf] / (FERNS * _CERTAIN)
        if (score < 0.9) if positive[index] else (score > 0.3):
            for fern in range(FERNS):
                count = counts[fern, leaves[fern]]
                count[int(positive[index])] += 1
                posteriors[fern, leaves[fern]] = round(_CERTAIN * count[1] / (count[0] + count[1]))
