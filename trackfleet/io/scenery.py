"""The seeded artwork of the generated scenes: a landscape, a balloon and a tower."""

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
Layer = NDArray[np.float32]
"""Height x width x 4: RGB already multiplied by the opacity, then the opacity from 0 to 1."""

_FABRICS = [(226, 48, 44), (250, 204, 38), (246, 130, 28), (36, 62, 164), (248, 244, 232), (142, 46, 150), (24, 24, 40)]
_RIDGES = [(0.34, (132, 152, 186)), (0.48, (92, 128, 134)), (0.63, (78, 128, 78)), (0.80, (122, 156, 66))]


def landscape(width: int, height: int, random: np.random.Generator) -> Image:
    """Clouds above wooded ridges."""
    depth = np.linspace(0, 1, height)[:, None, None]
    picture = (64, 128, 208) + np.minimum(depth * 2.2, 1) * np.array((142, 94, 30))
    clouds = np.clip(_noise(height, width, (34, 90), random) * 0.55 + 0.1, 0, 0.95)[..., None]
    picture = picture + clouds * (252 - picture)
    for nearness, (level, colour) in enumerate(_RIDGES):
        skyline = height * (level + _noise(1, width, (1, 150 + 50 * nearness), random)[0] * 0.05)
        cover = np.clip(np.arange(height)[:, None] - skyline, 0, 1)[..., None]
        ground = colour * (1 + _noise(height, width, (12, 26), random, roughness=0.8)[..., None] * 0.075)
        picture += cover * (ground - picture)
        for x in random.integers(0, width, width * nearness // 22):
            foot = skyline[x] + random.uniform(2, height * 0.2)
            tall = random.uniform(0.011, 0.022) * height * nearness
            outline = np.array([(x, foot - tall), (x - tall / 3, foot), (x + tall / 3, foot)], np.int32)
            cv2.fillConvexPoly(picture, outline, (np.array(colour) * random.uniform(0.4, 0.7)).tolist())
    return cv2.GaussianBlur(picture.clip(0, 255).astype(np.uint8), (0, 0), 0.6)  # type: ignore[return-value]


def balloon(random: np.random.Generator, width: int = 160, height: int = 208) -> Layer:
    """A hot-air balloon that touches all four sides of its layer."""
    down, across = np.meshgrid(np.linspace(0, 1, height), np.linspace(-1, 1, width), indexing="ij")
    dome = np.sqrt(np.clip(1 - ((down - 0.36) / 0.365) ** 2, 1e-4, None))
    radius = np.where(down < 0.36, dome, 0.2 + 0.8 * np.cos(np.minimum((down - 0.36) / 0.46, 1) * np.pi / 2) ** 1.15)
    longitude = np.arcsin(np.clip(across / radius, -1, 1))
    gore = longitude / np.pi * 7 + 3.5
    band = down * 7 + np.abs(gore % 1 - 0.5) * 0.7
    panels = random.permutation(_FABRICS)[(gore.astype(int) % 2 + 2 * band.astype(int)) % 5]
    light = 0.58 + 0.36 * np.cos(longitude + 0.45) + 0.1 * np.sin(gore % 1 * np.pi)
    layer = np.dstack([panels * light[..., None], np.ones_like(light)])
    layer *= ((np.abs(across) <= radius) & (down < 0.82))[..., None]
    layer[(down >= 0.82) & (np.abs(np.abs(across) - 0.16) < 0.02)] = (50, 40, 30, 1)
    layer[(down > 0.9) & (np.abs(across) < 0.19)] = (112, 72, 36, 1)
    return layer.astype(np.float32)


def tower(width: int, height: int, random: np.random.Generator) -> Layer:
    """A round tower of stone blocks, opaque all over."""
    rows, columns = np.mgrid[:height, :width]
    course, along = rows // 12, columns + rows // 12 % 2 * 11
    stones = random.uniform(0.8, 1.1, (course.max() + 1, width // 22 + 2))[course, along // 22]
    stones[(rows % 12 == 0) | (along % 22 == 0)] = 0.6
    light = stones * (0.55 + 0.45 * np.sin(columns / width * 2.4 + 0.6)) + _noise(height, width, (4, 4), random) * 0.03
    return np.dstack([light[..., None] * (176, 164, 146), np.ones_like(light)]).astype(np.float32)


def paste(picture: Image, layer: Layer, box: NDArray[np.float64]) -> None:
    """Draw `layer` into the box x, y, w, h, to a fraction of a pixel."""
    x, y, w, h = box
    left, top = max(int(x) - 2, 0), max(int(y) - 2, 0)
    region = picture[top : max(int(y + h) + 2, 0), left : max(int(x + w) + 2, 0)]
    if region.size == 0:
        return
    small = cv2.resize(layer, (int(np.ceil(w)), int(np.ceil(h))), interpolation=cv2.INTER_AREA)
    wide, tall = w / small.shape[1], h / small.shape[0]
    move = np.array([(wide, 0, x - left + (wide - 1) / 2), (0, tall, y - top + (tall - 1) / 2)])
    placed = cv2.warpAffine(small, move, (region.shape[1], region.shape[0]))
    region[:] = (region * (1 - placed[..., 3:]) + placed[..., :3] + 0.5).clip(0, 255)


def _noise(
    height: int, width: int, cell: tuple[int, int], random: np.random.Generator, roughness: float = 0.5
) -> NDArray[np.float64]:
    """Smooth noise whose largest blobs are `cell` pixels tall and wide, with finer ones on top."""
    total = np.zeros((height, width))
    for octave in range(4):
        grid = random.standard_normal(((height << octave) // cell[0] + 2, (width << octave) // cell[1] + 2))
        total += cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC) * roughness**octave
    return total
