import json

import duckdb
import numpy as np
import pytest

import trackfleet
from tests.jobs.support import logged, make_clips, probe, stored
from trackfleet.io import synthetic
from trackfleet.io.storage import Storage
from trackfleet.jobs.reporting import write_reports

pytestmark = pytest.mark.usefixtures("shared_ray")


def plain_scores(rows):
    """Precision and AUC from the stored boxes, by loops."""
    clips = {}
    for row in (row for row in rows if row["true_w"]):
        x, y, w, h, tx, ty, tw, th = (row[p + k] for p in ("", "true_") for k in "xywh")
        shared = max(min(x + w, tx + tw) - max(x, tx), 0) * max(min(y + h, ty + th) - max(y, ty), 0)
        distance = np.hypot(x + w / 2 - tx - tw / 2, y + h / 2 - ty - th / 2)
        clips.setdefault(row["clip"], []).append((shared / (w * h + tw * th - shared), distance))
    precision = np.mean([np.mean([d <= 20 for _, d in frames]) for frames in clips.values()])
    auc = np.mean([[np.mean([o > t for o, _ in frames]) for t in np.linspace(0, 1, 21)] for frames in clips.values()])
    return pytest.approx([precision, auc], abs=1e-9)


def test_the_summary_equals_a_rescoring_of_the_parquet(tmp_path):
    summary = trackfleet.run(synthetic.write_demo_clips(tmp_path), tmp_path / "out", trackers=["fs-emkcf"])
    scores, rows = summary["trackers"]["fs-emkcf"], stored(tmp_path / "out")
    assert [scores["precision"], scores["success_auc"]] == plain_scores(rows)
    assert (scores["clips"], scores["failed"], scores["frames"]) == (3, 0, len(rows))
    assert scores["success_auc"] > 0.6
    assert json.loads((tmp_path / "out/summary.json").read_text()) == summary
    assert duckdb.sql(f"select count(*) from '{tmp_path}/out/trajectories/*.parquet'").fetchall() == [(len(rows),)]
    assert trackfleet.read_results(tmp_path / "out").trajectories().num_rows == len(rows)


def test_otb30_from_s3_to_s3(real_data, s3, s3_server):
    for name in ("otb30.csv", "otb", "clips"):
        s3_server.fs.put(str(real_data / name), f"{s3}/in/{name}", recursive=True)
    scores = trackfleet.run(f"{s3}/in/otb30.csv", f"{s3}/out", "fs-emkcf")["trackers"]["fs-emkcf"]
    assert [scores["precision"], scores["success_auc"]] == plain_scores(stored(f"{s3}/out"))
    assert (scores["clips"], scores["frames"]) == (30, 12_215)
    assert scores["success_auc"] > 0.54


@pytest.mark.parametrize(
    ("dataset", "clips", "rules"), [("otb", 13, "otb"), ("vot", 1, "default"), ("got10k", 1, "got10k")]
)
def test_real_datasets_run_as_they_are(real_data, tmp_path, dataset, clips, rules):
    summary = trackfleet.run(real_data / dataset, tmp_path, "kcf")
    assert (summary["rules"], summary["trackers"]["kcf"]["scored_clips"]) == (rules, clips)


def test_a_first_box_alone_gives_rows_and_null_scores(manifest, tmp_path):
    manifest.write_text("clip,source,x,y,w,h,first_frame,camera\n007,0.mp4,10,20,20,20,3,north\n")
    summary = trackfleet.run(manifest, tmp_path / "out", probe())
    assert summary["trackers"]["probe"]["success_auc"] is None
    rows = stored(tmp_path / "out")
    assert [(row["clip"], row["frame"], row["iou"]) for row in rows] == [("007", n, None) for n in range(3, 12)]
    assert rows[0]["time"] == pytest.approx(0.1)
    assert [rows[0][key] for key in "xywh"] == [10, 20, 20, 20]
    (target,) = stored(tmp_path / "out", "targets")
    assert (target["camera"], target["width"], target["height"]) == ("north", 96, 64)


def test_each_bad_row_costs_only_its_clip(manifest, tmp_path):
    (manifest.parent / "cut.mp4").write_bytes((manifest.parent / "0.mp4").read_bytes()[:900])
    rows = {
        "good,0.mp4,10,20,20,20,": None,
        "missing,gone.mp4,10,20,20,20,": "gone.mp4",
        "bucket,s3://my bucket/0.mp4,10,20,20,20,": "my bucket",
        "flat,0.mp4,10,20,0,20,": "area",
        "outside,0.mp4,500,20,20,20,": "outside",
        "long,0.mp4,10,20,20,20,99": "99",
        "cut,cut.mp4,10,20,20,20,": "cut.mp4",
    }
    manifest.write_text("\n".join(["clip,source,x,y,w,h,last_frame", *rows]))
    scores = trackfleet.run(manifest, tmp_path / "out", probe())["trackers"]["probe"]
    assert (scores["clips"], scores["failed"]) == (1, 6)
    errors = {row["clip"]: row["error"] for row in stored(tmp_path / "out", "failures")}
    for number, (row, cause) in list(enumerate(rows.items(), 2))[1:]:
        assert errors[row.partition(",")[0]].startswith(f"row {number}: ")
        assert cause in errors[row.partition(",")[0]]
    assert [row["clip"] for row in stored(tmp_path / "out")] == ["good"] * 12


def test_rows_do_not_depend_on_what_shares_the_source(tmp_path):
    """The probe blanks each frame that it is given, and the ranges overlap, touch and leave gaps."""
    manifest = make_clips(tmp_path, 1, frames=60)
    rows = [f"r{a},0.mp4,30,20,20,20,{a},{b}" for a, b in ((40, ""), (0, 9), (5, 20), (21, 25), (30, 30), (35, 45))]
    header = "clip,source,x,y,w,h,first_frame,last_frame\n"
    manifest.write_text(header + "\n".join(rows))
    trackers = [probe(), "fs-emkcf"]
    trackfleet.run(manifest, tmp_path / "together", trackers)
    for tracker in trackers:
        for row in rows:
            manifest.write_text(header + row)
            trackfleet.run(manifest, tmp_path / "apart", tracker, cpus=1)
    assert len(stored(tmp_path / "together")) == 2 * (20 + 10 + 16 + 5 + 1 + 11)
    assert stored(tmp_path / "together") == stored(tmp_path / "apart")


def test_trajectories_are_the_same_on_one_worker_and_in_any_order(tmp_path):
    manifest = synthetic.write_demo_clips(tmp_path)
    trackers = ["fleet", "fs-emkcf", "struck"]
    trackfleet.run(manifest, tmp_path / "two", trackers)
    header, *rows = manifest.read_text().splitlines()
    manifest.write_text("\n".join([header, *reversed(rows)]))
    trackfleet.run(manifest, tmp_path / "one", trackers[::-1], cpus=1)
    assert stored(tmp_path / "one") == stored(tmp_path / "two")


@pytest.mark.parametrize(("protocol", "runs"), [("tre", 20), ("sre", 12)])
def test_protocols_add_runs_and_never_mix(tmp_path, protocol, runs):
    manifest, out = make_clips(tmp_path, 1, frames=60), tmp_path / "out"
    once = trackfleet.run(manifest, out, probe())
    many = trackfleet.run(manifest, out, probe(), protocol=protocol)
    metrics = [row for row in stored(out, "metrics") if row["protocol"] == protocol]
    assert len(metrics) == runs
    assert all(row["first_frame"] + row["frames"] == 60 for row in metrics)
    assert (many["protocol"], many["trackers"]["probe"]["frames"]) == (protocol, sum(row["frames"] for row in metrics))
    assert trackfleet.run(manifest, out, probe()) == once


def test_targets_end_when_lost_or_old(tmp_path):
    manifest = make_clips(tmp_path, 1, frames=60)
    trackers = [probe("steady"), probe("loser", lost_from=5)]
    summary = trackfleet.run(manifest, tmp_path / "out", trackers, stop_after_lost=0.2, max_duration=1)
    ends = {row["tracker"]: (row["ended"], row["frames"]) for row in stored(tmp_path / "out", "metrics")}
    assert ends == {"loser": ("lost", 11), "steady": ("max_duration", 31)}
    assert summary["trackers"]["steady"]["precision"] == 1
    assert summary["trackers"]["loser"]["precision"] == pytest.approx(11 / 31)


def test_a_sweep_runs_each_combination(manifest, tmp_path):
    summary = trackfleet.run(manifest, tmp_path / "out", "kcf:padding=[1.5,2.0]")
    assert list(summary["trackers"]) == ["kcf:padding=1.5", "kcf:padding=2"]


def test_other_rules_rescore_without_tracking(manifest, tmp_path):
    tracker = probe(log=tmp_path / "log")
    fresh = trackfleet.run(manifest, tmp_path / "fresh", probe(), rules="got10k")["trackers"]["probe"]
    first = trackfleet.run(manifest, tmp_path / "out", tracker)
    write_reports([str(tmp_path / "out")], str(tmp_path / "elsewhere"), "got10k", Storage())
    assert trackfleet.read_results(tmp_path / "out").summary == first
    write_reports([str(tmp_path / "out")], None, "got10k", Storage())
    summary = trackfleet.read_results(tmp_path / "out").summary
    assert (summary["rules"], summary["trackers"]["probe"]["average_overlap"]) == ("got10k", fresh["average_overlap"])
    assert trackfleet.run(manifest, tmp_path / "out", tracker) == first
    assert len(logged(tmp_path / "log")) == 4


def test_an_error_in_a_tracker_is_tried_again_and_then_listed(manifest, tmp_path):
    trackers = [
        probe("flaky", fault="fail_once", victim=11, log=tmp_path / "log"),
        probe("bad", fault="fail", victim=12),
    ]
    summary = trackfleet.run(manifest, tmp_path / "out", trackers)
    assert {label: scores["clips"] for label, scores in summary["trackers"].items()} == {"flaky": 4, "bad": 3}
    (failure,) = stored(tmp_path / "out", "failures")
    assert failure["error"].startswith("row 4: at frame 2: RuntimeError: no luck (probe.py, line ")
    assert len(stored(tmp_path / "out")) == 7 * 12


@pytest.mark.parametrize(("fault", "cause"), [("segfault", "crashed"), ("hang", "no progress")])
def test_a_task_that_dies_costs_one_clip_and_tracker(tmp_path, fault, cause):
    manifest = make_clips(tmp_path, 6)
    trackfleet.run(manifest, tmp_path / "out", [probe("bad", fault=fault, victim=12), probe()], stall_timeout=4)
    (failure,) = stored(tmp_path / "out", "failures")
    assert (failure["clip"], failure["tracker"]) == ("c2", "bad")
    assert cause in failure["error"]
    assert len(stored(tmp_path / "out")) == 11 * 12


def test_a_slow_clip_is_not_a_hang(tmp_path):
    summary = trackfleet.run(make_clips(tmp_path, 1), tmp_path / "out", probe(delay=0.7), stall_timeout=4)
    assert summary["trackers"]["probe"]["failed"] == 0


def test_a_gpu_that_can_never_come_is_an_error(manifest, tmp_path):
    deep = probe(kind="Deep", log=tmp_path / "log")
    with pytest.raises(trackfleet.UsageError, match="no node of the cluster has a GPU"):
        trackfleet.run(manifest, tmp_path / "out", deep, device="cuda", worker_wait=1)
    assert not (tmp_path / "out").exists()


def test_without_a_gpu_a_deep_tracker_runs_on_the_cpu_and_says_so(manifest, tmp_path, capsys):
    trackfleet.run(manifest, tmp_path / "out", probe(kind="Deep", log=tmp_path / "log"))
    assert "probe will run on the CPU" in capsys.readouterr().err
    assert {row["device"] for row in stored(tmp_path / "out", "metrics")} == {"cpu"}
