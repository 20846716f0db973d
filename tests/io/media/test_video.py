import gc
import io
import struct
import tracemalloc
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from tests.io.media.painted import (
    WatchedStorage,
    encode,
    number_of,
    numbers,
    paint,
    plain_decode,
    read,
    remux,
)
from trackfleet.errors import InputError, JobStoppedError
from trackfleet.io.media import decoder
from trackfleet.io.media.demuxer import Demuxer
from trackfleet.io.media.source import SourceInfo, open_source
from trackfleet.io.storage import Storage

OPEN_GOP = {"x264-params": "keyint=24:scenecut=0:bframes=5:b-adapt=0:open-gop=1"}
KINDS = {
    "h264.mp4": {},
    "h264.mov": {},
    "h264.mkv": {},
    "h264.avi": {},
    "h264.ts": {},
    "h264.m2ts": {},
    "baseline.avi": {"options": {"x264-params": "keyint=20:bframes=0"}},
    "open-gop.mp4": {"options": OPEN_GOP},
    "open-gop.mkv": {"options": OPEN_GOP},
    "open-gop.ts": {"options": OPEN_GOP},
    "open-gop.avi": {"options": OPEN_GOP},
    "refreshed.mp4": {"options": {"x264-params": "keyint=20:intra-refresh=1:bframes=0:scenecut=0"}},
    "interlaced.ts": {"options": {"x264-params": "keyint=20:interlaced=1"}},
    "one-keyframe.mkv": {"options": {"x264-params": "keyint=infinite:scenecut=0"}},
    "fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "dash.mp4": {"muxer": {"movflags": "frag_keyframe+dash+global_sidx"}},
    "negative-offsets.mp4": {"muxer": {"movflags": "negative_cts_offsets"}},
    "10-bit.mp4": {"pix_fmt": "yuv420p10le"},
    "hevc.mp4": {"codec": "libx265"},
    "hevc.ts": {"codec": "libx265"},
    "hevc-10-bit.mkv": {"codec": "libx265", "pix_fmt": "yuv420p10le"},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "vp9.mp4": {"codec": "libvpx-vp9"},
    "live.webm": {"codec": "libvpx-vp9", "muxer": {"live": "1"}},
    "av1.mp4": {"codec": "libsvtav1"},
    "av1.webm": {"codec": "libsvtav1"},
    "mjpeg.avi": {"codec": "mjpeg"},
    "mjpeg.mov": {"codec": "mjpeg"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mpeg4.mp4": {"codec": "mpeg4", "options": {"bf": "2"}},
    "b-frames-mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "mpeg2.ts": {"codec": "mpeg2video"},
    "rgb.mov": {"codec": "png", "pix_fmt": "rgb24"},
}
FRAMES = 210


@pytest.fixture(scope="module", params=KINDS)
def video(request, tmp_path_factory):
    return encode(tmp_path_factory.mktemp("video") / request.param, FRAMES, **KINDS[request.param])


@pytest.fixture
def decoded(monkeypatch):
    """Grows by one for every packet that reaches the decoder."""
    packets, decode = [], Demuxer.decode
    monkeypatch.setattr(Demuxer, "decode", lambda self, packet: packets.append(1) or decode(self, packet))
    return packets


def test_every_frame_comes_once_in_order_with_its_time(video):
    pictures = read(video)
    assert numbers(pictures) == [picture.index for picture in pictures] == list(range(FRAMES))
    assert [picture.time for picture in pictures] == pytest.approx(np.arange(FRAMES) / 25, abs=1e-6)


def test_a_range_has_the_pixels_of_a_sequential_decode(video):
    whole = read(video)
    for first in (1, 37, 47, 49, 50, 99, 143, 149, 151, 192, 206):
        for picture, expected in zip(read(video, first, first + 3), whole[first : first + 4], strict=True):
            assert (picture.index, picture.time) == (expected.index, expected.time)
            assert np.array_equal(picture.frame[:, :], expected.frame[:, :])


def test_ranges_and_times_can_be_asked_in_any_order(video):
    with open_source(str(video), Storage()) as source:
        assert source.length in (None, FRAMES)
        assert source.describe()[:2] == (128, 64)
        for first, last in ((3, 5), (6, 6), (9, 12), (170, 175), (60, 61), (209, 209), (0, 1)):
            assert numbers(source.frames(first, last)) == list(range(first, last + 1))
            assert [source.frame_at(first / 25 + error) for error in (-0.019, 0.019)] == [first, first]
        assert source.frame_at(FRAMES / 25) == FRAMES - 1
        with pytest.raises(InputError, match=r"no frame at 60 s: its last is at 8\.360 s"):
            source.frame_at(60)
        for first, last in ((200, FRAMES), (FRAMES, None)):
            with pytest.raises(InputError, match=f"has {FRAMES} frames.*no frame {FRAMES}"):
                list(source.frames(first, last))


def test_a_late_range_decodes_from_its_own_keyframe(video, decoded):
    read(video, 205, 206)
    uncountable = ("h264.avi", "open-gop.avi", "b-frames-mpeg4.avi", "interlaced.ts", "vp8.webm", "refreshed.mp4")
    if video.name in (*uncountable, "one-keyframe.mkv"):
        assert len(decoded) > 200
    else:
        assert len(decoded) < 45


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts"])
def test_variable_frame_rate_with_a_late_first_timestamp(tmp_path, name):
    times = np.cumsum([0] + [33, 33, 200, 10] * 60)
    path = encode(tmp_path / name, len(times), stamps=(times + 7000).tolist())
    pictures = read(path)
    assert numbers(pictures) == list(range(len(times)))
    assert [picture.time for picture in pictures] == pytest.approx(times / 1000)
    with open_source(str(path), Storage()) as source:
        for seconds in (15.0, 0.16, 0.17, 0.27, 9.99, 16.5, 12.345):
            nearest = int(np.abs(times / 1000 - seconds).argmin())
            assert source.frame_at(seconds) == nearest
            assert numbers(source.frames(nearest, nearest)) == [nearest]


@pytest.mark.parametrize("options", [None, OPEN_GOP])
def test_frames_that_an_edit_list_cuts_off_have_no_number(tmp_path, options):
    path = remux(encode(tmp_path / "whole.mp4", 200, options=options), tmp_path / "cut.mp4", shift=-13 / 25)
    with open_source(str(path), Storage()) as source:
        assert source.length == 187
        assert source.describe().frames == 187
        assert source.frame_at(6) == 150
        assert numbers(source.frames(170, 172)) == [183, 184, 185]
    pictures = read(path)
    assert numbers(pictures) == list(range(13, 200))
    assert pictures[0].time == 0


def test_an_edit_list_of_several_parts(tmp_path):
    data = encode(tmp_path / "whole.mp4", 400).read_bytes()
    at = data.rindex(b"elst") - 4
    delay = struct.unpack_from(">I", data, at + 20)[0]
    parts = ((10, 100), (230, 150))
    entries = b"".join(struct.pack(">III", 40 * count, delay + 512 * first, 1 << 16) for first, count in parts)
    edited = bytearray(data[: at + 12] + struct.pack(">I", 2) + entries + data[at + 28 :])
    for kind in (b"moov", b"trak", b"edts", b"elst"):
        start = edited.rindex(kind) - 4
        struct.pack_into(">I", edited, start, struct.unpack_from(">I", edited, start)[0] + 12)
    path = tmp_path / "edited.mp4"
    path.write_bytes(edited)
    shown = [*range(10, 110), *range(230, 380)]
    assert numbers(read(path)) == shown
    for first in (98, 100, 180, 240):
        assert numbers(read(path, first, first + 3)) == shown[first : first + 4]
        with open_source(str(path), Storage()) as source:
            assert source.frame_at(first / 25) == first


@pytest.mark.parametrize("name", ["cut.ts", "cut.mkv", "cut.mp4"])
@pytest.mark.parametrize("kind", ["h264.ts", "open-gop.ts", "hevc.ts", "mpeg2.ts"])
def test_a_recording_that_starts_between_keyframes_starts_where_a_player_does(tmp_path, kind, name):
    path = remux(encode(tmp_path / kind, 260, **KINDS[kind]), tmp_path / name, keep=lambda position: position >= 7)
    shown = numbers(read(path))
    assert shown == list(range(shown[0], 260)) == plain_decode(path)[-len(shown) :]
    assert 7 < shown[0] <= 50
    assert numbers(read(path, 200, 201)) == shown[200:202]
    with open_source(str(path), Storage()) as source:
        assert source.length in (None, len(shown))
        assert source.frame_at(8) == 200


@pytest.mark.parametrize("claimed", [0, 20, 200])
def test_a_wrong_count_in_the_header_is_not_believed(tmp_path, claimed):
    path = encode(tmp_path / "clip.avi", 30, "mjpeg")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, claimed)
    struct.pack_into("<I", data, data.index(b"strh") + 40, claimed)
    path.write_bytes(data)
    with open_source(str(path), Storage()) as source:
        assert source.length == 30
        assert numbers(source.frames()) == list(range(30))


@pytest.mark.parametrize(("name", "length"), [("clip.mp4", 30), ("clip.mkv", None), ("clip.webm", None)])
def test_description(tmp_path, name, length):
    with open_source(str(encode(tmp_path / name, 30, "libvpx-vp9")), Storage()) as source:
        assert (source.describe(), source.length) == (SourceInfo(128, 64, 30, 25), length)
        assert len(list(source.frames())) == 30


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.avi", "clip.ts"])
@pytest.mark.parametrize("frames", [1, 2, 3])
def test_the_shortest_videos(tmp_path, name, frames):
    assert numbers(read(encode(tmp_path / name, frames))) == list(range(frames))


@pytest.mark.parametrize("name", ["mp4v.mp4", "XVID.avi", "MJPG.avi"])
def test_videos_that_opencv_writes(tmp_path, name):
    writer = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter.fourcc(*name[:4]), 29.97, (128, 64))
    for number in range(100):
        writer.write(paint(number))
    writer.release()
    assert numbers(read(tmp_path / name)) == list(range(100))
    assert numbers(read(tmp_path / name, 90)) == list(range(90, 100))


def test_an_avi_that_was_written_to_a_pipe(tmp_path):
    source = encode(tmp_path / "whole.avi", 100, "mjpeg")
    pipe = io.BytesIO()
    with av.open(str(source)) as whole, av.open(SimpleNamespace(write=pipe.write), "w", "avi") as piped:
        piped.add_stream_from_template(whole.streams.video[0])
        piped.mux([packet for packet in whole.demux() if packet.size])
    (tmp_path / "piped.avi").write_bytes(pipe.getvalue())
    assert numbers(read(tmp_path / "piped.avi", 90)) == list(range(90, 100))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("kind", [{}, {"codec": "png", "pix_fmt": "rgb24"}])
def test_frames_are_turned_as_a_player_turns_them(tmp_path, degrees, mirrored, kind):
    stored = np.zeros((64, 128, 3), np.uint8)
    stored[8:24, 16:48] = 255
    path = encode(
        tmp_path / "phone.mov", [stored] * 3, prepare=lambda s: s.set_display_rotation(degrees, mirrored), **kind
    )
    shown = np.rot90(stored, degrees // 90)[:, :: -1 if mirrored else 1]
    with open_source(str(path), Storage()) as source:
        assert source.describe()[:2] == shown.shape[1::-1]
        for picture in source.frames():
            assert np.array_equal(picture.frame[:, :] > 127, shown > 127)


def test_pixels_that_are_not_square_stay_as_stored(tmp_path):
    path = encode(tmp_path / "wide.mp4", 2, prepare=lambda stream: setattr(stream.cctx, "sample_aspect_ratio", 2))
    assert read(path)[0].frame.shape == (64, 128, 3)


@pytest.mark.parametrize("name", ["titled.mp4", "titled.mkv", "titled.avi"])
def test_a_title_that_is_not_utf8_does_no_harm(tmp_path, name):
    path = encode(tmp_path / name, 3, prepare=lambda stream: stream.container.metadata.update(title="cafe au lait"))
    assert b"cafe au lait" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafe au lait", "café au lait".encode("latin-1")))
    assert numbers(read(path)) == [0, 1, 2]


@pytest.mark.parametrize("name", ["long.mp4", "long.avi"])
def test_a_short_range_reads_only_its_part(tmp_path, name):
    codec = "libx264" if name.endswith("mp4") else "mpeg4"
    path = encode(tmp_path / name, (paint(number, grain=100) for number in range(3000)), codec, options={"qmax": "8"})
    counts = []
    with open_source(str(path), WatchedStorage(lambda _, count: counts.append(count))) as source:
        assert source.frame_at(100) == 2500
        assert numbers(source.frames(2500, 2510)) == list(range(2500, 2511))
    assert sum(counts) < path.stat().st_size / 5


def test_a_small_gap_is_decoded_through_and_a_large_one_is_skipped(tmp_path, decoded):
    with open_source(str(encode(tmp_path / "clip.mp4", 600)), Storage()) as source:
        for first, cost in ((5, 10), (20, 20), (510, 20), (520, 15)):
            decoded.clear()
            assert numbers(source.frames(first, first)) == [first]
            assert len(decoded) <= cost


def test_a_long_wait_for_a_keyframe_is_decoded_and_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(decoder, "_MAX_QUEUED_BYTES", 20_000)
    assert numbers(read(encode(tmp_path / "clip.mkv", 200), 140, 160)) == list(range(140, 161))


@pytest.mark.parametrize("name", ["clip.mp4", "clip.ts"])
def test_memory_does_not_grow_with_length(tmp_path, name):
    path = encode(tmp_path / name, (paint(number, (32, 16)) for number in range(5000)))
    with open_source(str(path), Storage()) as source:
        for picture in source.frames():
            assert number_of(picture.frame) == picture.index
            if picture.index == 500:
                tracemalloc.start()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 120_000


def test_a_closed_video_frees_its_frames_without_the_garbage_collector(tmp_path):
    path = encode(tmp_path / "clip.mp4", 300, prepare=lambda stream: stream.set_display_rotation(90))
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        with open_source(str(path), Storage()) as source:
            for seconds in (8, 1, 10):
                next(source.frames(source.frame_at(seconds)))
        del source
        gc.collect()
        assert not [item for item in gc.garbage if isinstance(item, Demuxer | av.VideoFrame | av.stream.Stream)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_the_way_to_a_late_frame_counts_as_progress(tmp_path):
    steps = []
    with open_source(str(encode(tmp_path / "clip.mkv", 300)), Storage(), lambda: steps.append(1)) as source:
        next(source.frames(290))
    assert len(steps) > 290


def test_a_new_range_ends_the_one_before(tmp_path):
    with open_source(str(encode(tmp_path / "clip.mp4", 20)), Storage()) as source:
        earlier = source.frames()
        kept = next(earlier)
        assert numbers(source.frames(10, 11)) == [10, 11]
        assert not list(earlier)
    assert number_of(kept.frame) == 0


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts", "clip.avi"])
@pytest.mark.parametrize("reads", [4, 12])
@pytest.mark.parametrize("fault", [JobStoppedError("the credentials were refused"), KeyboardInterrupt()])
def test_a_fault_of_the_store_comes_through_ffmpeg_as_itself(tmp_path, name, reads, fault, capfd):
    path = encode(tmp_path / name, (paint(number, grain=100) for number in range(150)), options={"crf": "10"})
    left = iter(range(reads))

    def fail(*_):
        if next(left, None) is None:
            raise fault

    with pytest.raises(type(fault)) as raised:
        read(path, storage=WatchedStorage(fail))
    assert raised.value is fault
    assert not capfd.readouterr().err


def test_real_clips_seek_exactly(real_data):
    path = real_data / "clips" / "Suv.mp4"
    with open_source(str(path), Storage()) as source:
        expected = next(picture for picture in source.frames() if picture.index == 800)
    assert np.array_equal(read(path, 800, 800)[0].frame[:, :], expected.frame[:, :])
