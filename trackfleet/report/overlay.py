"""Draws boxes and their legend on a frame."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Color = tuple[int, int, int]

TRUTH_COLOR: Color = (255, 255, 255)
COLORS: tuple[Color, ...] = (
    (255, 64, 96),
    (255, 214, 0),
    (0, 229, 255),
    (118, 255, 3),
    (224, 96, 255),
    (255, 145, 0),
    (92, 132, 255),
    (29, 233, 182),
    (255, 170, 200),
    (188, 150, 110),
)
"""Brighter than the report's, to stand out on footage."""

_SMALLEST_SIDE = 160
_MAX_LABEL = 40
_STATE_COLORS = {"tracked": (150, 235, 160), "uncertain": (255, 205, 100), "lost": (255, 130, 130)}
_GRAY = (200, 204, 210)


class Mark(NamedTuple):
    label: str
    color: Color
    box: Sequence[float] | None
    state: str
    """Shown after the label. The box of a target that is `uncertain` is dashed, and that of a `lost` one dotted."""


def draw(pixels: NDArray[np.uint8], caption: str, marks: Sequence[Mark]) -> NDArray[np.uint8]:
    """A new picture. A very small frame is enlarged by a whole factor, to leave room for the legend."""
    height, width = pixels.shape[:2]
    zoom = min(-(-_SMALLEST_SIDE // min(height, width)), 8)
    image = Image.fromarray(pixels).resize((width * zoom, height * zoom), Image.Resampling.NEAREST)
    canvas = ImageDraw.Draw(image, "RGBA")
    unit = max(min(image.size) / 360, 0.7)
    _legend(canvas, caption, marks, _font(round(13 * unit)))
    for mark in reversed(marks):
        if mark.box is not None and np.isfinite(mark.box).all():
            x, y, w, h = (zoom * value for value in mark.box)
            margin = 10 * unit  # Sides that lie far outside the frame are drawn just outside it.
            left, right = sorted(np.clip((x, x + w), -margin, image.width + margin))
            top, bottom = sorted(np.clip((y, y + h), -margin, image.height + margin))
            _box(canvas, (left, top, right, bottom), mark, max(round(2 * unit), 2))
    return np.asarray(image)


def _box(canvas: ImageDraw.ImageDraw, edges: tuple[float, ...], mark: Mark, weight: int) -> None:
    left, top, right, bottom = (round(edge - weight / 2) for edge in edges)
    dash, gap = {"uncertain": (4 * weight, 3 * weight), "lost": (weight, 2 * weight)}.get(mark.state, (1 << 20, 0))
    strokes = []
    for x in range(left, right + weight, dash + gap):
        strokes += [(x, y, min(x + dash, right + weight) - 1, y + weight - 1) for y in (top, bottom)]
    for y in range(top, bottom + weight, dash + gap):
        strokes += [(x, y, x + weight - 1, min(y + dash, bottom + weight) - 1) for x in (left, right)]
    for x1, y1, x2, y2 in strokes:
        canvas.rectangle((x1 - 1, y1 - 1, x2 + 1, y2 + 1), (0, 0, 0, 90))
    for stroke in strokes:
        canvas.rectangle(stroke, mark.color)


def _legend(canvas: ImageDraw.ImageDraw, caption: str, marks: Sequence[Mark], font: ImageFont.FreeTypeFont) -> None:
    size = font.size
    pad, line = size * 0.55, size * 1.35
    labels = [_one_line(mark.label) for mark in marks]
    states_at = pad + size * 1.2 + max(map(font.getlength, labels)) + size * 0.8
    width = max(states_at + font.getlength("uncertain"), pad + font.getlength(caption)) + pad
    canvas.rectangle((0, 0, width, 2 * pad + line * len(marks) + size), (16, 20, 28, 185))
    canvas.text((pad, pad + size / 2), caption, _GRAY, font, "lm")
    for row, (label, mark) in enumerate(zip(labels, marks, strict=True), 1):
        middle = pad + size / 2 + row * line
        canvas.rectangle((pad, middle - size * 0.35, pad + size * 0.7, middle + size * 0.35), mark.color)
        canvas.text((pad + size * 1.2, middle), label, "white", font, "lm")
        canvas.text((states_at, middle), mark.state, _STATE_COLORS.get(mark.state, _GRAY), font, "lm")


def _one_line(label: str) -> str:
    """Long labels differ at their end, where the settings are, so the middle is left out."""
    label = " ".join(label.split())
    return label if len(label) <= _MAX_LABEL else f"{label[: _MAX_LABEL // 3]}…{label[-_MAX_LABEL * 2 // 3 :]}"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)
