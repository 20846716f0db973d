"""The online structured SVM of "Struck: Structured Output Tracking with Kernels", on a budget of support vectors.

A pattern is one frame's boxes, of which box 0 is the true one. A support vector is one box of one pattern.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from trackfleet.compiled import kernel
from trackfleet.tracker.parts.arrays import Floats

_ROUNDS = 10
_STEPS = 10
_NOTHING = 1e-8
_FREE = -1


class SvmState(NamedTuple):
    """Support vectors live in slots. A free slot has the pattern -1 and a beta of 0."""

    slack_cost: float
    sharpness: float
    budget: int
    features: Floats
    """Patterns x boxes x features."""
    losses: NDArray[np.float64]
    counts: NDArray[np.int64]
    """How many boxes each pattern has."""
    patterns: NDArray[np.int64]
    boxes: NDArray[np.int64]
    vectors: Floats
    betas: NDArray[np.float64]
    gradients: NDArray[np.float64]
    kernels: NDArray[np.float64]


class StructuredSvm:
    """Scores boxes with the kernel exp(-sharpness * |u - v|²)."""

    def __init__(self, shape: tuple[int, int], slack_cost: float, sharpness: float, budget: int, seed: int) -> None:
        """`shape` is the most boxes in a pattern, and the features of each."""
        slots = budget + 2
        patterns = budget // 2 + 2  # A pattern with any support vector has at least two.
        self._random = np.random.default_rng(seed)
        self.state = SvmState(
            slack_cost,
            sharpness,
            budget,
            features=np.zeros((patterns, *shape), float32),
            losses=np.zeros((patterns, shape[0])),
            counts=np.zeros(patterns, np.int64),
            patterns=np.full(slots, _FREE),
            boxes=np.zeros(slots, np.int64),
            vectors=np.zeros((slots, shape[1]), float32),
            betas=np.zeros(slots),
            gradients=np.zeros(slots),
            kernels=np.zeros((slots, slots)),
        )

    def score(self, features: Floats) -> Floats:
        """One score for each column of features x boxes."""
        state = self.state
        used = state.patterns != _FREE
        vectors = state.vectors[used]
        exponents = (2 * state.sharpness * vectors) @ features
        exponents -= state.sharpness * np.einsum("ij,ij->i", vectors, vectors)[:, None]
        exponents -= state.sharpness * np.einsum("ij,ij->j", features, features)
        return state.betas[used].astype(float32) @ np.exp(exponents, out=exponents)

    def learn(self, features: Floats, losses: NDArray[np.float64]) -> None:
        """Add the pattern of boxes x features, with each box's loss, and optimise."""
        state = self.state
        pattern = min(set(range(len(state.counts))).difference(state.patterns.tolist()))
        count = state.counts[pattern] = len(features)
        state.features[pattern, :count], state.losses[pattern, :count] = features, losses
        _pair_step(state, _slot(state, pattern, 0), self._worst(pattern))
        _keep_budget(state)
        for draws in self._random.random((_ROUNDS, 1 + _STEPS)):
            if (rising := _steepest(state, draws[0])) == _FREE:
                return
            _pair_step(state, rising, self._worst(int(state.patterns[rising])))
            _optimize(state, draws[1:])
            _keep_budget(state)

    def _worst(self, pattern: int) -> int:
        """The slot of the pattern's box of least gradient, which is given one if it has none."""
        state, count = self.state, self.state.counts[pattern]
        box = (state.losses[pattern, :count] + self.score(state.features[pattern, :count].T)).argmax()
        return _slot(state, pattern, int(box))


@kernel
def _slot(state: SvmState, pattern: int, box: int) -> int:
    new = _FREE
    for slot in range(state.betas.size):
        if state.patterns[slot] == pattern and state.boxes[slot] == box:
            return slot
        if state.patterns[slot] == _FREE:
            new = slot
    state.patterns[new], state.boxes[new] = pattern, box
    vectors = state.vectors
    for feature in range(vectors.shape[1]):
        vectors[new, feature] = state.features[pattern, box, feature]
    gradient = -state.losses[pattern, box]
    for slot in range(state.betas.size):
        distance = float32(0)
        for feature in range(vectors.shape[1]):
            difference = vectors[slot, feature] - vectors[new, feature]
            distance += difference * difference
        state.kernels[slot, new] = state.kernels[new, slot] = math.exp(-state.sharpness * distance)
        gradient -= state.betas[slot] * state.kernels[new, slot]
    state.gradients[new] = gradient
    return new


@kernel
def _room(state: SvmState, slot: int) -> float:
    """How far a beta may still rise."""
    return (state.slack_cost if state.boxes[slot] == 0 else 0.0) - state.betas[slot]


@kernel
def _transfer(state: SvmState, rising: int, falling: int, amount: float) -> None:
    """Move weight between two vectors of a pattern, and free the slots that are left with none."""
    state.betas[rising] += amount
    state.betas[falling] -= amount
    for slot in range(state.betas.size):
        state.gradients[slot] -= amount * (state.kernels[rising, slot] - state.kernels[falling, slot])
    pattern, emptied = state.patterns[rising], False
    for slot in (rising, falling):
        if abs(state.betas[slot]) < _NOTHING:
            emptied |= state.boxes[slot] == 0
            state.patterns[slot], state.betas[slot] = _FREE, 0.0
    for slot in range(state.betas.size):
        if emptied and state.patterns[slot] == pattern:
            state.patterns[slot], state.betas[slot] = _FREE, 0.0


@kernel
def _pair_step(state: SvmState, rising: int, falling: int) -> None:
    gap = state.gradients[rising] - state.gradients[falling]
    curvature = max(2 - 2 * state.kernels[rising, falling], 1e-12)
    _transfer(state, rising, falling, min(gap / curvature, _room(state, rising)) if gap >= 1e-5 else 0.0)


@kernel
def _steepest(state: SvmState, draw: float) -> int:
    """In the pattern that `draw` (0 to 1) picks, the vector of largest gradient that may rise. -1 without patterns."""
    positives, count = np.empty(state.betas.size, np.int64), 0
    for slot in range(state.betas.size):
        if state.patterns[slot] != _FREE and state.boxes[slot] == 0:
            positives[count] = slot
            count += 1
    best = _FREE
    for slot in range(state.betas.size if count else 0):
        eligible = state.patterns[slot] == state.patterns[positives[int(draw * count)]] and _room(state, slot) > 0
        if eligible and (best == _FREE or state.gradients[slot] > state.gradients[best]):
            best = slot
    return best


@kernel
def _optimize(state: SvmState, draws: NDArray[np.float64]) -> None:
    for draw in draws:
        rising = falling = _steepest(state, draw)
        if rising == _FREE:
            return
        for slot in range(state.betas.size):
            if state.patterns[slot] == state.patterns[rising] and state.gradients[slot] < state.gradients[falling]:
                falling = slot
        _pair_step(state, rising, falling)


@kernel
def _keep_budget(state: SvmState) -> None:
    """Merge into its positive the negative whose loss changes the model least, until the budget is met."""
    positives = np.zeros(state.counts.size, np.int64)
    while True:
        used = 0
        for slot in range(state.betas.size):
            if state.patterns[slot] != _FREE:
                used += 1
                if state.boxes[slot] == 0:
                    positives[state.patterns[slot]] = slot
        if used <= state.budget:
            return
        cheapest, least = 0, math.inf
        for slot in range(state.betas.size):
            if state.patterns[slot] != _FREE and state.boxes[slot] != 0:
                change = state.betas[slot] ** 2 * (2 - 2 * state.kernels[slot, positives[state.patterns[slot]]])
                if change < least:
                    cheapest, least = slot, change
        _transfer(state, cheapest, positives[state.patterns[cheapest]], -state.betas[cheapest])
