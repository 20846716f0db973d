import io
import random
import struct
import zipfile
import zlib
from itertools import product

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.io.media.painted import numbers, paint, read, saved
from trackfleet.errors import InputError
from trackfleet.io.media import images
from trackfleet.io.media.naming import frame_names
from trackfleet.io.media.source import SourceInfo, open_source, stamp
from trackfleet.io.media.stills import decode_image
from trackfleet.io.storage import Storage


@pytest.fixture
def folder(tmp_path):
    """0.jpg to 11.jpg, made in shuffled order, among strays."""
    folder = tmp_path / "clip [1]"
    (folder / "12.jpg").mkdir(parents=True)
    for number in random.Random(0).sample(range(12), 12):
        (folder / f"{number}.jpg").write_bytes(saved(paint(number)))
    for stray in (".DS_Store", "._1.jpg", "Thumbs.db", "groundtruth.txt", "preview.jpg", "3 copy.jpg"):
        (folder / stray).write_bytes(b"stray")
    return folder


def zipped(folder, path, inside="", compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "a", compression) as archive:
        for file in folder.iterdir():
            archive.write(file, inside + file.name)
        archive.writestr(f"__MACOSX/{inside}._0.jpg", "stray")
    return path


@pytest.mark.parametrize("inside", [None, "", "clip7/img/"])
def test_frames_come_in_numeric_order_without_strays(folder, tmp_path, inside):
    path = folder if inside is None else zipped(folder, tmp_path / "clip.ZIP", inside)
    with open_source(str(path), Storage()) as source:
        assert (source.describe(), source.length) == (SourceInfo(128, 64, 12, None), 12)
        assert numbers(source.frames()) == list(range(12))
        pictures = list(source.frames(9, 10))
        assert [(picture.index, picture.time) for picture in pictures] == [(9, None), (10, None)]
        assert numbers(pictures) == [9, 10]
        assert not pictures[0].frame[:, :].flags.writeable
        with pytest.raises(InputError, match=r"has 12 frames.*no frame 12"):
            next(source.frames(5, 12))
        with pytest.raises(InputError, match="no times"):
            source.frame_at(0.1)


@pytest.mark.parametrize(
    "names",
    [
        ["img_9.JPG", "IMG_10.jpeg", "img_011.png"],
        ["0.25.png", "0.5.png", "1.png", "10.0.png"],
        ["cam2_9.jpg", "cam2_10.jpg"],
        ["9_a3f.jpg", "10_77b.jpg", "11_cc.jpg"],
        ["a.jpg", "b.jpg"],
    ],
)
def test_orders(names):
    assert frame_names(reversed(names), "clip") == names


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["notes.txt"], "holds no images"),
        (["1.jpg", "2.jpg", "2.png"], "two images for one frame: 2.jpg and 2.png"),
        (["1.jpg", "2.jpg", "3.jpg", "1_mask.png", "2_mask.png"], "more than one series.*1.jpg and 1_mask.png"),
    ],
)
def test_a_folder_with_no_one_order_is_refused(names, message):
    with pytest.raises(InputError, match=message):
        frame_names(names, "clip")


def test_a_zip_of_several_clips_is_refused(folder, tmp_path):
    zipped(folder, zipped(folder, tmp_path / "clips.zip", "clip1/"), "clip2/")
    with pytest.raises(InputError, match="more than one"):
        read(tmp_path / "clips.zip")


def test_a_damaged_zip(folder, tmp_path):
    path = zipped(folder, tmp_path / "clip.zip", compression=zipfile.ZIP_STORED)
    data = path.read_bytes()
    path.write_bytes(data.replace((folder / "5.jpg").read_bytes()[-40:], bytes(40)))
    with pytest.raises(InputError, match=r"clip\.zip/5\.jpg cannot be unpacked"):
        read(path)
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match="cut short"):
        read(path)


def test_a_gray_image_among_coloured_ones_is_rgb(folder):
    (folder / "5.jpg").write_bytes(saved(paint(5)[..., 0]))
    pictures = read(folder)
    assert numbers(pictures) == list(range(12))
    assert {picture.frame.shape for picture in pictures} == {(64, 128, 3)}


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("JPEG", "CMYK"), ("PNG", "RGBA"), ("PNG", "P"), *product(["JPEG", "BMP", "TIFF", "WEBP", "PPM"], ["RGB"])],
)
def test_colours_are_rgb_in_every_format(kind, mode):
    pixels = decode_image(saved(Image.new("RGB", (40, 24), (204, 102, 51)).convert(mode), kind), "image")
    assert pixels.shape == (24, 40, 3)
    assert np.abs(pixels.astype(int) - (204, 102, 51)).max() <= 3


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize(
    ("stored", "shown"), [([60], [60] * 3), ([10, 20, 30], [30, 20, 10]), ([10, 20, 30, 255], [30, 20, 10])]
)
def test_sixteen_bits_become_eight(suffix, stored, shown):
    _, data = cv2.imencode(suffix, np.tile(np.array(stored, np.uint16) * 257, (8, 8, 1)))
    assert (decode_image(data.tobytes(), "image") == shown).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(9))
def test_exif_orientation_is_applied(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(paint(0x0F31), kind, exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert np.array_equal(decode_image(data, "image"), shown)


@pytest.mark.parametrize(("kind", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("BMP", {})])
@pytest.mark.parametrize("share", [0, 0.01, 0.6, 0.98])
def test_a_truncated_image_is_a_named_failure(folder, kind, options, share):
    data = saved(paint(5, grain=100), kind, **options)
    (folder / "5.jpg").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(InputError, match=r"5\.jpg is (damaged|empty)"):
        read(folder)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("filling", [b"", bytes(500)])
def test_an_image_with_a_hole_is_a_named_failure(kind, filling):
    data = saved(paint(5, grain=100), kind)
    with pytest.raises(InputError, match="image is damaged"):
        decode_image(data[:-900] + filling + data[-400:], "image")


def test_padding_that_cameras_add_is_not_damage():
    data = saved(paint(5))
    table = data.index(b"\xff\xdb")
    for padded in (data + bytes(100), data[:-2] + bytes(9) + data[-2:], data[:table] + bytes(40) + data[table:]):
        assert np.array_equal(decode_image(padded, "image"), decode_image(data, "image"))


def test_a_change_of_size_is_a_named_failure(folder):
    (folder / "7.jpg").write_bytes(saved(paint(7, (64, 32))))
    with pytest.raises(InputError, match=r"7\.jpg is 64x32, but earlier frames are 128x64"):
        read(folder)


@pytest.mark.parametrize("side", [9000, 60_000])
def test_a_huge_size_is_refused_from_the_header(side):
    jpeg, png = bytearray(saved(paint(0))), bytearray(saved(paint(0), "PNG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, side, side)
    struct.pack_into(">II", png, 16, side, side)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    for data in (jpeg, png):
        with pytest.raises(InputError, match="over the limit of 67,108,864 pixels"):
            decode_image(bytes(data), "image")


def test_a_huge_file_is_refused_before_it_is_unpacked(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_BYTES", 100)
    with pytest.raises(InputError, match="over the limit of 100 bytes"):
        read(zipped(folder, tmp_path / "clip.zip"))


def test_a_folders_stamp_follows_its_frames_only(folder):
    before = stamp(str(folder), Storage())
    assert (before.frames, before.size) == (12, sum((folder / f"{n}.jpg").stat().st_size for n in range(12)))
    (folder / "notes.txt").write_text("new")
    assert stamp(str(folder), Storage()) == before
    (folder / "5.jpg").write_bytes(saved(paint(500)))
    assert stamp(str(folder), Storage()).version != before.version


def test_real_jpegs_have_opencvs_pixels(real_data):
    for path in sorted(real_data.rglob("*.jpg"))[::40]:
        assert np.array_equal(decode_image(path.read_bytes(), str(path)), cv2.imread(str(path))[..., ::-1])
