"""What is tried on a worker before any work starts: each tracker, its device, and the output."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from trackfleet.cluster.capacity import Needs
from trackfleet.cluster.pulse import Pulse
from trackfleet.errors import NoWorkerError, UsageError
from trackfleet.io.lease import check_held
from trackfleet.io.output import Commit, Output
from trackfleet.io.tables import TRAJECTORIES
from trackfleet.jobs.work import Assignment
from trackfleet.tracker.spec import TrackerSpec

if TYPE_CHECKING:
    from trackfleet.cluster.pool import Pool

_PREPARE_STALL_SECONDS = 3600.0
"""Long enough to download weights."""


class _Prepared(NamedTuple):
    digest: str
    on_gpu: bool
    batch_size: int


def assign_trackers(
    pool: "Pool", specs: Sequence[TrackerSpec], device: str, gpu: Needs, say: Callable[[str], None]
) -> dict[str, Assignment]:
    """Decide where each tracker runs. Raises UsageError if one cannot."""
    deep = [spec for spec in specs if spec.wants_gpu]
    prepared: dict[str, _Prepared] = {}
    try:
        if deep and (device == "cuda" or (device == "auto" and pool.slots(gpu))):
            if not pool.slots(gpu) and pool.can_grow:
                say("Waiting for a GPU worker.")
            (prepared,) = pool.map(_prepare, [(deep,)], _PREPARE_STALL_SECONDS, gpu)
        if rest := [spec for spec in specs if spec.label not in prepared]:
            prepared |= pool.map(_prepare, [(rest,)], _PREPARE_STALL_SECONDS)[0]
    except NoWorkerError as error:
        raise UsageError(str(error)) from None
    if on_cpu := ", ".join(spec.label for spec in deep if not prepared[spec.label].on_gpu):
        if device == "cuda":
            raise UsageError(f"{on_cpu} cannot use the workers' GPU: install a CUDA build of PyTorch there")
        if device == "auto":
            say(f"No usable GPU was found: {on_cpu} will run on the CPU.")
    if device == "cuda" and not deep:
        say("None of these trackers uses a GPU: they will run on the CPU.")
    return {spec.label: Assignment(spec, *prepared[spec.label]) for spec in specs}


def try_output(pool: "Pool", output: Output, generation: int, stall_seconds: float) -> None:
    """Raises unless a worker sees the driver's files and can write beside them."""
    pool.map(_try_output, [(output, generation)], stall_seconds)


def _prepare(pulse: Pulse, specs: Sequence[TrackerSpec]) -> dict[str, _Prepared]:
    prepared = {}
    for spec in specs:
        digest = spec.prepare()
        follower, settings = spec.load()
        on_gpu = pulse.has_gpu and follower.can_use_gpu()
        prepared[spec.label] = _Prepared(digest, on_gpu, follower.batch_size(settings, "cuda" if on_gpu else "cpu"))
        pulse.step()
    return prepared


def _try_output(_: Pulse, output: Output, generation: int) -> None:
    if output.manifest() is None:
        raise UsageError(f"the workers cannot see {output.url}: on a cluster, use object storage or a shared disk")
    check_held(output, generation)
    part = Commit(generation, 0).part(0)
    output.write_table(part, TRAJECTORIES.empty_table())
    output.delete(part)
