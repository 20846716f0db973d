"""A decoded video frame that converts to RGB only what is asked of it."""

from typing import cast

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from numpy.typing import NDArray

from trackfleet.io.media.base import Pixels
from trackfleet.io.media.orientation import Orientation
from trackfleet.io.media.yuv import PLANAR_FORMATS, Conversion, convert_region

_ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class FrameMaker:
    """Wraps the frames of one video, all turned as its first frame says."""

    def __init__(self, first: av.VideoFrame) -> None:
        # Unlike `first.side_data`, this makes no reference cycle that would keep the frame alive.
        matrix = SideDataContainer(first).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        self._orientation = Orientation.from_display_matrix(bytes(matrix)) if matrix else Orientation()
        self._reformatter = VideoReformatter()
        self._previous: PlanarFrame | None = None

    def shape(self, frame: av.VideoFrame) -> tuple[int, int, int]:
        return (frame.width, frame.height, 3) if self._orientation.transpose else (frame.height, frame.width, 3)

    def wrap(self, frame: av.VideoFrame) -> Pixels:
        name = frame.format.name
        full_range = frame.color_range == ColorRange.JPEG or name.startswith("yuvj")
        planes = frame.planes
        if name in PLANAR_FORMATS and planes[0].line_size > 0:
            conversion = Conversion.of(name, frame.colorspace, full_range)
            arrays = [
                np.frombuffer(cast(bytes, plane), conversion.sample).reshape(plane.height, -1) for plane in planes[:3]
            ]
            crowded = self._previous is not None and self._previous.crowded
            self._previous = PlanarFrame(arrays, self.shape(frame), conversion, self._orientation, crowded)
            return self._previous
        converted = self._reformatter.reformat(frame, format="rgb24", interpolation=_ACCURATE, threads=1).to_ndarray()
        pixels = self._orientation.apply(np.ascontiguousarray(converted, np.uint8))
        pixels.flags.writeable = False
        return pixels


class PlanarFrame:
    """Y, U and V planes, sliced like an RGB array. A pixel has one value, whatever region or stride it is part of.

    Where the requests add up to the whole frame, or did so on the frame before, they are copied from one conversion.
    Strided columns never are, since converting them is cheaper than picking them out.
    """

    __slots__ = ("_conversion", "_expect_crowd", "_orientation", "_planes", "_requested", "_whole", "shape")

    def __init__(
        self,
        planes: list[NDArray[np.generic]],
        shape: tuple[int, ...],
        conversion: Conversion,
        orientation: Orientation,
        expect_crowd: bool,
    ) -> None:
        self.shape, self._planes, self._conversion, self._orientation = shape, planes, conversion, orientation
        self._expect_crowd, self._requested = expect_crowd, 0
        self._whole: NDArray[np.uint8] | None = None

    @property
    def crowded(self) -> bool:
        return self._requested >= self.shape[0] * self.shape[1]

    def __getitem__(self, region: tuple[slice, slice], /) -> NDArray[np.uint8]:
        height, width, _ = self.shape
        rows, columns = range(height)[region[0]], range(width)[region[1]]
        if columns.step == 1:
            self._requested += len(rows) * len(columns)
            if self._expect_crowd or self.crowded:
                if self._whole is None:  # Threads may race here, which at worst converts the frame twice.
                    self._whole = self._convert(range(height), range(width))
                pixels = np.ascontiguousarray(self._whole[region])
                pixels.flags.writeable = False
                return pixels
        return self._convert(rows, columns)

    def _convert(self, rows: range, columns: range) -> NDArray[np.uint8]:
        transpose, reverse_rows, reverse_columns = self._orientation
        if reverse_rows:
            rows = _mirrored(rows, self.shape[0])
        if reverse_columns:
            columns = _mirrored(columns, self.shape[1])
        if transpose:
            rows, columns = columns, rows
        # The kernel is fastest from left to right, so columns that run backwards are reversed afterwards.
        backwards = columns.step < 0
        pixels = convert_region(self._planes, rows, columns[::-1] if backwards else columns, self._conversion)
        if not pixels.size:
            pixels = pixels.swapaxes(0, int(transpose))
        elif transpose or backwards:
            pixels = Orientation(transpose, transpose and backwards, backwards and not transpose).apply(pixels)
        pixels.flags.writeable = False
        return pixels


def _mirrored(positions: range, length: int) -> range:
    return range(length - 1 - positions.start, length - 1 - positions.stop, -positions.step)
