"""Finds or starts the cluster for a run."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from trackfleet.cluster.embedded import embedded_ray
from trackfleet.errors import UsageError

if TYPE_CHECKING:
    from trackfleet.cluster.pool import Pool


@contextmanager
def connect(address: str | None, cpus: int | None, worker_wait: float) -> Iterator["Pool"]:
    """A pool on the cluster at `address` or RAY_ADDRESS, on the one this process has joined, or on a private one.

    `cpus` is the size of a private cluster, and the most that is used of any other. `worker_wait` is how many seconds
    a cluster has to provide a kind of node that it lacks.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    private = not joined and address in (None, "", "local")
    with ExitStack() as stack:
        on_terminate = signal.getsignal(signal.SIGTERM)
        if private:
            stack.enter_context(embedded_ray(cpus))
        elif address and not joined:
            stack.enter_context(_joined(address))
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray has put its own handler in place of the program's.
        from trackfleet.cluster.pool import Pool  # Ray reads its environment on import, so not before now.

        pool = Pool(most_cpus=None if private else cpus, worker_wait=0 if private else worker_wait)
        if not private:
            stack.callback(pool.close)
        yield pool


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise UsageError(f"{address} is not a head's HOST:PORT or 'auto'; from outside a cluster, use `ray job submit`")
    # A wrong address fails in seconds, where Ray would try for many minutes.
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "3")
    os.environ.setdefault("RAY_py_gcs_connect_timeout_s", "5")
    import ray

    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise UsageError(f"cannot join the Ray cluster at {address}: {str(error).strip().splitlines()[0]}") from None
    try:
        yield
    finally:
        ray.shutdown()
