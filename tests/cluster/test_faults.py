"""Each disturbed run, on several nodes and a real S3 server, must end with the rows of an undisturbed one."""

import json
import signal
import time

import psutil
import pytest

from tests.jobs.support import command, finish, logged, make_clips, probe, start, stored, wait_until

CLIPS, FRAMES = 24, 25


@pytest.fixture(scope="module")
def source(s3_server, tmp_path_factory):
    folder = make_clips(tmp_path_factory.mktemp("faults"), CLIPS, FRAMES).parent
    s3_server.fs.mkdir("faults")
    s3_server.fs.put(f"{folder}/", "faults/in/", recursive=True)
    return "s3://faults/in/clips.csv"


@pytest.fixture(scope="module")
def undisturbed(cluster, source):
    command("run", source, "--out", "s3://faults/out", "-t", probe(), "--address", cluster.address)
    rows = stored("s3://faults/out")
    assert len(rows) == CLIPS * FRAMES
    return rows


@pytest.fixture
def job(cluster, source, s3, tmp_path, undisturbed):
    """Starts the job and waits until so many targets have begun. Afterwards its rows are checked."""

    def launch(begun=4, **settings):
        tracker = probe(kind="Slow", log=tmp_path / "log", **settings)
        driver = start("run", source, "--out", s3, "-t", tracker, "--address", cluster.address)
        wait_until(lambda: len(logged(tmp_path / "log")) >= begun or driver.poll() is not None)
        return driver

    yield launch
    assert stored(s3) == undisturbed
    assert (len(stored(s3, "metrics")), stored(s3, "failures")) == (CLIPS, [])


def busy_workers():
    busy = []
    for process in psutil.Process().children(recursive=True):
        try:
            busy += [process] if "".join(process.cmdline()).startswith("ray::watched") else []
        except psutil.Error:
            continue
    return busy


def test_a_worker_is_killed(job):
    driver = job()
    wait_until(busy_workers)
    busy_workers()[0].kill()
    finish(driver)


def test_a_node_is_killed_and_another_added(job, cluster):
    driver = job()
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    cluster.add_node(num_cpus=1)
    finish(driver)


def test_a_node_that_is_added_takes_work(job, cluster):
    driver = job(delay=0.1)
    node = cluster.add_node(num_cpus=1)
    wait_until(lambda: len(busy_workers()) == 3)
    finish(driver)
    cluster.remove_node(node)


def test_lost_nodes_do_not_use_up_a_clips_attempts(cluster, tmp_path):
    manifest, log = make_clips(tmp_path, 1, FRAMES), tmp_path / "log"
    tracker = probe(log=log, delay=0.3)
    driver = start("run", manifest, "--out", tmp_path / "out", "-t", tracker, "--address", cluster.address)
    for attempt in range(1, 5):
        wait_until(lambda attempt=attempt: len(logged(log)) == attempt or driver.poll() is not None)
        raylets = {worker.ppid() for worker in busy_workers()}
        (node,) = (n for n in cluster.worker_nodes if n.all_processes["raylet"][0].process.pid in raylets)
        cluster.remove_node(node, allow_graceful=False)
        cluster.add_node(num_cpus=1)
    finish(driver)
    assert len(stored(tmp_path / "out")) == FRAMES


def test_the_driver_is_killed_twenty_times(job, s3, s3_server, tmp_path):
    def commits():
        return len(s3_server.fs.glob(f"{s3}/metrics/*"))

    for moment in range(20):
        before, begun = commits(), len(logged(tmp_path / "log"))
        driver = job(begun + 1)
        # In turn: during a first shard, just after a commit, and a little later.
        if moment % 3:
            wait_until(lambda: commits() > before or driver.poll() is not None)  # noqa: B023
        time.sleep(moment % 3 // 2 * 0.1)
        driver.kill()
        driver.communicate()
    assert json.loads(command("status", s3, "--json")[0])["trackers"]["probe"]["done"] > 0
    finish(job(0))


def test_a_worker_dies_between_its_two_writes(job, tmp_path):
    finish(job(fault="die_before_commit", victim=15))
    assert logged(tmp_path / "log").count("15") == 2


def test_the_store_is_down_for_twenty_seconds(job, s3_server):
    driver = job()
    with s3_server.down():
        time.sleep(20)
    finish(driver)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_what_is_done(job, s3, s3_server, tmp_path, stop):
    driver = job(delay=0.04)
    wait_until(lambda: s3_server.fs.glob(f"{s3}/metrics/*"))
    driver.send_signal(stop)
    assert "interrupted" in finish(driver, status=3)[1]
    found = json.loads(command("status", s3, "--json")[0])
    assert found["state"] == "interrupted"
    assert 0 < found["trackers"]["probe"]["done"] < CLIPS
    (tmp_path / "log").unlink()
    finish(job(delay=0.04))
    assert len(logged(tmp_path / "log")) <= found["trackers"]["probe"]["pending"]


def test_a_second_driver_is_refused_and_status_sees_the_first(job, s3):
    first = job(delay=0.15)
    assert json.loads(command("status", s3, "--json")[0])["state"] == "running"
    assert "another driver" in finish(job(delay=0.15), status=2)[1]
    finish(first)
    assert command("status", s3)[0].startswith(f"Finished: {CLIPS} clips.")
