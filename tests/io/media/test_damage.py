import struct

import av
import cv2
import numpy as np
import pytest

from tests.io.media.painted import MILLISECOND, WatchedStorage, encode, numbers, packet_spans, paint, read
from trackfleet.errors import InputError
from trackfleet.io.media import base, demuxer
from trackfleet.io.media.source import open_source, stamp
from trackfleet.io.storage import Storage

KINDS = {
    "index-last.mp4": {},
    "index-first.mp4": {"muxer": {"movflags": "faststart"}},
    "fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mov": {"codec": "libx265"},
    "av1.mp4": {"codec": "libsvtav1"},
    "h264.mkv": {},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "live.webm": {"codec": "libvpx-vp9", "muxer": {"live": "1"}},
    "mjpeg.avi": {"codec": "mjpeg"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "h264.ts": {},
    "hevc.m2ts": {"codec": "libx265"},
}


@pytest.fixture(scope="module", params=KINDS)
def video(request, tmp_path_factory):
    pictures = (paint(number, grain=60) for number in range(120))
    return encode(tmp_path_factory.mktemp("video") / request.param, pictures, **KINDS[request.param])


def changed(video, folder, data):
    path = folder / video.name
    path.write_bytes(data)
    return path


def add_sound(container, samples=8000):
    stream = container.add_stream("aac", 8000)
    sound = av.AudioFrame.from_ndarray(np.zeros((2, samples), np.float32), "fltp", "stereo")
    sound.sample_rate, sound.pts = 8000, 0
    return stream.encode(sound) + stream.encode()


@pytest.mark.parametrize("share", [0.002, 0.1, 0.5, 0.6, 0.9])
def test_a_truncated_video_is_a_named_failure(video, tmp_path, share, capfd):
    data = video.read_bytes()
    with pytest.raises(InputError, match=video.name):
        read(changed(video, tmp_path, data[: int(len(data) * share) | 1]))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["index-first.mp4", "h264.mkv", "vp9.webm", "mjpeg.avi"])
def test_a_cut_between_two_frames_is_seen_on_opening(tmp_path, name):
    video = encode(tmp_path / name, 60, **KINDS[name])
    changed(video, tmp_path, video.read_bytes()[: packet_spans(video)[50][0]])
    with pytest.raises(InputError, match="cut short"):
        open_source(str(video), Storage())


def test_a_transport_stream_cut_at_a_whole_packet_inside_a_frame(tmp_path):
    video = encode(tmp_path / "clip.ts", (paint(number, grain=100) for number in range(60)))
    changed(video, tmp_path, video.read_bytes()[: packet_spans(video)[50][0] + 4 * 188])
    with pytest.raises(InputError, match="damaged"):
        read(video)


@pytest.mark.parametrize("noise", [False, True])
def test_an_overwritten_stretch_is_a_named_failure(video, tmp_path, noise):
    data = bytearray(video.read_bytes())
    start, length = len(data) // 2, len(data) // 10
    data[start : start + length] = np.random.default_rng(0).bytes(length) if noise else bytes(length)
    path = changed(video, tmp_path, data)
    with pytest.raises(InputError, match=f"{video.name} is damaged"):
        read(path)
    try:  # A range after the damage may be read, but never under the wrong numbers.
        later = read(path, 105, 107)
    except InputError:
        return
    assert numbers(later) == [105, 106, 107]


@pytest.mark.parametrize("frame", [0, 1, 50, 118])
def test_a_frame_whose_start_is_wiped_out_is_not_passed_over(video, tmp_path, frame):
    data, start = bytearray(video.read_bytes()), packet_spans(video)[frame][0]
    data[start - 8 : start + 200] = bytes(208)
    with pytest.raises(InputError, match=f"{video.name} is"):
        read(changed(video, tmp_path, data))


@pytest.mark.parametrize("lost", ["a packet", "a frame"])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_packets_lost_from_a_transport_stream(tmp_path, codec, lost):
    video = encode(tmp_path / "clip.ts", (paint(number, grain=100) for number in range(60)), codec)
    data, spans = video.read_bytes(), packet_spans(video)
    start, end = (spans[30][0], spans[31][0]) if lost == "a frame" else (spans[30][0] + 188, spans[30][0] + 376)
    with pytest.raises(InputError, match="damaged"):
        read(changed(video, tmp_path, data[:start] + data[end:]))


@pytest.mark.parametrize("name", [name for name in KINDS if name != "live.webm"])
def test_bytes_missing_from_the_middle_are_a_named_failure(tmp_path, name):
    video = encode(tmp_path / name, 120, **KINDS[name])
    data, start = video.read_bytes(), packet_spans(video)[99][0] + 50
    with pytest.raises(InputError, match=f"{video.name} is"):
        read(changed(video, tmp_path, data[:start] + data[start + 512 :]))


def test_frames_before_damage_come_first_and_the_source_stays_usable(tmp_path):
    video = encode(tmp_path / "clip.mp4", 300)
    data, (start, size) = bytearray(video.read_bytes()), packet_spans(video)[130]
    data[start : start + size] = bytes(size)
    with open_source(str(changed(video, tmp_path, data)), Storage()) as source:
        pictures = []
        with pytest.raises(InputError, match=r"damaged near frame 1[23]\d"):
            pictures.extend(source.frames())
        assert numbers(pictures) == list(range(len(pictures)))
        assert len(pictures) > 120
        assert numbers(source.frames(280, 281)) == [280, 281]


def test_a_change_of_size_is_a_named_failure(tmp_path):
    def pictures():
        yield from (paint(number, (320, 240)) for number in range(5))
        packet = av.Packet(cv2.imencode(".jpg", paint(5, (160, 120)))[1].tobytes())
        packet.stream, packet.time_base, packet.pts, packet.dts = streams[0], MILLISECOND, 200, 200
        streams[0].container.mux(packet)

    streams = []
    with pytest.raises(InputError, match=r"frame 5 of .*clip\.mkv is 160x120, but earlier frames are 320x240"):
        read(encode(tmp_path / "clip.mkv", pictures(), "mjpeg", prepare=streams.append))


@pytest.mark.parametrize("cover", [False, True])
def test_sound_alone_is_not_a_video(tmp_path, cover):
    with av.open(str(tmp_path / "song.mp4"), "w") as container:
        if cover:
            picture = container.add_stream("png", width=128, height=64, pix_fmt="rgb24")
            picture.disposition = av.stream.Disposition.attached_pic
        container.mux(add_sound(container))
        if cover:
            container.mux(picture.encode(av.VideoFrame.from_ndarray(paint(0), "rgb24")) + picture.encode())
    with pytest.raises(InputError, match=r"song\.mp4 has no video stream"):
        read(tmp_path / "song.mp4")


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts", "clip.avi"])
def test_sound_beside_the_video_changes_nothing(tmp_path, name):
    sound = []

    def pictures():
        for number in range(200):
            yield paint(number)
            if number == 100:
                containers[0].mux(sound)

    containers = []

    def prepare(stream):
        containers.append(stream.container)
        sound.extend(add_sound(stream.container, 80_000))

    path = encode(tmp_path / name, pictures(), options={"x264-params": "keyint=20:bframes=0"}, prepare=prepare)
    assert numbers(read(path)) == list(range(200))
    assert numbers(read(path, 190, 191)) == [190, 191]


@pytest.mark.parametrize(("content", "message"), [(b"", "is empty"), (b"x,y\n1,2\n" * 50, "not an MP4")])
def test_files_that_are_not_videos(tmp_path, content, message):
    (tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "clip.mp4")


@pytest.mark.parametrize("function", [open_source, stamp])
def test_a_missing_source(tmp_path, function):
    with pytest.raises(InputError, match=r"gone\.mp4 does not exist"):
        function(str(tmp_path / "gone.mp4"), Storage())


def test_a_read_error_is_not_taken_for_the_end(tmp_path):
    path = encode(tmp_path / "clip.ts", (paint(number, grain=100) for number in range(300)))

    def fail(offset, _):
        if 0.7 < offset / path.stat().st_size < 0.9:
            raise OSError(5, "Input/output error")

    with pytest.raises(InputError, match=r"cannot read .*clip\.ts: Input/output error"):
        read(path, storage=WatchedStorage(fail))


@pytest.mark.parametrize("name", ["list.m3u8", "list.ffconcat", "list.mp4"])
@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile other.ts\n",
    ],
)
def test_a_playlist_cannot_open_the_file_that_it_names(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "other.ts", 10)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="not an MP4"):
        read(tmp_path / name)


def test_a_reference_movie_cannot_open_the_file_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = encode(tmp_path / "other.mov", 10).read_bytes()
    name = b"other.mov"
    alias = bytes(10) + b"\1v".ljust(28, b"\0") + bytes(12) + (bytes([len(name)]) + name).ljust(64, b"\0") + bytes(16)
    alias += struct.pack(">HH", 1, 1) + bytes(16) + struct.pack(">HH", 2, 12) + b"v:" + name + b"\0" + b"\xff\xff\0\0"
    at = data.index(b"url ", data.rindex(b"dref")) - 4
    edited = bytearray(data[:at] + struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias + data[at + 12 :])
    for kind in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        start = edited.rindex(kind) - 4
        struct.pack_into(">I", edited, start, struct.unpack_from(">I", edited, start)[0] + len(alias))
    (tmp_path / "reference.mov").write_bytes(edited)
    with av.open(str(tmp_path / "reference.mov"), options={"enable_drefs": "1", "use_absolute_path": "1"}) as trusting:
        assert len(list(trusting.decode(video=0))) == 10
    with pytest.raises(InputError, match=r"reference\.mov"):
        read(tmp_path / "reference.mov")


@pytest.mark.parametrize("name", ["index-last.mp4", "h264.ts", "mjpeg.avi", "vp9.webm", "av1.mp4", "hevc.mov"])
def test_frames_over_the_limit_are_refused(tmp_path, monkeypatch, name):
    path = encode(tmp_path / name, 30, **KINDS[name])
    monkeypatch.setattr(base, "MAX_PIXELS", 5000)
    monkeypatch.setitem(demuxer._OPTIONS, "max_pixels", "5000")
    with pytest.raises(InputError, match="over the limit"):
        open_source(str(path), Storage())


@pytest.mark.parametrize(
    ("table", "offset", "garbage"),
    [
        (b"stsz", 16 + 4 * 26, b"\xb9\x40\x00\x00"),
        (b"ctts", 16 + 8 * 6, b"\xb0\x00\x00\x00"),
        (b"stts", 8, b"\x7f" * 8),
    ],
)
def test_a_spoilt_table_of_an_mp4_is_no_shorter_video(tmp_path, table, offset, garbage):
    path = encode(tmp_path / "clip.mp4", 30)
    data = bytearray(path.read_bytes())
    start = data.rindex(table) + offset
    data[start : start + len(garbage)] = garbage
    with pytest.raises(InputError, match=r"clip\.mp4 is damaged"):
        read(changed(path, tmp_path, data))
