import numpy as np
import pytest

from trackfleet.tracker.parts.confined_filter import ConfinedFilter, respond
from trackfleet.tracker.parts.fourier import Fourier, hann
from trackfleet.tracker.parts.response import find_peak

CELLS, CHANNELS, SIZE, SIGMA, EDGE_PENALTY, RIDGE = 11, 3, (3.0, 4.5), 0.8, 1e-3, 1e-3
FREQUENCIES = np.arange(CELLS) - CELLS // 2


def series(maps, right=0.0, down=0.0):
    """Flat Fourier coefficients in signed order, with the origin `right` and `down` of the middle cell."""
    across, along = (np.exp(-2j * np.pi * np.outer(FREQUENCIES, FREQUENCIES - by) / CELLS) for by in (right, down))
    return (along @ maps @ across.T / CELLS**2).reshape(len(maps), -1)


def dense_filter(samples, weights):
    """Solves the normal equations directly, with the penalty integrated on a fine grid."""
    places = np.arange(64) / 64
    waves = np.exp(2j * np.pi * np.outer(places, FREQUENCIES))
    across, down = (
        waves.conj().T * ((1 - np.cos(2 * np.pi * places)) / (1 - np.cos(np.pi * side / CELLS))) ** 3 @ waves / 64
        for side in SIZE
    )
    penalty = EDGE_PENALTY * (np.kron(np.eye(CELLS), across) + np.kron(down, np.eye(CELLS)))
    matrix = np.kron(np.eye(CHANNELS), penalty + RIDGE * np.eye(CELLS**2))
    line = waves.T @ np.exp(-0.5 * (np.minimum(places, 1 - places) * CELLS / SIGMA) ** 2) / 64
    target = 0
    for sample, weight in zip(samples, weights, strict=True):
        data = np.hstack([np.diag(channel) for channel in sample])
        matrix += weight * data.conj().T @ data
        target += weight * data.conj().T @ np.outer(line, line).ravel()
    return np.linalg.solve(matrix, target).reshape(CHANNELS, -1)


@pytest.mark.parametrize("calls", [[200], [4] * 100], ids=["at once", "a few steps at a time"])
def test_the_solver_reaches_the_dense_solution_for_all_past_samples(calls):
    *maps, probe = np.random.default_rng(0).standard_normal((4, CHANNELS, CELLS, CELLS), np.float32)
    offsets = [(0.0, 0.0), (1.3, -0.4), (-2.0, 0.7)]
    fourier, learner = Fourier(CELLS, CELLS), ConfinedFilter(CHANNELS, CELLS, SIZE, SIGMA, EDGE_PENALTY, RIDGE)
    for sample, offset, rate in zip(maps, offsets, (1.0, 0.5, 0.2), strict=True):
        learner.remember(fourier.forward(sample), *offset, rate)
    for steps in calls:
        learner.solve(steps)

    solution = dense_filter([series(x, *offset) for x, offset in zip(maps, offsets, strict=True)], (0.4, 0.4, 0.2))
    coefficients = (solution * series(probe)).sum(axis=0).reshape(CELLS, CELLS)
    expected = np.fft.ifft2(np.fft.ifftshift(coefficients), norm="forward").real
    response = fourier.inverse(respond(learner.spectra, fourier.forward(probe))[None])[0]
    np.testing.assert_allclose(response, expected, atol=0.005 * abs(expected).max())


def test_the_filter_follows_the_target_and_not_the_background_it_was_learnt_with():
    cells, random = 41, np.random.default_rng(1)
    background, target = random.standard_normal((4, cells, cells)), random.standard_normal((4, 7, 7))
    fourier = Fourier(cells, cells)

    def sample(right, down):
        scene = background.copy()
        scene[:, 17 + down : 24 + down, 17 + right : 24 + right] = target
        return fourier.forward((scene * hann(cells, cells)).astype(np.float32))

    found = {}
    for edge_penalty in (0.0, 1e-3):
        learner = ConfinedFilter(4, cells, (7.0, 7.0), 0.7, edge_penalty, 1e-4)
        learner.remember(sample(0, 0), 0.0, 0.0, 1.0)
        learner.solve(100)
        found[edge_penalty] = find_peak(respond(learner.spectra, sample(5, -3)), fourier, 0.7)[:2]
    assert found[1e-3] == pytest.approx((5, -3), abs=0.2)
    assert found[0.0] == pytest.approx((0, 0), abs=0.2)


def test_a_blank_sample_gives_a_zero_filter():
    blank = Fourier(CELLS, CELLS).forward(np.zeros((CHANNELS, CELLS, CELLS), np.float32))
    learner = ConfinedFilter(CHANNELS, CELLS, SIZE, SIGMA, EDGE_PENALTY, RIDGE)
    learner.remember(blank, 0.0, 0.0, 1.0)
    learner.solve(5)
    assert not respond(learner.spectra, blank + 1).any()
