"""The got10k package reads our exports, and its reports give our scores."""

import zipfile

import numpy as np
import pytest
from pytest import approx

from tests.exchange.folders import near, path_of, record, write
from trackfleet.io.results import Results
from trackfleet.io.synthetic import write_images
from trackfleet.jobs.exporting import export_results
from trackfleet.jobs.importing import import_results
from trackfleet.metrics.aggregate import mean_curves
from trackfleet.metrics.rules import RULES

experiments = pytest.importorskip("got10k.experiments")


class Annotations(list):
    """Stands in for the toolkit's one-pass datasets, which insist on every sequence of their benchmark."""

    def __init__(self, truths):
        super().__init__((None, boxes) for boxes in truths.values())
        self.seq_names = list(truths)


def one_pass_report(experiment_type, folder, truths):
    experiment = object.__new__(experiment_type)
    vars(experiment).update(dataset=Annotations(truths), result_dir=str(folder), report_dir=str(folder / "reports"))
    vars(experiment).update(nbins_iou=21, nbins_ce=51, plot_curves=lambda *_: None)
    return experiment.report(["ours"])["ours"]["overall"]


@pytest.mark.parametrize(("kind", "gap"), [("ExperimentOTB", 0), ("ExperimentUAV123", np.nan)])
def test_one_pass_scores(tmp_path, kind, gap):
    truths = {f"clip{seed}": path_of(40 + 30 * seed, seed).round() for seed in range(3)}
    write(tmp_path / "results", {f"{name}.txt": near(boxes, spread=9).round() for name, boxes in truths.items()})
    truths["clip1"][10:20] = gap
    write(tmp_path / "truth", {f"{name}.txt": boxes for name, boxes in truths.items()})
    summary = import_results(tmp_path / "results", tmp_path / "truth", "ours", tmp_path / "out", rules="got10k-ope")
    export_results(tmp_path / "out", "text", tmp_path / "toolkit/ours")

    theirs, ours = (
        one_pass_report(getattr(experiments, kind), tmp_path / "toolkit", truths),
        summary["trackers"]["ours"],
    )
    assert [ours["success_auc"], ours["precision"], ours["success_rate"]] == approx(
        [theirs["success_score"], theirs["precision_score"], theirs["success_rate"]], abs=1e-12
    )
    curves = mean_curves(Results.open(tmp_path / "out").metrics, RULES["got10k-ope"])
    for name in ("success_curve", "precision_curve"):
        assert curves[name].values == approx(theirs[name])


def test_otb_clips_under_the_toolkits_names_and_lengths(tmp_path):
    tiger, jogger = path_of(354), path_of(307)
    out = record(tmp_path / "out", {"Tiger1": tiger[5:], "Jogging-2": jogger, "Human4-2": jogger})
    export_results(out, "got10k-text", tmp_path / "toolkit/ours")
    truths = {"Tiger1": tiger, "Jogging.2": jogger, "Human4": jogger}
    report = one_pass_report(experiments.ExperimentOTB, tmp_path / "toolkit", truths)
    assert report["success_curve"][19] == approx((350 / 354 + 2) / 3)
    assert report["speed_fps"] == approx(500)


def test_got10k_validation_scores(tmp_path):
    names = [f"GOT-10k_Val_00000{number}" for number in (1, 2, 3)]
    write(tmp_path / "data/val", {"list.txt": "\n".join(names) + "\n"})
    for seed, name in enumerate(names):
        frames, folder = 8 + 9 * seed, tmp_path / "data/val" / name
        truth = path_of(frames, seed) - [57 * (seed == 1), 0, 0, 0]  # Over the left edge, or over the bottom one.
        write_images(folder, [np.zeros((64, 128, 3), np.uint8)] * frames, ".jpg")
        labels = {"cover.label": "".join(f"{(row + 1) % 5}\n" for row in range(frames))}
        labels |= dict.fromkeys(("absence.label", "cut_by_image.label"), "0\n" * frames)
        write(folder, {"groundtruth.txt": truth, "meta_info.ini": "[METAINFO]\nresolution: (128, 64)", **labels})
        repetitions = {f"{name}_00{number}.txt": near(truth, number, 3) for number in (1, 2, 3)}
        write(tmp_path / "results" / name, repetitions)
    summary = import_results(tmp_path / "results", tmp_path / "data", "ours", tmp_path / "out")
    export_results(tmp_path / "out", "got10k", tmp_path / "ours.zip")
    zipfile.ZipFile(tmp_path / "ours.zip").extractall(tmp_path / "toolkit/GOT-10k/ours")

    places = {"result_dir": str(tmp_path / "toolkit"), "report_dir": str(tmp_path / "reports")}
    experiment = experiments.ExperimentGOT10k(str(tmp_path / "data"), "val", **places)
    experiment.plot_curves = lambda *_: None
    theirs, ours = experiment.report(["ours"])["ours"]["overall"], summary["trackers"]["ours"]
    assert summary["rules"] == "got10k"
    assert [ours["average_overlap"], ours["success_rate"]] == approx([theirs["ao"], theirs["sr"]], abs=1e-12)
    curves = mean_curves(Results.open(tmp_path / "out").metrics, RULES["got10k"])
    assert curves["success_curve"].values == approx(theirs["succ_curve"])
