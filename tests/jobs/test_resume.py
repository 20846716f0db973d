import os
import shutil

import pytest

import trackfleet
from tests.jobs.support import PROBE_FILE, logged, make_clips, probe, stored
from trackfleet.io.output import Output
from trackfleet.io.storage import Storage
from trackfleet.jobs.status import status

pytestmark = pytest.mark.usefixtures("shared_ray")


@pytest.fixture
def rerun(manifest, tmp_path):
    """Runs the job once. The function runs it again, and returns the first x of each target that was tracked."""
    log = tmp_path / "log"

    def run(*trackers, **options):
        log.unlink(missing_ok=True)
        trackfleet.run(manifest, tmp_path / "out", trackers or [probe(log=log)], **options)
        return sorted(logged(log))

    assert run() == ["10", "11", "12", "13"]
    return run


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def change_box(folder):
    edit(folder / "clips.csv", "attributes", "attributes,x,y,w,h")
    edit(folder / "clips.csv", "1.txt,odd", "1.txt,odd,11,22,20,20")


def change_range(folder):
    edit(folder / "clips.csv", "attributes", "attributes,first_frame,x,y,w,h")
    edit(folder / "clips.csv", "1.txt,odd", ",odd,4,11,20,20,20")


def change_truth(folder):
    edit(folder / "1.txt", "12.0,20", "13.0,20")


def change_source(folder):
    shutil.copy(folder / "0.mp4", folder / "1.mp4")


@pytest.mark.parametrize("change", [change_box, change_range, change_truth, change_source])
def test_a_changed_clip_is_computed_again_and_replaces_its_rows(manifest, tmp_path, rerun, change):
    before = stored(tmp_path / "out")
    change(manifest.parent)
    assert rerun() == ["11"]
    trackfleet.run(manifest, tmp_path / "fresh", probe())
    assert stored(tmp_path / "out") == stored(tmp_path / "fresh") != before
    assert len(stored(tmp_path / "out", "metrics")) == 4


def test_a_finished_job_does_nothing_until_told_to_redo(manifest, tmp_path, rerun):
    edit(manifest, "1.txt,odd", "1.txt,special")
    assert rerun() == []
    assert "special" in trackfleet.read_results(tmp_path / "out").summary["trackers"]["probe"]["attributes"]
    assert len(rerun(redo=["probe"])) == 4
    assert len(stored(tmp_path / "out")) == 48


def test_changed_settings_limits_or_code_are_computed_again(tmp_path, rerun):
    log, plugin = tmp_path / "log", tmp_path / "edited_probe.py"
    assert len(rerun(probe(log=log, lost_from=50))) == 4
    assert len(rerun(probe(log=log, lost_from=50), max_duration=9)) == 4
    shutil.copy(PROBE_FILE, plugin)
    copy = f"{plugin}:Probe:label=probe,log={log}"
    assert (len(rerun(copy)), rerun(copy)) == (4, [])
    edit(plugin, "else 0.9", "else 0.75")
    assert len(rerun(copy)) == 4
    assert [row["confidence"] for row in stored(tmp_path / "out") if row["frame"]] == [0.75] * 44


def test_changed_weights_are_computed_again(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    from tests.tracker.checkpoints import contract_settings

    settings = contract_settings(tmp_path)
    tracker = "ccft:label=deep," + ",".join(f"{key}={value}" for key, value in settings.items())
    manifest, out = make_clips(tmp_path / "clips", 1), tmp_path / "out"
    trackfleet.run(manifest, out, tracker)
    before = stored(out)
    weights = safetensors.load_file(settings["weights"])
    safetensors.save_file({name: tensor.flip(0) for name, tensor in weights.items()}, settings["weights"])
    trackfleet.run(manifest, out, tracker)
    assert len(stored(out)) == len(before) == 12
    assert stored(out) != before


def test_added_clips_and_trackers_alone_are_computed(manifest, tmp_path, rerun):
    with manifest.open("a") as file:
        file.write("again,0.mp4,2.txt,\n")
    assert rerun() == ["12"]
    assert len(rerun(probe(log=tmp_path / "log"), probe("second", log=tmp_path / "log"))) == 5


def test_removed_clips_keep_their_rows_and_leave_the_summary(manifest, tmp_path, rerun):
    whole = manifest.read_text()
    edit(manifest, "c1,1.mp4,1.txt,odd\n", "")
    assert rerun() == []
    assert trackfleet.read_results(tmp_path / "out").summary["trackers"]["probe"]["clips"] == 3
    assert len(stored(tmp_path / "out")) == 48
    assert status(Output(str(tmp_path / "out"), Storage()))["removed_clips"] == 1
    manifest.write_text(whole)
    assert rerun() == []


def test_a_stale_result_of_another_tracker_is_not_summarised(manifest, tmp_path, rerun):
    change_truth(manifest.parent)
    rerun(probe("second"))
    trackers = trackfleet.read_results(tmp_path / "out").summary["trackers"]
    assert (trackers["probe"]["clips"], trackers["second"]["clips"]) == (3, 4)


def test_a_failed_clip_has_no_rows_until_it_is_mended(manifest, tmp_path, rerun):
    before = stored(tmp_path / "out")
    os.rename(manifest.parent / "1.mp4", tmp_path / "away")
    assert rerun() == []
    assert {row["clip"] for row in stored(tmp_path / "out")} == {"c0", "c2", "c3"}
    os.rename(tmp_path / "away", manifest.parent / "1.mp4")
    assert rerun() == ["11"]
    assert (stored(tmp_path / "out"), stored(tmp_path / "out", "failures")) == (before, [])


def test_an_archive_that_is_out_of_reach_loses_no_results(manifest, tmp_path, rerun):
    for video in manifest.parent.glob("*.mp4"):
        video.unlink()
    with pytest.raises(trackfleet.UsageError, match="4 clips with results can no longer be read"):
        rerun()
    assert len(stored(tmp_path / "out")) == 48


def test_results_whose_trajectories_were_deleted_are_computed_again(tmp_path, rerun):
    shutil.rmtree(tmp_path / "out/trajectories")
    assert len(rerun()) == 4
    assert len(stored(tmp_path / "out", "metrics")) == 4


def test_other_files_in_the_output_are_left_alone(tmp_path, rerun):
    theirs = [tmp_path / "out" / name for name in ("notes.txt", "trajectories/mine.parquet", "metrics/0.parquet")]
    for path in theirs:
        path.write_text("mine")
    rerun(redo=["probe"])
    assert [path.read_text() for path in theirs] == ["mine"] * 3


@pytest.mark.parametrize("name", ["run.json", "summary.json", "report.html"])
def test_a_folder_with_a_foreign_file_of_our_name_is_refused(manifest, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(trackfleet.UsageError, match=name):
        trackfleet.run(manifest, tmp_path, probe())
    assert (tmp_path / name).read_text() == "{}"


def test_a_redo_that_was_stopped_resumes_and_never_mixes_with_old_results(tmp_path, rerun, monkeypatch):
    def stop(*_):
        raise trackfleet.JobStoppedError

    for stopped_at in ("trackfleet.jobs.driver.Dispatcher.run", "trackfleet.jobs.publishing.Publisher.settle"):
        with monkeypatch.context() as patch, pytest.raises(trackfleet.JobStoppedError):
            patch.setattr(stopped_at, stop)
            rerun(redo=["probe"])
        assert len(trackfleet.read_results(tmp_path / "out").metrics) == len(logged(tmp_path / "log"))
    assert (rerun(redo=["probe"]), rerun(), len(rerun(redo=["probe"]))) == ([], [], 4)


def test_results_that_vanish_during_a_run_do_not_give_a_summary(tmp_path, rerun, monkeypatch):
    monkeypatch.setattr("trackfleet.jobs.driver.Dispatcher.run", lambda *_: shutil.rmtree(tmp_path / "out/metrics"))
    with pytest.raises(trackfleet.JobStoppedError, match="4 results of probe have gone"):
        rerun()
    assert not (tmp_path / "out/summary.json").exists()
