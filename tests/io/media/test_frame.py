from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace, Interpolation
from hypothesis import given
from hypothesis import strategies as st

from tests.io.media.painted import read
from trackfleet.io.media import frame as frames
from trackfleet.io.media.frame import FrameMaker
from trackfleet.io.media.orientation import Orientation
from trackfleet.io.media.yuv import PLANAR_FORMATS

EXACT = Interpolation.POINT | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
COLOURS = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (0, 0, 0), (255, 255, 255), (200, 120, 40)], np.uint8)
BARS = COLOURS[None].repeat(64, 0).repeat(32, 1)


def noise(pixel_format, width=75, height=53):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    return av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format=pixel_format, threads=1)


def wrap(frame, orientation=None):
    maker = FrameMaker(frame)
    maker._orientation = orientation or Orientation()
    return maker.wrap(frame)


@given(
    st.sampled_from(["yuv420p", "yuv422p", "yuv444p", "yuv420p10le"]),
    st.builds(Orientation, st.booleans(), st.booleans(), st.booleans()),
    st.lists(st.tuples(st.slices(80), st.slices(80)), min_size=4, max_size=12),
)
def test_a_pixel_has_one_value_in_every_region_and_stride(pixel_format, orientation, regions):
    whole = orientation.apply(wrap(noise(pixel_format))[:, :])
    frame = wrap(noise(pixel_format), orientation)
    assert frame.shape == whole.shape
    for region in (np.s_[3:40, 5:44], np.s_[1::2, 1::2], np.s_[::3, 2::3], *regions, np.s_[:, :], np.s_[1:9:2, 3:8]):
        pixels = frame[region]
        assert np.array_equal(pixels, whole[region])
        assert pixels.flags.c_contiguous
        assert not pixels.flags.writeable


@pytest.mark.parametrize("pixel_format", [*PLANAR_FORMATS, "yuv410p", "nv12", "gbrp", "gray", "rgba"])
def test_colours_are_ffmpegs(pixel_format):
    frame = av.VideoFrame.from_ndarray(BARS, "rgb24").reformat(format=pixel_format, threads=1)
    expected = frame.to_ndarray(format="rgb24", interpolation=EXACT, threads=1)[32, 16::32]
    assert np.abs(wrap(frame)[32:33, 16::32].astype(int) - expected).max() <= 2


def test_every_pixel_is_close_to_ffmpegs_usual_conversion():
    frame = noise("yuv420p", 128, 64)
    assert np.abs(wrap(frame)[:, :].astype(int) - frame.to_ndarray(format="rgb24", threads=1)).max() <= 3


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le", "yuv440p"])
@pytest.mark.parametrize("levels", [ColorRange.MPEG, ColorRange.JPEG])
@pytest.mark.parametrize(("tag", "matrix"), [(1, "ITU709"), (2, "ITU601"), (6, "ITU601"), (9, "BT2020")])
def test_the_matrix_and_range_in_the_file_give_back_the_painted_colours(tmp_path, pixel_format, levels, tag, matrix):
    frame = av.VideoFrame.from_ndarray(BARS, "rgb24").reformat(
        format=pixel_format, dst_colorspace=Colorspace[matrix], dst_color_range=levels, threads=1
    )
    with av.open(str(tmp_path / "bars.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=frame.width, height=frame.height, pix_fmt=pixel_format)
        stream.cctx.colorspace, stream.cctx.color_range, frame.colorspace = tag, levels, tag
        container.mux(stream.encode(frame) + stream.encode())
    assert np.abs(read(tmp_path / "bars.mkv")[0].frame[32:33, 16::32].astype(int) - COLOURS).max() <= 3


def test_one_target_converts_its_region_and_a_crowd_shares_one_conversion(monkeypatch):
    converted, convert = [], frames.convert_region

    def count(planes, rows, columns, how):
        converted.append(len(rows) * len(columns))
        return convert(planes, rows, columns, how)

    monkeypatch.setattr(frames, "convert_region", count)
    decoded = noise("yuv420p", 320, 240)
    maker = FrameMaker(decoded)
    for targets, most in ((1, 100 * 100), (50, 2 * 320 * 240), (50, 320 * 240), (1, 320 * 240), (1, 100 * 100)):
        converted.clear()
        frame = maker.wrap(decoded)
        for target in range(targets):
            frame[target : target + 100, target : target + 100]
        assert sum(converted) <= most


def test_threads_share_a_frame():
    frame, whole = wrap(noise("yuv420p", 320, 240)), wrap(noise("yuv420p", 320, 240))[:, :]
    regions = [np.s_[start : start + 90, start :: 1 + start % 2] for start in range(100)]
    with ThreadPoolExecutor(4) as pool:
        for region, pixels in zip(regions, pool.map(frame.__getitem__, regions), strict=True):
            assert np.array_equal(pixels, whole[region])
