import shutil

from tests.jobs.support import PROBE_FILE, finish, logged, make_clips, probe, start, stored


def test_cuda_waits_for_a_gpu_node_and_other_trackers_stay_on_cpus(cluster, tmp_path):
    manifest, log = make_clips(tmp_path, 8), tmp_path / "log"
    trackers = ["-t", probe("deep", "Deep", log=log), "-t", probe("plain")]
    driver = start(
        "run", manifest, "--out", tmp_path / "out", *trackers, "--address", cluster.address, "--device", "cuda"
    )
    assert "Waiting for a GPU worker" in driver.stderr.readline()
    node = cluster.add_node(num_cpus=4, num_gpus=2)
    finish(driver)
    cluster.remove_node(node)
    assert logged(log) == [f"cuda {node.node_id}"] * 8
    devices = {(row["tracker"], row["device"]) for row in stored(tmp_path / "out", "metrics")}
    assert devices == {("deep", "cuda"), ("plain", "cpu")}


def test_a_single_file_reaches_workers_that_cannot_see_it(cluster, tmp_path):
    manifest = make_clips(tmp_path)
    shutil.copy(PROBE_FILE, tmp_path / "my_tracker.py")
    tracker = ["-t", "my_tracker:Deep:label=mine,log=" + str(tmp_path / "log")]
    arguments = ["--address", cluster.address, "--device", "cuda"]
    driver = start("run", manifest, "--out", tmp_path / "out", *tracker, *arguments, cwd=tmp_path)
    assert "Waiting" in driver.stderr.readline()
    (tmp_path / "my_tracker.py").unlink()
    node = cluster.add_node(num_cpus=2, num_gpus=1)
    finish(driver)
    cluster.remove_node(node)
    assert len(stored(tmp_path / "out")) == 48
