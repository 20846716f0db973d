"""A private Ray for one run: on loopback only, behind a random token, and in touch with no other host.

Left to itself, Ray listens on every interface and asks cloud metadata servers where it runs.
"""

import logging
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

import psutil

from trackfleet.errors import JobStoppedError

LOOPBACK = "127.0.0.1"
OBJECT_STORE_BYTES = 256 << 20
_LONGEST_TEMP_PATH = 24
"""Ray's socket paths must fit in 107 bytes."""


@contextmanager
def loopback_only() -> Iterator[None]:
    """Within this, any head that this process starts is private."""
    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this makes the node's address 127.0.0.1.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    }
    was_imported = "ray" in sys.modules
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, environment))
        os.environ.pop("RAY_ADDRESS", None)
        from ray._private import node, ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        # Ray reads these two when it is imported, which the calling program may have done, or may rely on later.
        if not was_imported:
            ray_constants.ENABLE_RAY_CLUSTER = sys.platform == "linux"
        stack.enter_context(
            mock.patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
        )
        # The API server makes the metadata requests. Patching fails loudly if Ray ever renames the method.
        stack.enter_context(mock.patch.object(node.Node, "start_api_server", _skip))
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        yield


@contextmanager
def embedded_ray(cpus: int | None) -> Iterator[None]:
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH else "/tmp"
    with ExitStack() as stack:
        stack.enter_context(loopback_only())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tf", dir=parent, ignore_cleanup_errors=True))
        import ray

        stack.callback(_shut_down, folder)
        # One node needs no autoscaler, and no logs are forwarded. Each would cost a process's start-up.
        with mock.patch.multiple("ray._private.node.Node", start_monitor=_skip, start_log_monitor=_skip):
            ray.init(
                address="local",
                include_dashboard=False,
                num_cpus=cpus,
                resources={"TPU": 0},
                object_store_memory=OBJECT_STORE_BYTES,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=folder,
            )
        if ray.util.get_node_ip_address() != LOOPBACK:
            raise JobStoppedError("the embedded Ray did not start on the loopback interface")
        stack.callback(_start_janitor(folder).communicate, b"done\n")
        yield


def _skip(*_: object, **__: object) -> None:
    pass


def _start_janitor(folder: str) -> subprocess.Popen[bytes]:
    """If this process is killed, Ray's daemons die with it, but its two agents and its folder would stay."""
    agents = []
    for process in _processes_started_for(folder):
        with suppress(psutil.Error):
            if re.search(r"^ray::\w+Agent|/agent(\.py|/main\.py)", " ".join(process.cmdline()[:3])):
                agents.append(str(process.pid))
    command = ["sh", "-c", 'read -r _ || { kill -9 "$@"; sleep 1; rm -rf "$0"; }', folder, *agents]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)


def _shut_down(folder: str) -> None:
    """Ray does not wait for its agents and workers to end."""
    import ray

    processes = _processes_started_for(folder)
    ray.shutdown()
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    _wait_until_dead(processes)


def _processes_started_for(folder: str) -> list[psutil.Process]:
    """Ray's daemons, which name its folder on their command lines, and their workers."""
    processes = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder in word for word in child.cmdline()):
                processes += [child, *child.children(recursive=True)]
    return processes


def _wait_until_dead(processes: list[psutil.Process]) -> None:
    deadline = time.monotonic() + 5
    for process in processes:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
