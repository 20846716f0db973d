import cv2
import numpy as np
import pytest

import trackfleet
from tests.tracker import textbook
from trackfleet.errors import UsageError
from trackfleet.tracker.parts.color_names import color_names, color_table, table_digest
from trackfleet.tracker.parts.fhog import fhog
from trackfleet.tracker.parts.haar import HaarFeatures
from trackfleet.tracker.parts.pca import CompressedTemplate, principal_axes
from trackfleet.tracker.parts.sampler import View, has_color


def noise(*shape, levels=256):
    return np.random.default_rng(0).integers(0, levels, shape, np.uint8)


@pytest.mark.parametrize(("shape", "cell"), [((20, 28), 4), ((8, 8), 4), ((18, 12), 6), ((9, 15), 3)])
@pytest.mark.parametrize("levels", [256, 3])
def test_fhog_equals_the_loops(shape, cell, levels):
    gray = noise(*shape, levels=levels)
    features = fhog(gray, cell)
    np.testing.assert_allclose(features[:31], textbook.fhog(gray, cell), atol=2e-5)
    means = gray.reshape(-1, cell, shape[1] // cell, cell).mean((1, 3))
    np.testing.assert_allclose(features[31], means / 255 - 0.5, atol=1e-6)


def test_stacked_patches_do_not_leak_into_each_other():
    patches = noise(3, 12, 16)
    patches[1] = 77
    together = fhog(patches)
    np.testing.assert_allclose(together, np.stack([fhog(patch) for patch in patches], 1), atol=1e-6)
    assert not together[:31, 1].any()


@pytest.mark.parametrize("cell", [1, 4, 6])
def test_color_names_are_looked_up_and_then_averaged(cell):
    patch = noise(24, 36, 3)
    names = color_table()[patch // 8 @ [1, 32, 1024]]
    expected = names.reshape(24 // cell, cell, 36 // cell, cell, 10).mean((1, 3)).transpose(2, 0, 1)
    np.testing.assert_allclose(color_names(patch, cell), expected, atol=6e-4)


def test_pure_red_is_near_its_published_row():
    red = color_names(np.array([[[255, 0, 0]]], np.uint8), 1)[:6, 0, 0]
    np.testing.assert_allclose(red, [0, 0, -0.2896, -0.0001, 0.4174, 0.2410], atol=0.05)


def test_the_computed_table_explains_the_published_one(real_data):
    published = color_table(str(real_data / "color-names" / "table.npy"))
    assert ((color_table() - published) ** 2).mean(0).sum() < 0.02 * published.var(0).sum()


def test_a_given_table_is_used_and_digested(tmp_path):
    path = str(tmp_path / "table.npy")
    np.save(path, np.full((32768, 10), 0.25))
    np.testing.assert_allclose(color_names(noise(8, 8, 3), 4, path), 0.25, atol=1e-3)
    assert table_digest(path) != table_digest(None)


@pytest.mark.parametrize("content", [None, b"not a table", np.zeros((10, 32768)), np.full((32768, 10), np.nan)])
def test_a_bad_table_is_refused_before_tracking(tmp_path, content):
    path = tmp_path / "table.npy"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        np.save(path, content)
    with pytest.raises(UsageError, match="colour table"):
        trackfleet.create_tracker("fs-emkcf", color_table=str(path))


def test_haar_features_are_weighted_pixel_sums():
    gray = noise(70, 140)
    features = HaarFeatures(120, 60)(gray, np.array([[3, 5]]), 4)
    assert features.shape == (192, 4)
    # The first six are of the sub-box with a fifth of each side, centred a fifth of the way in.
    part = gray[5 + 6 : 5 + 18, 5 + 12 : 5 + 36] / (255 * 12 * 24)
    whole = part.sum()
    expected = [
        (whole - 2 * part[6:].sum()) * 2,
        (whole - 2 * part[:, 12:].sum()) * 2,
        (whole - 3 * part[:, 8:16].sum()) * 3 / 2,
        (whole - 3 * part[4:8].sum()) * 3 / 2,
        (whole - 2 * part[:6, 12:].sum() - 2 * part[6:, :12].sum()) * 2,
        (whole - 4 * part[3:9, 6:18].sum()) * 4 / 3,
    ]
    np.testing.assert_allclose(features[:6, 2], expected, atol=1e-6)


@pytest.mark.parametrize(("x", "y", "step"), [(40.3, 30.8, 1.0), (2, 58.5, 1.7), (79, 0, 0.4), (-30, 200, 1.0)])
def test_a_patch_is_bilinear_and_repeats_the_edges(x, y, step):
    frame = cv2.GaussianBlur(noise(60, 80, 3), (0, 0), 1)
    xs = np.clip(x + (np.arange(20) - 9.5) * step, 0, 79)
    ys = np.clip(y + (np.arange(13) - 6) * step, 0, 59)
    down, across = (np.maximum(0, 1 - abs(at[:, None] - np.arange(size))) for at, size in ((ys, 60), (xs, 80)))
    expected = np.einsum("ay,bx,yxc->abc", down, across, frame)
    np.testing.assert_allclose(View(frame, step).patch(x, y, step, (13, 20)), expected, atol=2)


def test_a_strided_view_keeps_positions():
    rows, columns = np.indices((250, 250), np.uint8)
    patch = View(np.dstack([columns, rows, rows]), 9).patch(120, 131, 9, (11, 15))
    np.testing.assert_allclose(patch[0, :, 0], 120 + 9 * np.arange(-7, 8), atol=0.6)
    np.testing.assert_allclose(patch[:, 0, 1], 131 + 9 * np.arange(-5, 6), atol=0.6)


def test_gray_is_recognised_despite_a_codecs_rounding():
    assert not has_color(noise(50, 50, 1, levels=200) + noise(50, 50, 3, levels=3))
    assert has_color(noise(50, 50, 3))


def test_the_basis_follows_the_leading_components():
    random = np.random.default_rng(0)
    first, second = (
        np.einsum("ck,kyx->cyx", np.linalg.qr(random.normal(size=(10, 10)))[0] * 0.6 ** np.arange(10), maps)
        for maps in random.normal(size=(2, 10, 12, 14))
    )
    compressed = CompressedTemplate(np.ascontiguousarray(first, np.float32), 4)
    for _ in range(150):
        compressed.learn(np.ascontiguousarray(second, np.float32), 0.02)
        compressed.follow()
    exact = principal_axes(compressed.template, 4)
    np.testing.assert_allclose(compressed.basis.T @ compressed.basis, exact.T @ exact, atol=0.01)


def test_the_basis_survives_an_empty_template():
    compressed = CompressedTemplate(np.zeros((10, 4, 4), np.float32), 4)
    compressed.follow()
    np.testing.assert_allclose(compressed.basis @ compressed.basis.T, np.eye(4), atol=1e-5)


@pytest.mark.parametrize(("right", "down"), [(0, 0), (1.25, -2.5), (-3, 0.5), (-0.5, 2), (20, 1), (1, -20), (20, -20)])
def test_a_shifted_sample_is_moved_back_before_it_is_learnt(right, down):
    rows, columns = np.indices((6, 9), np.float32)
    compressed = CompressedTemplate(np.full((2, 6, 9), -1, np.float32), 1)
    compressed.learn(np.stack([columns, rows]), 1.0, float(right), float(down))
    x, y = columns + right, rows + down
    inside = (x >= 0) & (x <= 8) & (y >= 0) & (y <= 5)
    np.testing.assert_allclose(compressed.template, np.where(inside, [x, y], -1), atol=1e-5)
