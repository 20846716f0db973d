import av
import numpy as np
import pytest

from tests.io.media.painted import encode, paint, read
from trackfleet.errors import InputError, UsageError
from trackfleet.io.clips import Clip, Collection, Truth
from trackfleet.io.output import Output
from trackfleet.io.results import Results, fingerprint
from trackfleet.io.storage import Storage
from trackfleet.io.synthetic import write_images
from trackfleet.jobs.publishing import publishing
from trackfleet.jobs.recording import Recorder, RunKey
from trackfleet.metrics.rules import rules_named
from trackfleet.report.overlay import COLORS, TRUTH_COLOR, Mark, draw
from trackfleet.report.render import render
from trackfleet.tracker.base import Estimate, Status

SIZE = (320, 240)
TRUE_BOX = (30, 150, 50, 60)


def tracked(folder, source, size=SIZE):
    """From frame 3: `early` ends after 4 frames, `steady` moves on for 8, and `broken` fails."""
    labels = {label: {"name": "kcf", "settings": {}, "digest": "d"} for label in ("early", "steady", "broken")}
    collection = Collection("clips", "default", [Clip("bird", str(source)), Clip("waiting", str(source))])
    truth = Truth(np.tile(np.array(TRUE_BOX, float), (8, 1)), np.arange(8) == 6)
    with publishing(Output(str(folder / "results"), Storage())) as publisher:
        publisher.declare("manifest.csv", collection, ["c", "c"], labels, "ope", "default")
        recorder = Recorder(publisher.output, publisher.next_commit(), rules_named("default"))
        for label, left, frames in (("early", 251, 4), ("steady", 101, 8)):
            trajectory = recorder.start(RunKey("bird", label, "ope", "ope"), 3, truth)
            for frame in range(frames):
                trajectory.add(None, Estimate((left + 6 * frame, 160, 40, 40), 1.0, Status.TRACKED))
            trajectory.finish(fingerprint("c", "d"), "end", 1.0, "cpu", size)
        publisher.fail("bird", "broken", "out of memory")
        recorder.commit()
        publisher.publish()
    return Results.open(folder / "results")


def rendered(results, out, clip="bird", trackers=None):
    render(results, clip, str(out), trackers=trackers, input_storage=Storage(), output_storage=Storage())
    return read(out)


def has_line(picture, x, color):
    """At an odd x, both columns of a line share one chroma sample and keep their colour."""
    return np.abs(picture.frame[175:185, x - 1 : x + 1].mean((0, 1)) - color).max() < 70


@pytest.fixture
def results(tmp_path):
    stamps = [0, 40, 80, 120, 160, 400, 440, 480, 520, 560, 600, 640]
    return tracked(tmp_path, encode(tmp_path / "bird.mp4", (paint(n << 12, SIZE) for n in range(12)), stamps=stamps))


def test_each_box_is_drawn_on_its_own_frame_at_its_own_time(results, tmp_path):
    pictures = rendered(results, tmp_path / "out.mp4")
    assert [picture.time for picture in pictures] == pytest.approx([0, 0.04, 0.28, 0.32, 0.36, 0.4, 0.44, 0.48])
    for row, picture in enumerate(pictures):
        bits = picture.frame[100:101, 250::20][0, :, 1] > 127
        assert bits @ (1, 2, 4, 8) == 3 + row
        assert has_line(picture, 251 + 6 * row, COLORS[0]) == (row < 4)
        assert has_line(picture, 101 + 6 * row, COLORS[1])
        assert has_line(picture, TRUE_BOX[0], TRUTH_COLOR) == (row != 6)


def test_chosen_trackers(results, tmp_path):
    pictures = rendered(results, tmp_path / "out.mp4", trackers=["early"])
    assert len(pictures) == 4
    assert has_line(pictures[0], 251, COLORS[0])
    assert not any(has_line(pictures[0], 101, color) for color in COLORS[:2])


def test_images_of_an_odd_size_become_a_video_that_browsers_play(tmp_path):
    size = (321, 241)
    out = tmp_path / "new: folder" / "out.mp4"
    rendered(tracked(tmp_path, write_images(tmp_path / "bird", [paint(0, size)] * 12), size), out)
    with av.open(str(out)) as container:
        video = container.streams.video[0]
        assert (video.name, video.cctx.pix_fmt, video.cctx.width, video.cctx.height) == ("h264", "yuv420p", 322, 242)
        assert float(video.average_rate) == pytest.approx(30)
    assert out.read_bytes().index(b"moov") < out.read_bytes().index(b"mdat")


@pytest.mark.parametrize(
    ("clip", "trackers", "message"),
    [
        ("brid", None, "no clip named 'brid'; its clips include 'bird'"),
        ("bird", ["steady", "kfc"], "no tracker labelled 'kfc'; it has .*steady"),
        ("bird", ["broken"], "broken failed on 'bird': out of memory"),
        ("waiting", None, "'waiting' has not been tracked yet"),
    ],
)
def test_what_cannot_be_rendered_is_named(results, tmp_path, clip, trackers, message):
    with pytest.raises(UsageError, match=message):
        rendered(results, tmp_path / "out.mp4", clip, trackers)
    assert not (tmp_path / "out.mp4").exists()


def test_only_a_rendering_is_overwritten(results, tmp_path):
    footage = (tmp_path / "bird.mp4").read_bytes()
    with pytest.raises(UsageError, match="not overwritten"):
        rendered(results, tmp_path / "bird.mp4")
    assert (tmp_path / "bird.mp4").read_bytes() == footage
    assert len(rendered(results, tmp_path / "out.mp4")) == 8
    assert len(rendered(results, tmp_path / "out.mp4", trackers=["early"])) == 4


def test_a_source_of_another_size_is_refused(results, tmp_path):
    encode(tmp_path / "bird.mp4", 12)
    with pytest.raises(InputError, match="changed its frame size"):
        rendered(results, tmp_path / "out.mp4")


def test_the_status_shows_in_the_line():
    black = np.zeros((240, 320, 3), np.uint8)
    lines = [draw(black, "", [Mark("a", COLORS[0], (50, 150, 200, 50), state)])[150, 50:250] for state in Status]
    assert [round((line == COLORS[0]).all(1).mean(), 1) for line in lines] == [1, 0.6, 0.3]


@pytest.mark.parametrize("box", [(np.nan,) * 4, (-1e30, 5, 1e31, -4), (0, 0, 0, 0), (900, 900, 5, 5)])
def test_wild_boxes_and_labels_on_a_tiny_frame(box):
    picture = draw(np.zeros((48, 64, 3), np.uint8), "frame 0", [Mark("café\n" * 50, COLORS[0], box, "lost")])
    assert picture.shape == (192, 256, 3)
