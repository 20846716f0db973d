"""One image file to RGB, upright, or an error where it is damaged."""

import io
import re
import warnings

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image

from trackfleet.errors import InputError
from trackfleet.io.media.base import MAX_PIXELS, check_size
from trackfleet.io.media.orientation import Orientation

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")

# Some cameras write files that draw these warnings from libjpeg although every pixel is there.
_HARMLESS = re.compile(r"\b\d extraneous bytes|extraneous bytes before marker 0x(?!d[0-79])|JFIF revision|Invalid SOS")


def decode_image(data: bytes, where: str) -> NDArray[np.uint8]:
    """A read-only array. Gray becomes RGB, 16 bits become their upper 8, and alpha is dropped."""
    try:
        pixels = _decode_jpeg(data, where) if data.startswith(b"\xff\xd8") else _decode_other(data, where)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{where} is over the limit of {MAX_PIXELS:,} pixels a frame") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{where} is {'damaged or not an image' if data else 'empty'}") from None
    except (ValueError, OSError, cv2.error) as error:
        raise InputError(f"{where} is damaged or cut short: {error}") from None
    pixels.flags.writeable = False
    return pixels


def _decode_jpeg(data: bytes, where: str) -> NDArray[np.uint8]:
    """OpenCV gives the same pixels, but returns damaged files as if they were whole."""
    try:
        height, width, _, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    except KeyError:  # A header that is cut short, or a rare layout of the colour planes.
        return _decode_other(data, where)
    check_size(where, width, height)
    try:
        pixels = simplejpeg.decode_jpeg(data)
    except ValueError as warning:
        if not _HARMLESS.search(str(warning)):
            raise
        return _decode_other(data, where)
    if data.find(b"Exif\0\0", 0, 1 << 16) < 0:
        return pixels
    with warnings.catch_warnings(action="ignore"):
        tag = Image.open(io.BytesIO(data), formats=_FORMATS).getexif().get(ExifTags.Base.Orientation)
    return Orientation.from_exif(tag).apply(pixels)


def _decode_other(data: bytes, where: str) -> NDArray[np.uint8]:
    with warnings.catch_warnings(action="ignore"):
        check_size(where, *Image.open(io.BytesIO(data), formats=_FORMATS).size)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise ValueError("its pixels cannot be decoded")
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels), np.uint8)
