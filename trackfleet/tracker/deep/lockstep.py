"""Runs the network and the continuous filter for many targets at once, on CUDA or the CPU.

A pass teaches each filter its last frame and applies it to the new one. It makes new tensors and changes no old ones,
so a pass that runs out of memory can be repeated in smaller pieces. The host waits for the device once per piece.
"""

import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trackfleet.tracker.deep.backbone import STRIDES, Backbone
from trackfleet.tracker.deep.continuous import ContinuousFilter, Model, normalized
from trackfleet.tracker.deep.messages import GPU_PIECE, Answer, Client, Query

_HOST_THREADS = 3
_MEMORY_WAITS = (0.5, 2.0, 8.0)  # Seconds. Other tasks on the same GPU are shrinking their batches too.
_REGROW_AFTER = 500  # Pieces in a row that fitted.
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")  # PyTorch and CUDA, cuBLAS, cuDNN.

Item = TypeVar("Item")
Result = TypeVar("Result")


class State(NamedTuple):
    """What one target keeps on the device: its filter, and the features that it has yet to learn from."""

    model: Model
    features: Sequence[Tensor]


class _Flight(NamedTuple):
    clients: Sequence[Client]
    states: list[State]
    responses: Tensor
    landed: torch.cuda.Event | None


class Lockstep:
    def __init__(self, backbone: Backbone, input_size: int, bandwidth: int, regularization: float) -> None:
        self.backbone, self._device = backbone, backbone.device
        self._on_gpu = self._device.type == "cuda"
        sizes = [input_size // stride for stride in STRIDES]
        self.filter = ContinuousFilter(sizes, bandwidth, regularization, self._device)
        # On the CPU a batch is no faster, and a target's rounding would depend on what else it holds.
        self._largest_piece = GPU_PIECE if self._on_gpu else 1
        self.piece = self._largest_piece
        """The most targets in one tensor. It is halved whenever the device runs out of memory."""
        self._fitted = 0

    def sweep(self, clients: Sequence[Client]) -> None:
        """One pass. While the device works on one piece, the host finishes the one before and cuts the one after."""
        waits = iter(_MEMORY_WAITS)
        flying: _Flight | None = None
        while clients:
            piece, launched, pause = clients[: self.piece], None, 0.0
            try:
                launched = self._launch(piece, _spread(lambda client: client.ask(), piece))
            except RuntimeError as error:
                if not any(sign in str(error) for sign in _OUT_OF_MEMORY):
                    raise
                if len(piece) == 1 and not (pause := next(waits, 0.0)):
                    raise
            if flying:
                self._land(flying)
            flying = launched
            if launched:
                clients, waits = clients[len(piece) :], iter(_MEMORY_WAITS)
                self._fitted += 1
                if self._fitted % _REGROW_AFTER == 0 and self.piece < self._largest_piece:
                    self.piece = min(2 * self.piece, self._largest_piece)
            else:  # Only out here has the exception let go of the failed pass's tensors.
                self.piece, self._fitted = max(1, len(piece) // 2), 0
                torch.cuda.empty_cache()
                time.sleep(pause)
        if flying:
            self._land(flying)

    @torch.inference_mode()
    def _launch(self, clients: Sequence[Client], queries: Sequence[Query]) -> _Flight:
        """Queue all of a piece's work on the device. New targets' first patches ride along as extra rows."""
        count, states = len(queries), [query.state for query in queries]
        new = [index for index, state in enumerate(states) if not isinstance(state, State)]
        patches = self._upload([query.patch for query in queries] + [states[index] for index in new], torch.uint8)
        lessons = self._upload([np.array(query.lesson, np.float32) for query in queries], torch.float32)
        features = [normalized(maps) for maps in self.backbone(patches)]
        rows = _unstacked(features)
        if new:
            blank = self.filter.blank(features)
            for index, first in zip(new, rows[count:], strict=True):
                states[index] = State(blank, first)
        *templates, energy = _stacked([(*state.model.templates, state.model.energy) for state in states])
        taught = _stacked([state.features for state in states])
        model = self.filter.learn(Model(templates, energy), taught, lessons[:, 0:2], lessons[:, 2:4], lessons[:, 4])
        del templates, taught
        responses = self.filter.respond(model, [maps[:count] for maps in features]).to("cpu", non_blocking=True)
        landed = None
        if self._on_gpu:
            landed = torch.cuda.Event(blocking=True)  # The host sleeps on it, leaving its core to the decoders.
            landed.record(torch.cuda.current_stream(self._device))
        models = map(Model, _unstacked(model.templates), model.energy.unbind())
        return _Flight(clients, list(map(State, models, rows)), responses, landed)

    def _land(self, flight: _Flight) -> None:
        if flight.landed is not None:
            flight.landed.synchronize()
        answers = map(Answer, flight.states, flight.responses.numpy())
        _spread(lambda pair: pair[0].take(pair[1]), list(zip(flight.clients, answers, strict=True)))

    def _upload(self, arrays: Sequence[NDArray[Any]], dtype: torch.dtype) -> Tensor:
        """One copy, from pinned memory, that the host does not wait for."""
        staged = torch.empty((len(arrays), *arrays[0].shape), dtype=dtype, pin_memory=self._on_gpu)
        np.stack(arrays, out=staged.numpy())
        return staged.to(self._device, non_blocking=True)


def _spread(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Share host work among a few threads: the sampler, HOG and the ferns all release the GIL."""
    if len(items) <= _HOST_THREADS:
        return list(map(work, items))
    share = -(-len(items) // _HOST_THREADS)
    shares = [items[start : start + share] for start in range(0, len(items), share)]
    return [result for results in _pool().map(lambda some: list(map(work, some)), shares) for result in results]


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_HOST_THREADS, thread_name_prefix="ccft")


def _stacked(targets: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """From tensors per target to one batch per layer."""
    return [torch.stack(layer) if len(layer) > 1 else layer[0][None] for layer in zip(*targets, strict=True)]


def _unstacked(layers: Sequence[Tensor]) -> list[tuple[Tensor, ...]]:
    return list(zip(*(layer.unbind() for layer in layers), strict=True))
