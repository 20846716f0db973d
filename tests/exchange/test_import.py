import io
import shutil

import numpy as np
import pytest
import scipy.io
from pytest import approx

from tests.exchange.folders import failures, near, path_of, record, stored_boxes, text, write
from tests.metrics import reference
from tests.report.runs import make_run
from trackfleet.errors import InputError, UsageError
from trackfleet.io.exchange.matching import ResultIndex
from trackfleet.io.results import Results
from trackfleet.io.storage import Storage
from trackfleet.io.synthetic import write_images
from trackfleet.jobs import importing
from trackfleet.jobs.exporting import export_results
from trackfleet.jobs.importing import import_results
from trackfleet.metrics.protocols import runs

TRUTH = path_of()
BOXES = near(TRUTH)
CONFIDENCE = np.linspace(1, 0.1, 10)


def matlab(*structs):
    cells = np.empty((1, len(structs)), object)
    cells[0, :] = [{"type": "rect", **struct} for struct in structs]
    scipy.io.savemat(file := io.BytesIO(), {"results": cells})
    return file.getvalue()


@pytest.fixture
def imported(tmp_path):
    """Imports files of results against files of truth into tmp_path/out, and gives the tracker's summary."""

    def run(results, truth=None, name="theirs", **options):
        for folder, files in (("results", results), ("truth", truth or {"walker.txt": TRUTH})):
            shutil.rmtree(tmp_path / folder, ignore_errors=True)
            write(tmp_path / folder, files)
        summary = import_results(tmp_path / "results", tmp_path / "truth", name, tmp_path / "out", **options)
        return summary["trackers"][name] | {"summary": summary}

    return run


LAYOUTS = {
    "pysot": ({"results/OTB100/theirs/walker.txt": BOXES}, None),
    "got10k": ({"walker.txt": BOXES, "times/walker_time.txt": "0.02\n" * 10}, 50),
    "got10k server": ({"walker/walker_001.txt": BOXES, "walker/walker_time.txt": "0.04\n" * 10}, 25),
    "pytracking": ({"default_000/uav_walker.txt": text(BOXES, "\t"), "default_000/uav_walker_time.txt": "0.1"}, 10),
    "lasot": ({"theirs_tracking_result/walker.txt": text(BOXES, " "), "b_tracking_result/walker.txt": TRUTH}, None),
    "spreadsheet": ({"Walker.CSV": "\ufeffx;y;w;h\r\n" + text(BOXES, ";") + "\r\n", "._walker.txt": b"\0\xff"}, None),
    "matlab": ({"Walker_Theirs.mat": matlab({"res": BOXES}), "Walker_KCF.mat": matlab({"res": TRUTH})}, None),
}


@pytest.mark.parametrize(("files", "fps"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_toolkits_layout_gives_the_same_scores(imported, tmp_path, files, fps):
    found = imported(files)
    expected = reference.one_pass("default", BOXES.tolist(), TRUTH.tolist(), [False] * 10)
    assert {name: found[name] for name in expected} == approx(expected)
    assert (found["fps"], found["clips"], found["failed"]) == (approx(fps), 1, 0)
    assert (stored_boxes(tmp_path / "out", "walker") == BOXES).all()


@pytest.mark.parametrize(
    ("clips", "paths", "expected"),
    [
        (["Jogging-1", "Jogging-2"], ["jogging.2.txt", "Jogging_1.txt"], ["Jogging_1.txt", "jogging.2.txt"]),
        (["Human4", "CarScale"], ["Human4-2_A.mat", "carScale_A.mat"], ["Human4-2_A.mat", "carScale_A.mat"]),
        (["car1", "car1_s"], ["car1_s_EC_HC.mat", "car1_EC_HC.mat"], ["car1_EC_HC.mat", "car1_s_EC_HC.mat"]),
        (["Ball_ce", "Bee"], ["Ball_ce_KCF.txt", "Bee_KCF.txt"], ["Ball_ce_KCF.txt", "Bee_KCF.txt"]),
        (["cat", "Cat"], ["Cat.txt", "cat.txt"], ["cat.txt", "Cat.txt"]),
        (["a/b", "b"], ["a/b.txt", "b.txt"], ["a/b.txt", "b.txt"]),
        (["lap", "lap_time"], ["lap.txt", "lap_time.txt"], ["lap.txt", "lap_time.txt"]),
        (["cam", "dog"], ["cam_2.txt", "dog_2.txt"], [None, None]),
        (["cam", "dog"], ["cam_left.txt", "dog.txt"], [None, "dog.txt"]),
        (["cam", "dog"], ["a/cam.txt", "b/Cam.txt", "a/dog.txt"], [None, "a/dog.txt"]),
        (["cam", "dog"], ["theirs/cam.txt", "b/cam.txt", "b/dog.txt"], ["theirs/cam.txt", None]),
    ],
)
def test_files_are_matched_to_clips_and_never_guessed(clips, paths, expected):
    index = ResultIndex(paths, clips, "theirs")
    for clip, path in zip(clips, expected, strict=True):
        if path is None:
            with pytest.raises(InputError, match="this clip's name"):
                index.files(clip)
        else:
            assert index.files(clip) == [(path, None, None)]


def test_confidence_files_give_long_term_scores(imported, tmp_path):
    values = [f"{value}\n" for value in CONFIDENCE]
    vot = {
        "longterm/walker/walker_001.txt": "1\n" + text(BOXES[1:4]) + "0\n" + text(BOXES[5:]),
        "longterm/walker/walker_001_confidence.value": "\n" + "".join(values[1:]),
    }
    boxes = np.where(np.arange(10)[:, None] == 4, np.nan, BOXES)
    pytracking = {"walker.txt": boxes, "walker_object_presence_scores.txt": "".join(values)}
    expected = reference.long_term([[(boxes.tolist(), CONFIDENCE, TRUTH.tolist(), [False] * 10)]])[0]
    for files in (pytracking, vot):
        assert imported(files, rules="long-term")["long_term_f"] == approx(expected)
    assert (stored_boxes(tmp_path / "out", "walker")[0] == TRUTH[0]).all()


def test_each_bad_result_is_a_named_failure_of_its_clip_alone(imported, tmp_path):
    bad = {
        "half.txt": (BOXES[:5], "half.txt has 5 boxes for the clip's 10 frames"),
        "long.txt": (path_of(11), "has 11 boxes for the clip's 10 frames"),
        "empty.txt": ("", "has 0 boxes"),
        "torn.txt": (text(BOXES[:9]) + "61.5,4", "line 10"),
        "reset.txt": ("1\n" + text(BOXES[1:4]) + "2\n0\n0\n0\n0\n1\n", "reset protocol"),
        "binary.bin": (b"\1\0", "binary VOT"),
        "cut_t.mat": (matlab({"res": BOXES})[:200], "not a readable MATLAB file"),
        "affine_t.mat": (matlab({"res": np.ones((10, 6)), "type": "ivtAff"}), "'ivtAff'"),
        "wide_t.mat": (matlab({"res": np.ones((10, 8))}), "N x 4"),
        "few_t.mat": (matlab({"res": BOXES}, {"res": BOXES}), "2 runs"),
        "unsure.txt": (BOXES, "3 values for 10 boxes"),
    }
    expected = {name.split(".")[0].removesuffix("_t"): message for name, (_, message) in bad.items()}
    expected["gone"] = "no result file"
    files = {name: content for name, (content, _) in bad.items()}
    files |= {"unsure_confidence.value": "1\n1\n1\n", "walker.txt": BOXES, "stray.txt": BOXES}
    found = imported(files, {f"{clip}.txt": TRUTH for clip in [*expected, "walker"]})
    assert (found["clips"], found["failed"]) == (1, len(expected))
    assert "stray.txt" in found["summary"]["notes"][-1]
    for clip, error in failures(tmp_path / "out").items():
        assert expected[clip] in error
    assert set(Results.open(tmp_path / "out").trajectories()["clip"].to_pylist()) == {"walker"}


def test_truth_and_result_are_checked_against_the_images(tmp_path):
    write_images(tmp_path / "img", [np.zeros((120, 160, 3), np.uint8)] * 10, ".jpg")
    rows = {"nine": 9, "ten": 10, "eleven": 11, "first": 1, "late": 7}
    write(tmp_path, {f"{name}.txt": path_of(count) for name, count in rows.items()})
    write(tmp_path / "results", {f"{name}.txt": path_of(count) for name, count in (rows | {"first": 5}).items()})
    lines = [f"{name},img,{name}.txt,{3 * (name == 'late')}\n" for name in rows]
    write(tmp_path, {"clips.csv": "clip,source,groundtruth,first_frame\n" + "".join(lines)})
    import_results(tmp_path / "results", tmp_path / "clips.csv", "theirs", tmp_path / "out")
    errors = failures(tmp_path / "out")
    assert errors.keys() == {"nine", "eleven", "first"}
    assert "9 boxes for the 10 frames" in errors["nine"] and "11 boxes for the 10 frames" in errors["eleven"]
    assert "5 boxes for the clip's 10 frames" in errors["first"]
    results = Results.open(tmp_path / "out")
    assert results.trajectories(["late"])["frame"].to_pylist() == list(range(3, 10))
    assert results.metrics["width"].to_pylist() == [160, 160]


def test_a_long_result_is_cut_where_the_benchmark_does_so(imported):
    found = imported({"walker.txt": np.concatenate([TRUTH, BOXES])}, rules="lasot")
    assert (found["frames"], found["success_auc"]) == (10, approx(20 / 21))
    assert "past the clip's end" in found["summary"]["notes"][-1]


@pytest.mark.parametrize(("truth_rows", "result_rows"), [(354, 354), (354, 349), (349, 354)])
def test_tiger1_is_scored_from_its_sixth_image(imported, truth_rows, result_rows):
    boxes = np.abs(path_of(354)) + 1
    found = imported({"Tiger1.txt": boxes[-result_rows:]}, {"tiger1.txt": boxes[-truth_rows:]})
    assert (found["frames"], found["average_overlap"]) == (349, approx(1))


def test_got10k_repetitions_are_pooled(imported):
    lost = TRUTH + np.array([100, 0, 0, 0])
    files = {f"walker/walker_00{number}.txt": boxes for number, boxes in enumerate((TRUTH, lost, TRUTH), 1)}
    found = imported(files | {"walker/walker_time.txt": "0.1,0.2,0.3\n" * 10}, rules="got10k")
    assert (found["average_overlap"], found["clips"], found["fps"]) == approx((2 / 3, 1, 5))
    assert "bound boxes by the frame" in found["summary"]["notes"][-1]


def test_matlab_tre_and_sre_results(imported, tmp_path):
    truth = np.tile([40.0, 40, 20, 20], (60, 1)) + np.arange(60)[:, None] * [3, 0, 0, 0]
    starts = runs("tre", truth[0], truth, None, (400, 300), ())
    found = imported({"walker_t.mat": matlab(*({"res": truth[run.offset :]} for run in starts))}, {"walker.txt": truth})
    assert (found["summary"]["protocol"], found["average_overlap"]) == ("tre", 1)
    assert Results.open(tmp_path / "out").metrics["first_frame"].to_pylist() == [run.offset for run in starts]

    shifts = ["left", "right", "up", "down", "topLeft", "topRight", "bottomLeft", "bottomRight"]
    growth = dict.fromkeys(shifts, 0) | {f"scale_{tenths}": tenths - 10 for tenths in (8, 9, 11, 12)}
    structs = [{"shiftType": name, "res": truth + by * np.array([-1, -1, 2, 2])} for name, by in growth.items()]
    found = imported({"walker_t.mat": matlab(*structs)}, {"walker.txt": truth})
    assert (found["summary"]["protocol"], found["average_overlap"], found["frames"]) == ("sre", approx(1), 12 * 60)


def test_trackers_rank_side_by_side_and_importing_again_replaces(imported, tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "COMMIT_ROWS", 10)
    first = imported({"Walker.txt": BOXES, "b.txt": BOXES}, {"Walker.txt": TRUTH, "b.txt": TRUTH}, "A", rules="otb")
    truth = {"walker.txt": TRUTH, "b.txt": TRUTH}
    imported({"walker.txt": BOXES, "b.txt": BOXES}, truth, "B")
    summary = imported({"walker.txt": TRUTH}, truth, "B")["summary"]
    assert summary["rules"] == "otb"
    assert summary["trackers"]["A"]["success_auc"] == first["success_auc"]
    assert [summary["trackers"]["B"][key] for key in ("success_auc", "clips", "failed")] == [approx(20 / 21), 1, 1]
    assert (stored_boxes(tmp_path / "out", "Walker", "B") == TRUTH).all()


def test_results_on_different_truth_never_rank_together(imported, tmp_path):
    imported({"walker.txt": BOXES}, name="first")
    summary = imported({"walker.txt": BOXES}, {"walker.txt": TRUTH + 5}, name="second")["summary"]
    assert list(summary["trackers"]) == ["second"]
    assert "first was imported against other ground truth" in summary["notes"][0]
    summary = imported({"walker.txt": BOXES}, {"walker.txt": text(TRUTH, "\t")}, name="second")["summary"]
    assert (list(summary["trackers"]), summary["notes"]) == (["first", "second"], [])


def test_the_truth_of_tracked_results_prevails(imported, tmp_path):
    tracked = make_run(tmp_path / "out", {"kcf": {"walker": 0.5}}, lengths={"walker": 10})
    found = imported({"walker.txt": BOXES})
    assert (found["clips"], found["failed"]) == (0, 1)
    assert "ground truth is not the one" in failures(tmp_path / "out")["walker"]
    assert Results.open(tmp_path / "out").metrics["success_auc"] == tracked.metrics["success_auc"]
    assert imported({"walker.txt": BOXES}, {"walker.txt": [[10, 10, 20, 20]] * 10})["clips"] == 1


def test_box_files_leave_a_manifests_columns_in_place(imported, tmp_path):
    rows = "clip,source,labels,attributes,camera\nwalker,walker.mp4,walker.txt,night,gate\n"
    folder = write(tmp_path / "first", {"clips.csv": rows, "walker.txt": TRUTH, "results/walker.txt": BOXES})
    import_results(
        folder / "results", folder / "clips.csv", "first", tmp_path / "out", columns={"groundtruth": "labels"}
    )
    imported({"walker.txt": BOXES})
    (target,) = Results.open(tmp_path / "out").targets.to_pylist()
    assert (target["camera"], target["attributes"]) == ("gate", ["night"])


def test_other_rules_rescore_the_trackers_that_are_there(imported):
    imported({"walker.txt": TRUTH}, name="A")
    summary = imported({"walker.txt": TRUTH}, name="B", rules="trackingnet")["summary"]
    assert [summary["trackers"][name]["success_auc"] for name in "AB"] == approx([1, 1])
    assert imported({"other.txt": TRUTH}, {"other.txt": TRUTH}, "B")["summary"]["rules"] == "default"


def test_wrong_usage_changes_nothing(imported, tmp_path):
    record(tmp_path / "out", {"walker": TRUTH}, label="kcf", digest="computed")
    before = (tmp_path / "out/run.json").read_bytes()
    with pytest.raises(UsageError, match="tracked as kcf"):
        imported({"walker.txt": BOXES}, name="kcf")
    with pytest.raises(UsageError, match=r"no result for any of the clips walker; its files are other\.txt"):
        imported({"other.txt": BOXES})
    with pytest.raises(UsageError, match="cannot be a tracker's name"):
        imported({"walker.txt": BOXES}, name=" ")
    with pytest.raises(UsageError, match="nowhere does not exist"):
        import_results(tmp_path / "nowhere", tmp_path / "truth", "x", tmp_path / "out")
    with pytest.raises(UsageError, match="not a complete zip"):
        import_results(write(tmp_path, {"r.zip": b"PK\3\4"}) / "r.zip", tmp_path / "truth", "x", tmp_path / "out")
    assert (tmp_path / "out/run.json").read_bytes() == before


def test_import_and_export_in_an_object_store(s3):
    storage = Storage()
    storage.write(f"{s3}/truth/walker.txt", text(TRUTH).encode())
    storage.write(f"{s3}/results/t/walker.txt", text(BOXES).encode())
    first = import_results(f"{s3}/results", f"{s3}/truth", "theirs", f"{s3}/out")
    for format, place in [("text", f"{s3}/text"), ("got10k", f"{s3}/got.zip")] * 2:
        export_results(f"{s3}/out", format, place)
        assert import_results(place, f"{s3}/truth", "theirs", f"{s3}/out")["trackers"] == first["trackers"]


PUBLISHED = {
    "Struck": (0.584, 0.429),
    "KCF": (0.696, 0.477),
    "DSST": (0.680, 0.513),
    "CF2": (0.837, 0.562),
    "LCT": (0.762, 0.562),
    "Staple": (0.784, 0.581),
    "MKCFup": (0.774, 0.598),
    "SRDCFdecon": (0.825, 0.627),
    "CCOT": (0.898, 0.671),
    "SiamRPN++": (0.905, 0.695),
}


@pytest.mark.parametrize(("name", "figures"), PUBLISHED.items(), ids=PUBLISHED)
def test_published_otb100_figures(real_data, tmp_path, name, figures):
    summary = import_results(real_data / "published" / name, real_data / "annotations/otb100", name, tmp_path)
    found = summary["trackers"][name]
    assert (summary["rules"], found["clips"], found["failed"]) == ("otb", 100, 0)
    assert (found["precision"], found["success_auc"]) == approx(figures, abs=0.001)
