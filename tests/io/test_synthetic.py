import numpy as np
import pytest

from tests.io.media.painted import read
from trackfleet.errors import UsageError
from trackfleet.io import synthetic

SIZE = (160, 120)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return synthetic.write_demo_clips(tmp_path_factory.mktemp("demo") / "clips").parent


def snapshot(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir() if path.name[0] != "."}


@pytest.mark.parametrize("make", [synthetic.motion, synthetic.zoom, synthetic.occlusion, synthetic.leaving])
def test_the_boxes_are_where_the_target_is_drawn(make):
    scene = make(40, SIZE, seed=4)
    empty = make(40, SIZE, seed=4)
    empty.boxes = empty.boxes - (1000, 0, 0, 0)
    for index, (x, y, w, h) in enumerate(scene.boxes):
        rows, columns = np.nonzero(np.abs(scene[index].astype(int) - empty[index]).max(2) > 12)
        if scene.absent[index]:
            assert len(rows) < h
        elif scene.visible[index] > 0.999:
            drawn = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
            assert drawn == pytest.approx((x, y, x + w, y + h), abs=2)
    assert scene.absent.any() == (make in (synthetic.occlusion, synthetic.leaving))


def test_the_seed_decides_the_pixels():
    one, same, other = (synthetic.motion(3, SIZE, seed)[2] for seed in (1, 1, 2))
    assert np.array_equal(one, same)
    assert not np.array_equal(one, other)


@pytest.mark.parametrize("write", [synthetic.write_video, synthetic.write_images])
def test_written_scenes_read_back(tmp_path, write):
    scene = synthetic.motion(12, SIZE)
    for picture, frame in zip(read(write(tmp_path / "scene", scene)), scene, strict=True):
        assert np.abs(picture.frame[:, :].astype(int) - frame).mean() < 5


def test_the_demo_is_not_rewritten_and_a_missing_file_comes_back_the_same(demo):
    before = snapshot(demo)
    synthetic.write_demo_clips(demo)
    assert snapshot(demo) == before
    (demo / "zoom.mp4").unlink()
    synthetic.write_demo_clips(demo)
    after = snapshot(demo)
    assert after.pop("zoom.mp4")[0] == before.pop("zoom.mp4")[0]
    assert after == before


def test_the_demo_overwrites_no_file_of_the_users(tmp_path):
    (tmp_path / "manifest.csv").write_text("mine")
    with pytest.raises(UsageError, match=r"manifest\.csv is not the demo's own"):
        synthetic.write_demo_clips(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("manifest.csv", "mine")]
