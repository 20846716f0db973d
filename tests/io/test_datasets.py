import shutil
from collections import Counter

import numpy as np
import pytest

from tests.io import layouts
from tests.io.layouts import boxes, images, played, write
from trackfleet.errors import InputError, UsageError
from trackfleet.io.collection import read_collection
from trackfleet.io.datasets import detect, otb
from trackfleet.io.datasets.names import match_key
from trackfleet.io.storage import Storage
from trackfleet.io.truth import read_truth
from trackfleet.jobs.check import check
from trackfleet.metrics.rules import RULES


def read(folder, **options):
    collection = read_collection(str(folder), Storage(), **options)
    assert collection.rules in RULES
    return collection, {clip.name: clip for clip in collection.clips}


def test_the_otb_table_has_the_benchmarks_sizes():
    targets = otb.table().values()
    assert Counter(subset for facts in targets for subset in facts.subsets) == {"2013": 51, "50": 50, "100": 100}
    assert sum(facts.frames for facts in targets) == 59_040 - 5
    assert sum(bool(facts.omit) for facts in targets) == 27


@pytest.mark.parametrize(
    ("name", "numbers", "rows", "digits", "first_image", "last_image", "first_row"),
    [
        ("David", range(1, 771), 471, 4, 300, 770, 1),
        ("David", range(300, 771), 471, 4, 300, 770, 1),
        ("Football1", range(1, 82), 74, 4, 1, 74, 1),
        ("BlurCar1", range(247, 989), 742, 4, 247, 988, 1),
        ("Board", range(1, 12), 11, 5, 1, 11, 1),
        ("Tiger1", range(1, 355), 354, 4, 6, 354, 6),
        ("Tiger1", range(1, 355), 349, 4, 6, 354, 1),
        ("Tiger1", range(6, 355), 349, 4, 6, 354, 1),
    ],
)
def test_otb_frames_line_up_with_their_truth(tmp_path, name, numbers, rows, digits, first_image, last_image, first_row):
    layouts.otb(tmp_path, name, numbers, rows, digits)
    collection, clips = read(tmp_path)
    target, ends = played(clips[name])
    assert ends == (first_image % 250, last_image % 250)
    assert (target.box, len(target.truth.boxes)) == ((first_row, 5, 10, 20), last_image - first_image + 1)
    assert collection.rules == "otb"
    if name == "Tiger1":
        assert clips[name].omit[0] == (9 - 6, 15 - 6)
        assert "sixth image" in collection.notes[0]


def test_otb_folders_with_two_targets(tmp_path):
    for folder, first in (("Jogging", boxes(3)), ("Jogging-2", boxes(3)), ("Human4", "\n"), ("Mine", "")):
        images(tmp_path / folder / "img", range(1, 4))
        write(tmp_path / folder / "groundtruth_rect.1.txt", first)
        write(tmp_path / folder / "groundtruth_rect.2.txt", "9,9,9,9\n" * 3)
    _, clips = read(tmp_path)
    first_boxes = {name: played(clip)[0].box[0] for name, clip in clips.items()}
    assert first_boxes == {"Human4": 9, "Jogging-1": 1, "Jogging-2": 9, "Mine": 9}
    assert (clips["Jogging-1"].attributes, clips["Jogging-1"].omit) == (("OPR", "OCC", "DEF"), ((60, 82),))
    assert list(read(tmp_path, names=["jogging", "Human4_2"])[1]) == ["Human4", "Jogging-1", "Jogging-2"]
    assert list(read(tmp_path, attributes=["IV"])[1]) == ["Human4"]


def test_a_subset_fails_for_each_sequence_that_it_lacks(tmp_path):
    for name in ("Basketball", "Biker", "boy"):
        layouts.otb(tmp_path / "download" / "OTB100", name)
    collection, clips = read(tmp_path, subset="OTB-2013")
    assert (collection.name, len(clips)) == ("OTB-2013", 51)
    assert [name for name, clip in clips.items() if not clip.problem] == ["Basketball", "Boy"]
    assert "OTB-2013 is missing" in clips["Woman"].problem
    with pytest.raises(UsageError, match="its subsets are 2013, 50, 100"):
        read(tmp_path, subset="test")


def test_a_damaged_sequence_fails_alone(tmp_path):
    layouts.otb(tmp_path, "Deer")
    (layouts.otb(tmp_path, "Boy") / "groundtruth_rect.txt").unlink()
    (layouts.otb(tmp_path, "Football1", range(1, 82), 74) / "img" / "0040.jpg").unlink()
    write(tmp_path / "plots" / "figure1.png", b"")
    write(tmp_path / "__MACOSX" / "Deer" / "groundtruth_rect.txt", b"")
    _, clips = read(tmp_path)
    assert list(clips) == ["Boy", "Deer", "Football1"]
    assert "not the files of ground truth" in clips["Boy"].problem
    assert "numbered 1 to 74, but has 73" in clips["Football1"].problem
    assert list(read(tmp_path / "Deer")[1]) == ["Deer"]


@pytest.mark.parametrize("rows", [9, 11])
def test_truth_of_another_length_is_never_cut_to_fit(tmp_path, rows):
    layouts.otb(tmp_path, "Mine", range(1, 11), rows)
    with pytest.raises(InputError, match=f"has {rows} boxes for the 10 frames"):
        played(read(tmp_path)[1]["Mine"])


def test_lasot(tmp_path):
    for name in ("cat-1", "cat-2", "cat-18", "guitar-3"):
        layouts.lasot(tmp_path, name)
    collection, clips = read(tmp_path)
    assert (collection.rules, list(clips)) == ("lasot", ["cat-1", "cat-18", "guitar-3"])
    assert "Only 3 of the 280" in collection.notes[0]
    assert len(read(tmp_path, subset="all")[1]) == 4
    assert played(clips["cat-1"])[0].truth.absent.tolist() == [False, True, False, True]
    _, clips = read(tmp_path, subset="test")
    assert (len(clips), [name for name in clips if not clips[name].problem]) == (280, ["cat-1", "cat-18", "guitar-3"])
    assert list(read(tmp_path, subset="train")[1]) == ["cat-2"]
    write(tmp_path / "testing_set.txt", "cat-2\r\n")
    assert list(read(tmp_path)[1]) == ["cat-2"]


@pytest.mark.parametrize(("subset", "failed"), [(None, ["cat-18"]), ("train", ["cat-4"]), ("all", ["cat-4", "cat-18"])])
def test_a_sequence_that_lost_its_truth_fails_in_its_own_subset(tmp_path, subset, failed):
    for name in ("cat-1", "cat-2", "cat-4", "cat-18"):
        layouts.lasot(tmp_path, name)
    for name in ("cat-4", "cat-18"):
        next(tmp_path.rglob(f"{name}/groundtruth.txt")).unlink()
    assert [name for name, clip in read(tmp_path, subset=subset)[1].items() if clip.problem] == failed


def test_got10k(tmp_path):
    for split in ("Train", "Val", "Test"):
        layouts.got10k(tmp_path, split, 2)
    shutil.rmtree(tmp_path / "val" / "GOT-10k_Val_000002")
    collection, clips = read(tmp_path)
    assert (collection.name, collection.rules, len(clips)) == ("GOT-10k val", "got10k", 2)
    assert played(clips["GOT-10k_Val_000001"])[0].truth.absent.tolist() == [False, True, False]
    assert "list.txt is missing" in clips["GOT-10k_Val_000002"].problem
    for folder, subset in (
        (tmp_path, "test"),
        (tmp_path / "test", None),
        (tmp_path / "test/GOT-10k_Test_000001", None),
    ):
        collection, clips = read(folder, subset=subset)
        assert collection.name == "GOT-10k test"
        assert played(clips["GOT-10k_Test_000001"]) == ((0, 2, (1, 5, 10, 20), None), (1, 3))


@pytest.mark.parametrize("zipped", [False, True])
def test_trackingnet(tmp_path, zipped):
    layouts.trackingnet(tmp_path, "TEST", "-3TIfnTSM6c_2", zipped)
    layouts.trackingnet(tmp_path, "TRAIN_1", "a", zipped)
    layouts.trackingnet(tmp_path, "TRAIN_10", "b", zipped)
    collection, clips = read(tmp_path)
    assert (collection.rules, list(clips)) == ("trackingnet", ["-3TIfnTSM6c_2"])
    assert played(clips["-3TIfnTSM6c_2"]) == ((0, 11, (1, 5, 10, 20), None), (0, 11))
    assert list(read(tmp_path, subset="TRAIN_1")[1]) == ["a"]
    assert [len(played(clip)[0].truth.boxes) for clip in read(tmp_path, subset="train")[0].clips] == [12, 12]


def test_uav123(tmp_path):
    images(tmp_path / "data_seq/UAV123/truck4", range(1, 1262), 6)
    images(tmp_path / "data_seq/UAV123/car1_s", range(1, 6), 6)
    write(tmp_path / "anno/UAV123/truck4_2.txt", boxes(685))
    write(tmp_path / "anno/UAV123/car1_s.txt", boxes(3) + "NaN,NaN,NaN,NaN\n")
    write(tmp_path / "anno/UAV123/att/car1_s.txt", "1,0,0,0,0,1,0,0,0,0,0,1")
    write(tmp_path / "anno/UAV20L/truck4.txt", boxes(1200))
    collection, clips = read(tmp_path)
    assert (collection.name, collection.rules, clips["car1_s"].attributes) == ("UAV123", "uav123", ("SV", "POC", "SOB"))
    assert played(clips["truck4_2"])[1] == (577 % 250, 1261 % 250)
    target, ends = played(clips["car1_s"])
    assert ends == (1, 4) and np.isnan(target.truth.boxes[3]).all()
    assert played(read(tmp_path, subset="UAV20L")[1]["truck4"])[1] == (1, 1200 % 250)
    (tmp_path / "data_seq/UAV123").rename(tmp_path / "data_seq/UAV123_10fps")
    write(tmp_path / "anno/UAV123_10fps/truck4_2.txt", boxes(229))
    assert played(read(tmp_path, subset="10fps")[1]["truck4_2"])[1] == (193, 421 % 250)


def test_tc128(tmp_path):
    images(tmp_path / "Jogging1" / "img", range(2, 10))
    write(tmp_path / "Jogging1" / "jogging1_gt.txt", boxes(4))
    write(tmp_path / "Jogging1" / "jogging1_frames.txt", "4,7")
    write(tmp_path / "Jogging1" / "jogging1_att.txt", "OCC\r\nDEF\r\n")
    collection, clips = read(tmp_path)
    assert (collection.rules, clips["Jogging1"].attributes) == ("tc128", ("OCC", "DEF"))
    assert played(clips["Jogging1"])[1] == (4, 7)


@pytest.mark.parametrize(("rows", "frames"), [(80, 10), (81, 10), (72, 9), (10, 10)])
def test_nfs_corners_at_either_rate(tmp_path, rows, frames):
    text = "".join(f'0 {n} 5 {n + 10} 25 {n} 0 0 1 "toy car"\n' for n in range(rows))
    for rate, count in (("30", 10), ("240", rows)):
        images(tmp_path / "car" / rate / "car", range(1, count + 1), 5)
        write(tmp_path / "car" / rate / "car.txt", text)
    collection, clips = read(tmp_path)
    target, ends = played(clips["car"])
    assert (collection.rules, ends) == ("nfs", (1, frames))
    assert target.truth.boxes.tolist() == [[n * (8 if rows > 10 else 1), 5, 10, 20] for n in range(frames)]
    assert len(played(read(tmp_path, subset="240")[1]["car"])[0].truth.boxes) == rows


def test_vot(tmp_path):
    write(images(tmp_path / "old", range(1, 3), 8) / "groundtruth.txt", "10,0,20,10,10,20,0,10\n" * 2)
    write(tmp_path / "old" / "occlusion.label", "0\n1\n")
    write(tmp_path / "old" / "size_change.label", "0\n")
    images(tmp_path / "ants" / "rgb", range(1, 3), 8)
    write(tmp_path / "ants" / "sequence", "channels.color=rgb/%08d.jpg\nfps=30\n")
    for number in (1, 2):
        write(tmp_path / "ants" / f"groundtruth_{number}.txt", f"m{number},6,4,3,5,2,3,1\n" * 2)
    write(tmp_path / "list.txt", "old\nants\ngone\n")
    collection, clips = read(tmp_path)
    assert "list.txt is missing" in clips.pop("gone").problem
    first_boxes = {name: played(clip)[0].box for name, clip in clips.items()}
    assert first_boxes == {"ants-1": (2, 7, 2, 2), "ants-2": (3, 7, 2, 2), "old": (0, 0, 20, 20)}
    assert (collection.rules, clips["old"].attributes) == ("default", ("occlusion",))
    write(tmp_path / "old" / "groundtruth.txt", "1,2,3,4\nnan,nan,nan,nan\n")
    collection, clips = read(tmp_path)
    assert (collection.rules, played(clips["old"])[0].truth.absent.tolist()) == ("long-term", [False, True])


def test_a_folder_that_is_not_one_dataset_is_refused(tmp_path, monkeypatch):
    write(tmp_path / "clips.csv", "")
    with pytest.raises(UsageError, match=r"no dataset in a known layout.*Did you mean .*clips\.csv"):
        read(tmp_path)
    with pytest.raises(UsageError, match="absent does not exist"):
        read(tmp_path / "absent")
    layouts.otb(tmp_path / "a", "Deer")
    layouts.otb(tmp_path / "b", "Deer")
    with pytest.raises(UsageError, match="duplicate clip names: 'Deer'"):
        read(tmp_path)
    layouts.lasot(tmp_path / "c", "cat-1")
    with pytest.raises(UsageError, match=r"more than one dataset: OTB .*, LaSOT"):
        read(tmp_path)
    monkeypatch.setattr(detect, "MAX_FOLDERS", 3)
    with pytest.raises(UsageError, match="more than 3 folders"):
        read(tmp_path)


@pytest.mark.parametrize(
    "spellings", [("Jogging-1", "Jogging.1", "jogging_1"), ("Human4", "Human4-2", "Human4.2"), ("CarScale", "carScale")]
)
def test_every_toolkits_spelling_names_one_otb_target(spellings):
    assert {otb.table()[match_key(name)].name for name in spellings} == {spellings[0]}


@pytest.mark.parametrize(
    ("files", "rules", "rows"),
    [
        ({"tiger1.txt": 354, "Human4.1.txt": 0, "Human4.2.txt": 667}, "otb", {"Human4": 667, "Tiger1": 349}),
        ({"dog.txt": 5, "man.txt": 5, "README.txt": 0}, "default", {"dog": 5, "man": 5}),
        ({"annos/cat-1.txt": 3, "annos/absent/cat-1.txt": "0\n1\n0"}, "lasot", {"cat-1": 3}),
        ({"bird1_1.txt": 253, "boat1.txt": 5}, "uav123", {"bird1_1": 253, "boat1": 5}),
        ({"-3TIfnTSM6c_2.txt": 4}, "trackingnet", {"-3TIfnTSM6c_2": 4}),
        ({"parking_lot_1.txt": 4}, "default", {"parking_lot_1": 4}),
    ],
)
def test_a_folder_of_box_files_gets_its_benchmarks_rules(tmp_path, files, rules, rows):
    for name, content in files.items():
        write(tmp_path / name, content if isinstance(content, str) else boxes(content))
    collection, clips = read(tmp_path, truth_only=True)
    assert collection.rules == rules
    assert {name: len(read_truth(clip.truth, Storage()).boxes) for name, clip in clips.items()} == rows


def test_datasets_in_a_bucket_read_as_on_disk(tmp_path, s3):
    layouts.otb(tmp_path / "otb", "Football1", range(1, 76), 74)
    layouts.got10k(tmp_path / "got10k", "Val", 2)
    layouts.lasot(tmp_path / "lasot", "cat-1")
    layouts.trackingnet(tmp_path / "trackingnet", "TEST", "-a [1]", zipped=True)
    for path in tmp_path.rglob("*.*"):
        Storage().write(f"{s3}/{path.relative_to(tmp_path)}", path.read_bytes())
    for name, frames in (("otb", 74), ("got10k", 6), ("lasot", 4), ("trackingnet", 12)):
        collection = read(f"{s3}/{name}")[0]
        assert repr(collection).replace(s3, str(tmp_path)) == repr(read(tmp_path / name)[0])
        findings = check(collection, Storage())
        assert (findings.problems, findings.frames) == ([], frames)


@pytest.mark.parametrize(
    ("source", "clips", "frames"),
    [("otb", 13, 2875), ("vot", 1, 175), ("got10k", 1, 271), ("otb30.csv", 30, 12_215), ("wild7.csv", 7, 2590)],
)
def test_real_clips_have_no_problems(real_data, source, clips, frames):
    findings = check(read(real_data / source)[0], Storage())
    assert (findings.problems, findings.with_truth, findings.frames) == ([], clips, frames)


def test_the_otb_table_agrees_with_the_toolkits_annotations(real_data):
    collection, clips = read(real_data / "annotations/otb100", truth_only=True, subset="100")
    assert collection.rules == "otb"
    lengths = {name: len(read_truth(clip.truth, Storage()).boxes) for name, clip in clips.items()}
    assert lengths == {facts.name: facts.frames for facts in otb.table().values()}
    tagged = {clip.name: clip.attributes for clip in read(real_data / "otb30.csv")[0].clips}
    assert tagged == {name: otb.table()[match_key(name)].attributes for name in tagged}
