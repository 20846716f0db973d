import html
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.report.runs import make_large_run, make_run
from trackfleet.errors import UsageError
from trackfleet.io.output import Output
from trackfleet.io.storage import Storage
from trackfleet.report.blocks import Figure, Table
from trackfleet.report.contents import contents
from trackfleet.report.page import render_page, write_report


def text_of(results):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", render_page(results))).split())


def parts(results):
    """The tables and charts of a report's only section, by name."""
    (section,) = contents(results)
    charts = [chart for block in section.blocks if isinstance(block, Figure) for chart in block.charts]
    return {part.name: part for part in [*charts, *(block for block in section.blocks if isinstance(block, Table))]}


def test_plots_attributes_and_worst_clips_use_the_common_clips(tmp_path):
    trackers = {"weak": {"a": 0.2, "b": 0.6, "c": "crashed"}, "strong": {"a": 0.4, "b": 1.0, "c": 0.05}}
    tags = {"a": ("OCC", "SV"), "b": ("SV",), "c": ("OCC", "LR")}
    found = parts([make_run(tmp_path, trackers, attributes=tags)])

    assert [line.label for line in found["precision"].lines] == ["strong [0.700]", "weak [0.400]"]
    assert [line.label for line in found["success"].lines] == ["strong [0.667]", "weak [0.381]"]
    assert found["success"].lines[0].y == pytest.approx([0.7] * 20 + [0])
    assert [10**point.x for point in found["speed"].points] == pytest.approx([600, 400])
    assert [column.heading for column in found["attributes"].columns] == ["Tracker", "SV (2)", "OCC (1)"]
    scores = np.array([row[1:] for row in found["attributes"].rows])
    assert scores == pytest.approx(np.array([[0.7, 0.4], [0.4, 0.2]]) * 20 / 21)
    assert (found["worst-1"].title, found["worst-2"].title) == ("a", "b")
    _, weak, _, strong = found["worst-1"].areas
    assert (np.count_nonzero(weak.y > weak.base), np.count_nonzero(strong.y > strong.base)) == (4, 8)


def test_the_page_says_what_was_left_out_and_why(tmp_path):
    trackers = {"kcf": {"a": 0.5, "b": "b.mp4 is cut short"}, "cn2": {"a": 0.5, "b": 0.5}, "mine": {"a": "no GPU"}}
    text = text_of([make_run(tmp_path, trackers, settings={"padding": 2.5})])
    for expected in (
        "The ranking uses 1 of 2 clips",
        "Not finished: 1 by kcf.",
        "Not ranked, having finished no clip with ground truth: mine.",
        "b kcf b.mp4 is cut short",
        "padding=2.5",
        f"numpy {np.__version__}",
        "Rules: default. OTB's curves",
    ):
        assert expected in text


def test_a_run_in_which_everything_failed_has_a_page(tmp_path):
    text = text_of([make_run(tmp_path, {"kcf": {f"c{n}": f"row {n}: /data/c{n}.mp4 is missing" for n in range(12)}})])
    assert "Clips that no tracker finished: 12 of 12." in text
    assert "12 c0 row 0: /data/c0.mp4 is missing" in text
    assert "Ranking" not in text


@pytest.mark.parametrize("no_truth", ["abc", "ab"])
def test_clips_without_truth_show_share_tracked_confidence_and_speed(tmp_path, no_truth):
    found = parts([make_run(tmp_path, {"kcf": {"a": 1.0, "b": 0.2, "c": 0.6}}, no_truth=no_truth)])
    ((_, clips, frames, share, confidence, lost, fps),) = found["tracked"].rows
    assert (clips, frames, lost) == (len(no_truth), 20 * len(no_truth), 0)
    assert (share, confidence, fps) == pytest.approx((0.6, 0.54, 300))
    assert found["least-confident-1"].title == next(iter(found["confidence"].rows))[0] == "b"
    assert ("ranking" in found) == (no_truth == "ab")


def test_a_sweep_names_its_best_in_plots_and_lists_all_in_the_ranking(tmp_path):
    sweep = {
        f"fs-emkcf:color_dimensions=4,learning_rate=0.{n:03},padding=2,regularization=0.01": {"a": n / 40, "b": 0.5}
        for n in range(2, 40)
    }
    found = parts([make_run(tmp_path, sweep, lengths={"a": 40})])
    labels = [line.label for line in found["success"].lines if line.label]
    assert len(labels) == 12 and labels[0].startswith("fs-emkcf:col_dim=4,lea_rat=0.039,pad=2,reg=0.01 [")
    assert found["success"].legend == "below"
    assert len(found["success"].lines) == len(list(found["ranking"].rows)) == 38


def test_a_large_run_gives_a_small_page_from_few_trajectory_files(tmp_path, monkeypatch):
    run = make_large_run(tmp_path, 40, no_truth={f"0-{n}" for n in range(100)})
    read, read_table = [], Output.read_table
    monkeypatch.setattr(Output, "read_table", lambda self, name: read.append(name) or read_table(self, name))
    page = render_page([run])
    assert "20,000 clips" in page and "2,000 failures" in page
    assert len(page) < 200_000
    assert 0 < len(read) <= 12


def test_writing_the_page_imports_no_plotting_library(tmp_path):
    make_run(tmp_path, {"kcf": {"a": 0.5, "b": 0.7}})
    code = (
        "import sys; from trackfleet.io.results import Results; from trackfleet.report.page import render_page;"
        "render_page([Results.open(sys.argv[1])]); print({'matplotlib', 'scipy', 'numba', 'cv2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == "set()"


def test_only_our_own_page_is_replaced(tmp_path):
    run = make_run(tmp_path / "run", {"kcf": {"a": 0.5}})
    write_report([run], run.url, Storage())
    (tmp_path / "report.html").write_text("my thesis")
    with pytest.raises(UsageError, match="not written by trackfleet"):
        write_report([run], str(tmp_path), Storage())
    assert (tmp_path / "report.html").read_text() == "my thesis"
