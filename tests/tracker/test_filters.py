import numpy as np
import pytest

from tests.tracker import textbook
from trackfleet.tracker.fs_emkcf import UpperBoundLearner
from trackfleet.tracker.fs_mkcf import solve_weights
from trackfleet.tracker.parts.fourier import Fourier, gaussian_label
from trackfleet.tracker.parts.kernels import GaussianKernels, KernelFilter
from trackfleet.tracker.parts.response import find_peak
from trackfleet.tracker.parts.scale import ScaleModel, scale_spectrum
from trackfleet.tracker.parts.structured_svm import StructuredSvm

SHAPES = [(6, 8), (7, 5), (4, 9), (5, 4)]


def maps(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.3, shape).astype(np.float32)


def two_kernels(shape, seed=0):
    """The spectra of two kernels on random features, and the same kernels as matrices."""
    features, fourier, variances = maps(5, *shape, seed=seed), Fourier(*shape), (0.4, 1.5)
    spectra = GaussianKernels(fourier, (2, 3), variances).autocorrelate(fourier.forward(features))
    parts = zip((features[:2], features[2:]), variances, strict=True)
    return spectra, np.array([textbook.kernel_matrix(x, x, variance * np.prod(shape)) for x, variance in parts])


@pytest.mark.parametrize("shape", [*SHAPES, (33, 50)])
def test_the_transforms_equal_numpys(shape):
    fourier, features = Fourier(*shape), maps(3, *shape)
    np.testing.assert_allclose(fourier.forward(features), np.fft.rfft2(features), atol=1e-4)
    np.testing.assert_allclose(fourier.inverse(fourier.forward(features)), features, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_kernel_filter_is_ridge_regression_on_all_shifts(shape):
    template, sample = maps(2, 3, *shape)
    width = 0.5**2 * template.size
    kernel = textbook.kernel_matrix(template, template, width)
    alpha = np.linalg.solve(kernel + 0.01 * np.eye(len(kernel)), textbook.label(*shape, 1.2))
    response = np.fft.irfft2(KernelFilter(template, 1.2, 0.5, 0.01).respond(sample), shape)
    np.testing.assert_allclose(response.ravel(), textbook.kernel_matrix(sample, template, width) @ alpha, atol=1e-4)


def test_the_peak_moves_with_the_target():
    template = maps(3, 12, 17)
    peak = KernelFilter(template, 1.0, 0.5, 1e-4).detect(np.roll(template, (-2, 5), (1, 2)), refine=False)
    assert peak[:3] == (5, -2, pytest.approx(1, abs=0.01))


@pytest.mark.parametrize("shape", [(20, 31), (25, 24)])
@pytest.mark.parametrize(("right", "down"), [(0, 0), (3.3, -1.8), (-0.45, 6.5)])
def test_newton_finds_a_peak_between_cells(shape, right, down):
    turns = np.fft.fftfreq(shape[0])[:, None] * down + np.fft.rfftfreq(shape[1]) * right
    spectrum = (gaussian_label(*shape, 1.5) * np.exp(-2j * np.pi * turns)).astype(np.complex64)
    assert find_peak(spectrum, Fourier(*shape), 1.5)[:3] == pytest.approx((right, down, 1), abs=2e-3)


def test_the_sidelobe_wraps_around():
    response = maps(14, 15)
    response[13, 0] = 5
    sidelobe = np.ones(response.shape, bool)
    sidelobe[np.ix_([11, 12, 13, 0, 1], [13, 14, 0, 1, 2])] = False
    peak = find_peak(np.fft.rfft2(response), Fourier(14, 15), 0.8, refine=False)
    assert peak == pytest.approx((0, -1, 5, (5 - response[sidelobe].mean()) / response[sidelobe].std()), rel=1e-4)


@pytest.mark.parametrize("level", [0, 0.3])
def test_a_flat_response_has_no_peak(level):
    peak = find_peak(np.fft.rfft2(np.full((9, 10), level, np.float32)), Fourier(9, 10), 1.0)
    assert (peak.right, peak.down, peak.psr) == (0, 0, 0)


@pytest.mark.parametrize("compress", [False, True])
def test_the_scale_filter_equals_the_papers_with_and_without_compression(compress):
    *history, sample = maps(5, 17, 90)
    model = ScaleModel(scale_spectrum(history[0]), 0.01)
    for features in history[1:]:
        model.learn(scale_spectrum(features), 0.3)
    expected = textbook.scale_response([features.T for features in history], sample.T, 0.3, 0.01, compress)
    np.testing.assert_allclose(model.respond(scale_spectrum(sample)), expected, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_upper_bound_recurrences_solve_the_whole_history(shape):
    """The reference keeps every frame's matrices, and solves the weighted normal equations from them."""
    rates, penalty, share = np.array([0.2, 0.3]), 0.05, textbook.label(*shape, 1.0) / 2
    learner = UpperBoundLearner(gaussian_label(*shape, 1.0), Fourier(*shape).multiplicity, penalty, 3)
    history, ages = [], np.zeros((0, 2))
    for frame in range(4):
        spectra, kernels = two_kernels(shape, frame)
        rate = rates if frame else np.ones(2)
        ages = np.vstack([ages * (1 - rate), rate])
        weights = np.array([0.5, 0.5])
        for _ in range(3):
            used = np.array([*(past for past, _ in history), weights[:, None, None] * kernels])
            left = np.einsum("jm,jmab->ab", ages, used @ (used + penalty * np.eye(len(share))))
            alpha = np.linalg.solve(left, np.einsum("jm,jma->a", ages, used @ share))
            responses = kernels @ alpha
            terms = responses @ (2 * share - penalty * alpha), 2 * (responses**2).sum(1)
            fits, powers = np.einsum("jm,jtm->tm", ages, [*(past for _, past in history), terms])
            weights = fits / powers / (fits / powers).sum()
        history.append((used[-1], terms))
        solved = np.fft.irfft2(learner.solve(spectra, tuple(rate.tolist())), shape).reshape(2, -1)
        np.testing.assert_allclose(solved, np.outer(weights, alpha), atol=1e-3 * abs(alpha).max())


@pytest.mark.parametrize("shape", SHAPES)
def test_each_round_of_fs_mkcf_picks_the_best_of_three_candidates(shape):
    (spectra, kernels), wanted = two_kernels(shape), textbook.label(*shape, 1.0)
    weights = np.array([0.5, 0.5])
    for rounds in (1, 2, 3):
        alpha = np.linalg.solve(np.tensordot(weights, kernels, 1) + 0.01 * np.eye(len(wanted)), wanted)
        u = kernels @ alpha
        mixed = np.linalg.pinv(2 * u @ u.T + 0.002) @ (u @ (2 * wanted - 0.01 * alpha) + 0.002)
        candidates = np.array([(1, 0), (0, 1), *([mixed] if mixed.min() >= 0 else [])])
        best = candidates[(((wanted - candidates @ u) ** 2).sum(1) + 0.01 * candidates @ u @ alpha).argmin()]
        weights = best / best.sum()
        solved = solve_weights(spectra, gaussian_label(*shape, 1.0), Fourier(*shape).multiplicity, 0.01, 0.001, rounds)
        assert solved == pytest.approx(weights, abs=1e-3)


def test_fs_mkcf_descends_towards_the_true_optimum():
    shape = 6, 8
    (spectra, kernels), wanted = two_kernels(shape), textbook.label(*shape, 1.0)

    def loss(share):
        mixture = share * kernels[0] + (1 - share) * kernels[1]
        return 0.01 / 2 * wanted @ np.linalg.solve(mixture + 0.01 * np.eye(len(wanted)), wanted)

    arguments = spectra, gaussian_label(*shape, 1.0), Fourier(*shape).multiplicity, 0.01, 1000.0
    losses = [loss(solve_weights(*arguments, rounds)[0]) for rounds in (0, 1, 3, 2000)]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] == pytest.approx(min(map(loss, np.linspace(0, 1, 201))), rel=0.01)


def test_equal_kernels_get_equal_weights():
    spectra = two_kernels((6, 8))[0][[0, 0]]
    weights = solve_weights(spectra, gaussian_label(6, 8, 1.0), Fourier(6, 8).multiplicity, 0.01, 0.001, 3)
    assert weights == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize(("budget", "slack_cost"), [(2, 100.0), (15, 100.0), (100, 0.5)])
def test_the_structured_svm_keeps_its_invariants(budget, slack_cost):
    svm, losses = StructuredSvm((12, 20), slack_cost, 0.2, budget, seed=0), np.append(0, np.linspace(0.3, 1, 11))
    state, target = svm.state, maps(20)
    for frame in range(60):
        features = maps(12 - frame % 3, 20, seed=frame + 1)
        features[0] = target + 0.3 * features[0]
        svm.learn(features, losses[: len(features)])
        used = state.patterns >= 0
        patterns, boxes, betas = state.patterns[used], state.boxes[used], state.betas[used]
        assert 2 <= used.sum() <= budget and not state.betas[~used].any()
        np.testing.assert_allclose(np.bincount(patterns, betas), 0, atol=1e-6)
        assert ((betas > 0) == (boxes == 0)).all() and betas.max() <= slack_cost + 1e-9
        vectors = state.features[patterns, boxes]
        scores = np.exp(-0.2 * ((vectors[:, None] - vectors) ** 2).sum(2)) @ betas
        np.testing.assert_allclose(svm.score(vectors.T), scores, atol=1e-4)
        np.testing.assert_allclose(state.gradients[used], -losses[boxes] - scores, atol=1e-4)
    assert svm.score(np.vstack([target, maps(30, 20, seed=99)]).T).argmax() == 0
