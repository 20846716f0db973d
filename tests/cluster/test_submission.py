"""The routes in deploy/."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

from tests.jobs.support import make_clips, stored, wait_until
from tests.s3_server import free_port
from trackfleet.cluster.embedded import loopback_only

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def dashboard(s3_server):
    """A head with the Jobs API. The file in its home folder keeps it from asking which cloud it is in."""
    with loopback_only(), tempfile.TemporaryDirectory(prefix="tf", dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(HOME=home, RAY_TMPDIR=home, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        port, log = free_port(), Path(home, "log")
        options = [f"--port={free_port()}", f"--dashboard-port={port}", "--dashboard-agent-listen-port=0"]
        options += ["--num-cpus=2", "--num-gpus=0", '--resources={"TPU": 0}', "--object-store-memory=100000000"]
        with log.open("w") as file:
            command = ["ray", "start", "--head", "--block", "--disable-usage-stats", *options]
            head = psutil.Popen(command, stdout=file, stderr=file, env=os.environ | {"PYTHONUNBUFFERED": "1"})
        try:
            wait_until(lambda: "Ray runtime started" in log.read_text() or head.poll() is not None)
            assert head.poll() is None, log.read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            for process in [*head.children(recursive=True), head]:
                with suppress(psutil.Error):
                    process.kill()
            head.wait()


def test_ray_job_submit_runs_the_job(dashboard, s3, s3_server, tmp_path):
    make_clips(tmp_path / "clips")
    s3_server.fs.put(f"{tmp_path}/clips/", f"{s3}/my clips/", recursive=True)
    arguments = [f"{s3}/my clips/clips.csv", "--out", f"{s3}/out", "-t", "kcf:padding=[1.5,2]"]
    done = subprocess.run([DEPLOY / "submit.sh", dashboard, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Success AUC" in done.stdout
    assert s3_server.secret not in done.stdout + done.stderr
    assert len(stored(f"{s3}/out")) == 96


def test_the_rayjob_names_the_supported_ray_and_keeps_work_off_its_head():
    import ray

    cluster = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    assert cluster["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]
    assert cluster["headGroupSpec"]["rayStartParams"]["num-cpus"] == "0"


@pytest.mark.parametrize(("driver", "status"), [("exit 0", 0), ("exit 1", 1), (None, 3)])
def test_the_slurm_script_ends_with_the_drivers_status(tmp_path, driver, status):
    """Slurm and Ray are stand-ins here. With no driver, Ray fails to start and still reports success."""
    stand_ins = {
        "scontrol": "echo node1; echo node2",
        "srun": 'while [ "$1" != -- ]; do shift; done; shift; "$@"' if driver else "true",
        "trackfleet": f'printf "%s|" "$@"; {driver}',
        "python": "echo token",
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {
        "SLURM_JOB_NODELIST": "n",
        "SLURM_JOB_NUM_NODES": "2",
        "SLURM_JOB_ID": "7",
        "SLURM_SUBMIT_DIR": str(tmp_path),
    }
    environment = slurm | {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    done = subprocess.run(["bash", DEPLOY / "slurm.sbatch", "my clips.csv"], env=environment, capture_output=True)
    assert (done.returncode, done.stdout) == (status, b"run|my clips.csv|--address|node1:6379|" if driver else b"")


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_shellcheck_accepts_the_scripts():
    done = subprocess.run(["shellcheck", "slurm.sbatch", "submit.sh"], cwd=DEPLOY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
