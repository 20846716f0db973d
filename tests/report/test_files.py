import csv
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from tests.report.runs import make_run
from trackfleet.errors import JobStoppedError, UsageError
from trackfleet.io.storage import Storage
from trackfleet.jobs.reporting import write_reports
from trackfleet.report.files import write_files
from trackfleet.report.page import render_page, write_report


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def quick(monkeypatch):
    """Skips the rendering of figures, and collects the text in them."""
    texts = set()
    monkeypatch.setattr(
        Figure, "savefig", lambda self, *_, **__: texts.update(t.get_text() for t in self.findobj(Text))
    )
    return texts


def test_plots_and_tables_are_saved_and_odd_names_stay_text(tmp_path):
    trackers = {"_name": {"=1+1": 0.4, "<script>": "@boom"}, r"$\nosuch{$ 鸟": {"=1+1": 0.8, "<script>": 0.5}}
    run = make_run(tmp_path, trackers, dataset="../My Birds", attributes={"=1+1": ("+tag",)})
    urls = write_files([run], run.url, Storage())
    folder = tmp_path / "report"
    assert {Path(url).parent for url in urls} == {folder}
    for plot in ("success", "precision", "speed", "worst-1"):
        assert (folder / f"my-birds.{plot}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"my-birds.{plot}.pdf").read_bytes().startswith(b"%PDF")
    assert rows_of(folder / "my-birds.clips.csv")[0]["Clip"] == "'=1+1"
    assert rows_of(folder / "my-birds.failures.csv") == [{"Clip": "<script>", "Tracker": "_name", "Cause": "'@boom"}]
    assert "'+tag (1)" in rows_of(folder / "my-birds.attributes.csv")[0]
    second = rows_of(folder / "my-birds.ranking.csv")[1]
    assert (second["Tracker"], float(second["Difference from the best"])) == ("_name", pytest.approx(-0.4 * 20 / 21))


def test_a_legend_keeps_a_name_that_begins_with_an_underscore(tmp_path, quick):
    run = make_run(tmp_path, {"_name": {"a": 0.5}, "$x$": {"a": 1.0}})
    write_files([run], run.url, Storage())
    assert {"_name [0.500]", "$x$ [1.000]"} <= quick


def test_credentials_in_urls_reach_no_page_plot_or_table(tmp_path, quick):
    url = "https://me:hunter2@videos.example/a.mp4?signature=hunter2"
    trackers = {f"kcf:table={url}": {url: 0.5, "b": f"cannot read {url}", f"{url}2": 0.5}}
    options = {"source": url, "settings": {"table": url}, "no_truth": [f"{url}2"], "attributes": {url: (url,)}}
    run = make_run(tmp_path, trackers, **options)
    write_files([run], run.url, Storage())
    written = [render_page([run]), *quick, *(data.decode() for data in snapshot(tmp_path / "report").values())]
    assert "videos.example" in written[0]
    assert not any("hunter2" in text for text in written)


def test_a_new_report_replaces_our_files_and_leaves_all_others(tmp_path, quick):
    birds = make_run(tmp_path / "birds", {"kcf": {"a": 0.5}})
    cars = make_run(tmp_path / "cars", {"kcf": {"a": 0.5}}, dataset="cars")
    folder = tmp_path / "report"
    write_files([birds], str(tmp_path), Storage())
    (folder / "notes.csv").write_text("mine")
    (folder / "birds.ranking.csv").write_text("edited")

    before = snapshot(folder)
    with pytest.raises(UsageError, match=r"birds\.ranking\.csv was edited"):
        write_files([birds], str(tmp_path), Storage())
    assert snapshot(folder) == before

    write_files([cars], str(tmp_path), Storage())
    others = {name: data for name, data in snapshot(folder).items() if not name.startswith((".", "cars."))}
    assert others == {"notes.csv": b"mine", "birds.ranking.csv": b"edited"}


def test_an_interrupted_report_can_be_written_again(tmp_path, quick):
    class FullDisk(Storage):
        def write(self, url, data):
            if url.endswith("clips.csv"):
                raise JobStoppedError("no space left")
            super().write(url, data)

    old, new = (make_run(tmp_path / str(share), {"kcf": {"a": share}}) for share in (0.5, 1.0))
    write_files([old], str(tmp_path), Storage())
    with pytest.raises(JobStoppedError):
        write_files([new], str(tmp_path), FullDisk())
    write_files([new], str(tmp_path), Storage())
    assert float(rows_of(tmp_path / "report/birds.clips.csv")[0]["kcf"]) == pytest.approx(20 / 21)


def test_datasets_of_one_name_get_files_of_their_own(tmp_path, quick):
    runs = [make_run(tmp_path / str(n), {"kcf": {"a": 0.5}}, dataset=name) for n, name in enumerate(("鸟", "车"))]
    write_files(runs, str(tmp_path), Storage())
    assert len(list((tmp_path / "report").glob("*.ranking.csv"))) == 2


def test_a_report_goes_to_an_object_store_and_replaces_itself_there(tmp_path, s3, quick):
    storage, out = Storage(), f"{s3}/comparison"
    for dataset in ("birds", "cars"):
        runs = [make_run(tmp_path / dataset, {"kcf": {"a": 0.5}}, dataset=dataset)]
        page, urls = write_report(runs, out, storage), write_files(runs, out, storage)
    assert b"<h2>cars</h2>" in storage.read(page)
    stored = {f"{out}/report/{entry.name}" for entry in storage.list(f"{out}/report")}
    assert stored == {*urls, f"{out}/report/.trackfleet.json"}


def test_an_earlier_protocol_can_be_reported(tmp_path):
    make_run(tmp_path, {"kcf": {"a": 0.5}})
    make_run(tmp_path, {"cn2": {"a": 0.5}}, protocol="sre")
    (run,), _ = write_reports([str(tmp_path)], None, None, Storage(), protocol="OPE")
    assert (run.metrics["tracker"].to_pylist(), run.summary) == (["kcf"], None)
    with pytest.raises(UsageError, match="no results under the protocol tre"):
        write_reports([str(tmp_path)], None, None, Storage(), protocol="tre")
    with pytest.raises(UsageError, match="cannot write"):
        write_reports([str(tmp_path)], str(tmp_path / "run.json"), None, Storage())
