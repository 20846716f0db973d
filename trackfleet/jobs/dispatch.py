"""Keeps the cluster fed with shards, and narrows a dying task down to the one unit that is to blame."""

from collections import defaultdict, deque
from typing import TYPE_CHECKING, NamedTuple

from trackfleet.cluster.capacity import Needs
from trackfleet.jobs.planning import Packer, split
from trackfleet.jobs.progress import Progress
from trackfleet.jobs.publishing import Publisher
from trackfleet.jobs.shard import process_shard
from trackfleet.jobs.work import Job, Shard, Unit

if TYPE_CHECKING:
    from trackfleet.cluster.pool import Fault, Pool

ATTEMPTS = {"crashed": 3, "memory": 2, "hung": 2, "raised": 2}
"""How often a unit may end a task of its own, on nodes that live, before it is given up."""
LOST_NODES_TO_SPLIT, LOST_NODES_TO_FAIL = 3, 20
"""Bad luck does not last this long, but a clip that takes its whole node down would go on for ever."""


class _Attempt(NamedTuple):
    shard: Shard
    needs: Needs
    lost_nodes: int = 0
    alone: bool = False
    """Whether it gets a node to itself, because the memory that ran out may have been a neighbour's."""


class Dispatcher:
    def __init__(self, pool: "Pool", job: Job, publisher: Publisher, progress: Progress, stall_seconds: float) -> None:
        self._pool, self._publisher, self._progress, self._stall_seconds = pool, publisher, progress, stall_seconds
        self._job = pool.share(job)
        self._again: dict[Needs, deque[_Attempt]] = defaultdict(deque)
        self._strikes: dict[Unit, list[str | None]] = defaultdict(list)
        self._frames_done = self._frames_total = 0

    def run(self, packers: dict[Needs, Packer]) -> int:
        """Returns the number of frames tracked."""
        self._frames_total = sum(packer.frames for packer in packers.values())
        while True:
            for needs, packer in packers.items():
                self._feed(needs, packer)
            if not self._pool:
                return self._frames_done
            for attempt, report, fault in self._pool.poll():
                if fault:
                    self._recover(attempt, fault)
                else:
                    self._settle(attempt.shard, report.frames, report.failures)
            self._publisher.flush_failures()
            done = self._frames_done + self._pool.done_so_far()
            self._publisher.lease.progress = self._progress.update(done, max(done, self._frames_total))

    def _feed(self, needs: Needs, packer: Packer) -> None:
        again, slots = self._again[needs], self._pool.slots(needs)
        for _ in range(self._pool.room(needs)):
            if not again and not packer:
                return
            attempt = again.popleft() if again else _Attempt(packer.take(slots), needs)
            asked = self._pool.capacity.whole_node(needs) if attempt.alone else needs
            commit = self._publisher.next_commit()
            self._pool.submit(attempt, asked, self._stall_seconds, process_shard, self._job, commit, attempt.shard)

    def _settle(self, shard: Shard, frames: int, failures: list[tuple[Unit, str]]) -> None:
        self._frames_done += frames
        self._frames_total += frames - sum(unit.frames for units in shard for unit in units)
        for unit, error in failures:
            self._publisher.fail(unit.clip.name, unit.tracker, unit.clip.explain(error))
        self._progress.failed += len(failures)

    def _recover(self, attempt: _Attempt, fault: "Fault") -> None:
        shard, again = attempt.shard, self._again[attempt.needs]
        living = self._pool.capacity.nodes
        is_displaced = fault.kind == "displaced" or (fault.node is not None and fault.node not in living)
        is_divisible = len(shard) > 1 or len(shard[0]) > 1
        if is_displaced and attempt.lost_nodes + 1 < (LOST_NODES_TO_SPLIT if is_divisible else LOST_NODES_TO_FAIL):
            again.append(attempt._replace(lost_nodes=attempt.lost_nodes + 1))
        elif is_divisible:
            again.extend(_Attempt(piece, attempt.needs) for piece in split(shard, fault.focus))
        elif is_displaced:
            self._settle(shard, 0, [(shard[0][0], f"{LOST_NODES_TO_FAIL} nodes in a row were lost while running it")])
        else:
            unit = shard[0][0]
            # A node is declared dead some time after its tasks die, so earlier strikes are reviewed as well.
            strikes = self._strikes[unit] = [n for n in (*self._strikes[unit], fault.node) if n is None or n in living]
            if len(strikes) < ATTEMPTS[fault.kind]:
                again.append(attempt._replace(alone=attempt.alone or fault.kind == "memory"))
            else:
                self._settle(shard, 0, [(unit, f"{fault.message} ({len(strikes)} attempts)")])
