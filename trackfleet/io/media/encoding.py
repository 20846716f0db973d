"""Pictures to an MP4 that plays in a browser."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray

_TICK = Fraction(1, 90_000)


def encode_mp4(
    path: Path,
    pictures: Iterable[tuple[float, NDArray[np.uint8]]],
    fps: float,
    *,
    track_name: str = "Video",
    threads: int = 1,
) -> None:
    """Write (seconds, RGB picture) pairs as H.264. An odd width or height is made even by repeating the edge."""
    # The prefix keeps FFmpeg from taking the start of a name such as "a:b.mp4" for a protocol.
    with av.open(f"file:{path}", "w", format="mp4", options={"movflags": "+faststart"}) as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"}, time_base=_TICK)
        stream.metadata["handler_name"] = track_name
        codec = stream.cctx
        codec.pix_fmt, codec.thread_count, codec.time_base = "yuv420p", threads, _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = int(Colorspace.ITU709)
        codec.color_range = ColorRange.MPEG
        previous = -1
        for seconds, picture in pictures:
            height, width = picture.shape[:2]
            if height % 2 or width % 2:
                picture = np.pad(picture, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
            if previous < 0:
                codec.height, codec.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(
                format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG, threads=1
            )
            frame.time_base = _TICK
            frame.pts = previous = max(round(seconds / _TICK), previous + 1)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
