"""Runs functions as Ray tasks and says how each ended. Whether to try again is the caller's decision."""

import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from trackfleet.cluster.capacity import Capacity, Needs
from trackfleet.cluster.watch import Beat, Board, watched
from trackfleet.errors import JobStoppedError, NoWorkerError, TrackfleetError, describe

_LOOK_SECONDS = 0.25
_NODES_SECONDS = 2.0
_PAUSE_PER_TASK = 2e-5
_MAP_ATTEMPTS = 3
_NODE_LOST = (exceptions.NodeDiedError, exceptions.ObjectLostError, exceptions.LocalRayletDiedError)


class Fault(NamedTuple):
    kind: Literal["raised", "crashed", "memory", "hung", "displaced"]
    """A displaced task lost its node or process through no fault of its own."""
    message: str
    node: str | None
    focus: Any


class Outcome(NamedTuple):
    tag: Any
    value: Any
    fault: Fault | None


@dataclass
class _Task:
    number: int
    tag: Any
    needs: Needs
    stall_seconds: float
    beat: Beat | None = None
    moved: float = 0.0
    hung: bool = False


class Pool:
    def __init__(self, most_cpus: int | None, worker_wait: float) -> None:
        self._most_cpus, self._worker_wait = most_cpus, worker_wait
        # Workers are reused even for GPU tasks, and Ray retries nothing: it cannot tell a lost node from a bad clip.
        self._remote = ray.remote(max_calls=0, max_retries=0)(watched)
        self._configured: dict[Needs, Any] = {}
        beside_driver = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        board = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(Board)
        self._board: Any = board.options(scheduling_strategy=beside_driver).remote()
        self._numbers = itertools.count()
        self._tasks: dict[ray.ObjectRef, _Task] = {}
        self._pending: Counter[Needs] = Counter()
        self._unmet_since: dict[Needs, float] = {}
        self._looked = self._counted = time.monotonic()
        self.capacity = _capacity()

    def __len__(self) -> int:
        return len(self._tasks)

    @property
    def can_grow(self) -> bool:
        return self._worker_wait > 0

    def slots(self, needs: Needs) -> int:
        return min(self.capacity.slots(needs), self._most_cpus or 1 << 30)

    def room(self, needs: Needs) -> int:
        """How many more such tasks to submit. The window exceeds the cluster, for an autoscaler grows on what waits."""
        window = 2 * self.capacity.slots(needs) + (8 if self.can_grow else 1)
        return min(window, self._most_cpus or window) - self._pending[needs]

    def share(self, value: Any) -> Any:
        """An argument that is sent to each node only once."""
        return ray.put(value)

    def submit(
        self, tag: Any, needs: Needs, stall_seconds: float, function: Callable[..., Any], *arguments: Any
    ) -> None:
        """Start `function(pulse, *arguments)`."""
        if needs not in self._configured:
            self._configured[needs] = self._remote.options(num_cpus=needs.cpus, num_gpus=needs.gpus)
        interval = max(_LOOK_SECONDS, len(self._tasks) / 2000)  # At most a thousand beats a second in all.
        task = _Task(next(self._numbers), tag, needs, stall_seconds + interval)
        self._tasks[self._configured[needs].remote(self._board, task.number, interval, function, *arguments)] = task
        self._pending[needs] += 1

    def poll(self) -> list[Outcome]:
        """The tasks that have ended, after a short wait for one. Raises what a task raised for the user."""
        # Asking costs time for every task in the window, so a large window is asked about less often.
        time.sleep(min(len(self._tasks) * _PAUSE_PER_TASK, _LOOK_SECONDS))
        references = list(self._tasks)
        ready, _ = ray.wait(references, timeout=_LOOK_SECONDS, fetch_local=False)
        if ready:
            ready, _ = ray.wait(references, num_returns=len(references), timeout=0, fetch_local=False)
        ends = [_end_of(reference) for reference in ready]
        if any(error is not None for _, error in ends):  # Learn where each died, and whether its node lives.
            self._read_beats()
            self._refresh_capacity()
        outcomes = [self._outcome(reference, *end) for reference, end in zip(ready, ends, strict=True)]
        if time.monotonic() - self._looked >= _LOOK_SECONDS:
            self._look()
        return outcomes

    def done_so_far(self) -> int:
        """The units of work that running tasks have finished."""
        return sum(task.beat.done for task in self._tasks.values() if task.beat)

    def map(
        self,
        function: Callable[..., Any],
        calls: Sequence[tuple[Any, ...]],
        stall_seconds: float,
        needs: Needs = Needs(),  # noqa: B008
        optional: bool = False,
    ) -> list[Any]:
        """The result of each call. One that keeps failing stops the job; an `optional` one that fails gives None."""
        values: list[Any] = [None] * len(calls)
        waiting, attempts = deque(range(len(calls))), Counter[int]()
        while waiting or self._tasks:
            while waiting and self.room(needs) > 0:
                index = waiting.popleft()
                self.submit(index, needs, stall_seconds, function, *calls[index])
            for index, values[index], fault in self.poll():
                if fault and not optional:
                    attempts[index] += fault.kind != "displaced"
                    if attempts[index] == _MAP_ATTEMPTS:
                        raise JobStoppedError(f"a worker could not do its part: {fault.message}")
                    waiting.append(index)
        return values

    def close(self) -> None:
        for reference in self._tasks:
            ray.cancel(reference, force=True)
        ray.kill(self._board)

    def _refresh_capacity(self) -> None:
        self.capacity, self._counted = _capacity(), time.monotonic()

    def _outcome(self, reference: ray.ObjectRef, value: Any, error: exceptions.RayError | None) -> Outcome:
        task = self._tasks.pop(reference)
        self._pending[task.needs] -= 1
        if isinstance(value, TrackfleetError):
            raise value
        return Outcome(task.tag, value, None if error is None else _fault(task, error))

    def _read_beats(self) -> None:
        try:
            beats = ray.get(self._board.drain.remote())
        except exceptions.RayError as error:
            raise JobStoppedError(f"lost touch with the cluster: {_last_line(error)}") from None
        self._looked = time.monotonic()
        for task in self._tasks.values():
            if task.number in beats:
                task.beat, task.moved = beats[task.number], self._looked

    def _look(self) -> None:
        self._read_beats()
        for reference, task in self._tasks.items():
            if task.beat and not task.hung and self._looked - task.moved > task.stall_seconds:
                task.hung = True
                ray.cancel(reference, force=True)
        if self._looked - self._counted >= _NODES_SECONDS:
            self._refresh_capacity()
        unmet = (needs for needs, count in self._pending.items() if count and not self.capacity.slots(needs))
        self._unmet_since = {needs: self._unmet_since.get(needs, self._looked) for needs in unmet}
        for needs, since in self._unmet_since.items():
            if self._looked - since >= self._worker_wait:
                waited = f", and none came in {self._worker_wait:g} s" if self._worker_wait else ""
                raise NoWorkerError(f"no node of the cluster has {needs}{waited}")


def _end_of(reference: ray.ObjectRef) -> tuple[Any, exceptions.RayError | None]:
    try:
        return ray.get(reference), None
    except exceptions.RayError as error:
        return None, error


def _capacity() -> Capacity:
    offers = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    return Capacity({node: Needs(offer.get("CPU", 0), offer.get("GPU", 0)) for node, offer in offers.items()})


def _fault(task: _Task, error: exceptions.RayError) -> Fault:
    where = (task.beat.node, task.beat.focus) if task.beat else (None, None)
    if task.hung:
        return Fault("hung", f"it hung: no progress for {task.stall_seconds:.0f} s", *where)
    if isinstance(error, exceptions.RayTaskError):
        return Fault("raised", describe(error.cause), *where)
    if isinstance(error, exceptions.OutOfMemoryError):
        return Fault("memory", "it was killed because its node ran out of memory", *where)
    if isinstance(error, _NODE_LOST) or (task.beat and task.beat.retiring):
        return Fault("displaced", "its node was lost", *where)
    if isinstance(error, exceptions.WorkerCrashedError):
        return Fault("crashed", "its worker process crashed or was killed", *where)
    raise JobStoppedError(f"the cluster cannot run tasks: {_last_line(error)}")


def _last_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1]
