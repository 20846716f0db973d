"""Pictures and videos with the frame's number painted into the pixels, so that a wrong frame shows."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from trackfleet.io.media.source import open_source
from trackfleet.io.storage import Storage

MILLISECOND = Fraction(1, 1000)
_BITS = 16
_OPTIONS = {
    "libx264": {"preset": "veryfast", "x264-params": "keyint=50:scenecut=0:bframes=3:b-adapt=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "keyint=50:scenecut=0:log-level=none:pools=none:frame-threads=1"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "g": "50"},
    "libvpx": {"deadline": "realtime", "g": "50"},
    "libsvtav1": {"preset": "11", "g": "50", "svtav1-params": "lp=1"},
    "mpeg2video": {"g": "15", "bf": "2"},
    "mpeg4": {"g": "15"},
}


def paint(number, size=(128, 64), grain=6):
    """Bits as black and white bars over the top half, and fresh noise below."""
    width, height = size
    picture = np.random.default_rng(number).integers(128 - grain, 129 + grain, (height, width, 3), np.uint8)
    bits = number >> (np.arange(width) * _BITS // width) & 1
    picture[: height // 2] = 255 * bits[:, None]
    return picture


def number_of(frame):
    height, width = frame.shape[:2]
    row = frame[height // 4 : height // 4 + 1, :][0, :, 1]
    return sum(int(row[(2 * bit + 1) * width // (2 * _BITS)] > 127) << bit for bit in range(_BITS))


def saved(pixels, kind="JPEG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, kind, **options)
    return file.getvalue()


def encode(path, pictures, codec="libx264", *, stamps=None, pix_fmt=None, options=None, muxer=None, prepare=None):
    """`pictures` is a count of painted frames, or RGB arrays. `stamps` are in milliseconds, by default 40 apart."""
    pictures = map(paint, range(pictures)) if isinstance(pictures, int) else pictures
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, 25, {**_OPTIONS.get(codec, {}), **(options or {})})
        stream.cctx.pix_fmt = pix_fmt or ("yuvj420p" if codec == "mjpeg" else "yuv420p")
        stream.cctx.thread_count = 1
        if stamps:
            stream.cctx.time_base = MILLISECOND
        if prepare:
            prepare(stream)
        for number, picture in enumerate(pictures):
            if not number:
                stream.cctx.height, stream.cctx.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format=stream.cctx.pix_fmt, threads=1)
            frame.pts, frame.time_base = stamps[number] if stamps else 40 * number, MILLISECOND
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def remux(source, path, keep=lambda position: True, shift=0.0, muxer=None):
    """A stream copy of some packets, `shift` seconds later."""
    with av.open(str(source)) as original, av.open(str(path), "w", options=muxer or {}) as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        for position, packet in enumerate(original.demux(video=0)):
            if packet.size and keep(position):
                ticks = round(shift / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + ticks, packet.dts + ticks, stream
                copy.mux(packet)
    return path


def packet_spans(path):
    """Where each packet begins, and its size."""
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def plain_decode(path):
    """The painted numbers of the frames that FFmpeg shows."""
    with av.open(str(path)) as container:
        container.streams.video[0].cctx.thread_count = 1
        return [number_of(frame.to_ndarray(format="rgb24", threads=1)) for frame in container.decode(video=0)]


def read(path, first=0, last=None, storage=None):
    with open_source(str(path), storage or Storage()) as source:
        return list(source.frames(first, last))


def numbers(pictures):
    return [number_of(picture.frame) for picture in pictures]


class WatchedStorage(Storage):
    """Local files that tell `on_read` the offset and length of every read."""

    def __init__(self, on_read):
        object.__setattr__(self, "on_read", on_read)

    def open(self, url, size=None):
        on_read = self.on_read

        class File(io.FileIO):
            def read(self, count=-1):
                on_read(self.tell(), count)
                return super().read(count)

        return File(url)
