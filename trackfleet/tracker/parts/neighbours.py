"""The vote of the k nearest stored patches, all of which must show the target."""

import functools

import numpy as np
from numpy.typing import NDArray

from trackfleet.tracker.parts.fourier import hann

CAPACITY = 500


@functools.cache
def _weights(rows: int, columns: int) -> NDArray[np.float32]:
    """The middle of a patch counts most, since a target that returns has another background."""
    window = np.sqrt(hann(rows, columns, inner=True)).ravel()
    return window / window.sum()


def describe(patches: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Each patch as a vector of zero mean and unit length, so that the nearest has the largest dot product."""
    weights = _weights(*patches.shape[1:])
    vectors = patches.reshape(-1, weights.size).astype(np.float32)
    vectors -= (vectors @ weights)[:, None]
    vectors *= np.sqrt(weights)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + np.float32(1e-6)
    return vectors


class _Store:
    """Up to CAPACITY vectors. The first ones stay for ever; of the later ones, the oldest makes way."""

    def __init__(self, first: NDArray[np.float32]) -> None:
        self._vectors = np.empty((CAPACITY, first.shape[1]), np.float32)
        self._vectors[: len(first)] = first
        self._kept = len(first)
        self._added = 0

    def add(self, vectors: NDArray[np.float32]) -> None:
        for vector in vectors:
            self._vectors[self._kept + self._added % (CAPACITY - self._kept)] = vector
            self._added += 1

    def similarities(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        return vectors @ self._vectors[: self._kept + self._added].T


class Neighbours:
    """Stores described patches of the target and of its background. There must be `k` positives from the start."""

    def __init__(self, positives: NDArray[np.float32], k: int) -> None:
        self.positives = _Store(positives)
        self.negatives = _Store(positives[:0])
        self._k = k

    def margins(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        """By how much the k-th nearest positive beats the nearest negative. Above 0, all k neighbours are positive."""
        kth_positive = np.partition(self.positives.similarities(vectors), -self._k, axis=1)[:, -self._k]
        return kth_positive - self.negatives.similarities(vectors).max(axis=1, initial=0)
