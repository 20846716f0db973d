"""The private Ray that a run starts when it is given no address."""

import ipaddress
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.jobs.support import command, finish, logged, make_clips, probe, start, stored, wait_until
from tests.s3_server import HAS_MINIO, S3Server


@pytest.fixture
def running(tmp_path):
    """A driver in the middle of its work, and its whole process tree."""
    tracker = probe(log=tmp_path / "log", delay=0.5)
    driver = start("run", make_clips(tmp_path, 2), "--out", tmp_path / "out", "-t", tracker, "--cpus", 2)
    wait_until(lambda: logged(tmp_path / "log") or driver.poll() is not None)
    yield driver, [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    driver.kill()


def living(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if lives(process)]


def is_loopback(address):
    return ipaddress.ip_address(address.ip.removeprefix("::ffff:")).is_loopback


def test_it_is_on_loopback_behind_a_token_and_leaves_nothing(running):
    driver, processes = running
    sockets = [connection for process in living(processes) for connection in process.net_connections("inet")]
    listening = [connection.laddr for connection in sockets if connection.status == psutil.CONN_LISTEN]
    assert len(listening) >= 3
    assert all(map(is_loopback, listening + [connection.raddr for connection in sockets if connection.raddr]))
    assert not any("dashboard.py" in " ".join(process.cmdline()) for process in living(processes))
    (head,) = (process for process in processes if process.name() == "gcs_server")
    assert head.environ()["RAY_AUTH_MODE"] == "token"
    assert len(head.environ()["RAY_AUTH_TOKEN"]) == 64
    finish(driver)
    assert living(processes) == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_it_ends_with_its_driver(running, stop):
    driver, processes = running
    driver.send_signal(stop)
    wait_until(lambda: not living(processes), seconds=30)
    assert driver.wait() == (3 if stop == signal.SIGTERM else -stop)


def test_a_program_can_run_twice_after_importing_ray(tmp_path):
    program = f"""
import os, ray, trackfleet
for out in "ab":
    print(trackfleet.run("clips.csv", out, {probe()!r}, cpus=1)["trackers"]["probe"]["clips"])
print("RAY_AUTH_TOKEN" in os.environ, ray.is_initialized())
"""
    make_clips(tmp_path, 1)
    printed = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout.split() == ["1", "1", "False", "False"], printed.stderr


def test_exhausted_memory_costs_one_clip(tmp_path):
    """Ray is told that the machine is full at 2.5 GB above what is in use now."""
    memory = psutil.virtual_memory()
    threshold = (memory.total - memory.available + 2.5e9) / memory.total
    environment = os.environ | {"RAY_memory_usage_threshold": str(threshold)}
    tracker = probe(fault="exhaust_memory", victim=11)
    command(
        "run", make_clips(tmp_path), "--out", tmp_path / "out", "-t", tracker, "--cpus", 2, status=1, env=environment
    )
    (failure,) = stored(tmp_path / "out", "failures")
    assert failure["clip"] == "c1"
    assert "ran out of memory" in failure["error"]
    assert len(stored(tmp_path / "out")) == 36


def test_a_full_disk_stops_the_job_and_fails_no_clip(tmp_path):
    tracker = probe(fault="fill_disk", victim=11)
    _, errors = command("run", make_clips(tmp_path), "--out", tmp_path / "out", "-t", tracker, status=3)
    assert "No space left on device" in errors
    assert stored(tmp_path / "out", "failures") == []


@pytest.mark.skipif(not HAS_MINIO, reason="moto accepts any credentials")
@pytest.mark.parametrize("side", ["input", "output"])
def test_refused_credentials_stop_the_job(tmp_path, s3, side):
    manifest = make_clips(tmp_path, 1)
    if side == "input":
        manifest.write_text(f"source,x,y,w,h\n{s3}/0.mp4,10,10,20,20\n")
    out = s3 if side == "output" else tmp_path / "out"
    environment = os.environ | {"AWS_SECRET_ACCESS_KEY": "expired-secret"}
    _, errors = command("run", manifest, "--out", out, "-t", probe(), status=3, env=environment)
    assert "credentials" in errors
    assert "expired-secret" not in errors


def test_input_and_output_in_different_stores(tmp_path, s3, s3_server):
    make_clips(tmp_path / "clips")
    s3_server.fs.put(f"{tmp_path}/clips/", f"{s3}/", recursive=True)
    with S3Server(tmp_path / "other", "other-key", "other-secret") as other:
        other.fs.mkdir("results")
        (tmp_path / "keys").write_text("[theirs]\naws_access_key_id=other-key\naws_secret_access_key=other-secret\n")
        stores = ["--output-profile", "theirs", "--output-endpoint", other.endpoint]
        environment = os.environ | {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys")}
        printed = command("run", f"{s3}/clips.csv", "--out", "s3://results", "-t", probe(), *stores, env=environment)
        files = other.fs.cat("results", recursive=True, on_error="omit")
    assert b'"clips": 4' in files["results/summary.json"]
    everything = b"".join(files.values()) + "".join(printed).encode()
    assert b"other-secret" not in everything
    assert s3_server.secret.encode() not in everything
