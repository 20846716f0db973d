import numpy as np
import pytest

torch = pytest.importorskip("torch")

from trackfleet.tracker.deep.backbone import Backbone  # noqa: E402
from trackfleet.tracker.deep.continuous import ContinuousFilter, Model, cubic_spectrum, normalized  # noqa: E402
from trackfleet.tracker.deep.label import Label  # noqa: E402
from trackfleet.tracker.deep.layouts import LAYOUTS  # noqa: E402

CPU = torch.device("cpu")
NO_WINDOW = 1e6
SEARCH_WINDOW = 1.3


def taught(filter_, features, centre=(0.0, 0.0), extent=NO_WINDOW, model=None, rate=1.0):
    blank = filter_.blank(features)
    model = model or Model([template[None] for template in blank.templates], blank.energy[None])
    values = ([centre], [[extent, extent]], [rate])
    return filter_.learn(model, features, *(torch.tensor(value, device=features[0].device) for value in values))


def noise(sizes, seed):
    random = torch.Generator().manual_seed(seed)
    return [torch.randn((1, size, size, 3), generator=random) for size in sizes]


def blobs(sizes, right=0.0, down=0.0):
    """The same smooth picture at each layer's resolution, moved by a share of the window."""
    centres = np.random.default_rng(0).uniform(-0.1, 0.1, (2, 24))
    layers = []
    for size in sizes:
        places = ((np.arange(size) + 0.5) / size - 0.5)[:, None]
        across, along = (np.exp(-(((places - at) / 0.07) ** 2)) for at in (centres[0] + right, centres[1] + down))
        layers.append(torch.tensor(along[:, None] * across[None], dtype=torch.float32)[None])
    return layers


def cubic(t, a=-0.75):
    t = abs(t)
    return np.where(t <= 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4) * (t < 2))


def test_the_kernel_spectrum_is_the_integral_of_the_kernel():
    frequencies, t = np.array([0, 1 / 128, 0.1, 0.25, 0.5]), np.linspace(-2, 2, 40001)
    integral = np.trapezoid(cubic(t) * np.cos(2 * np.pi * frequencies[:, None] * t), t)
    np.testing.assert_allclose(cubic_spectrum(frequencies), integral, atol=1e-6)


@pytest.mark.parametrize("size", [7, 8])
def test_coefficients_are_those_of_the_interpolated_function(size):
    (maps,) = noise([size], 0)
    t = (np.arange(800) + 0.5) / 800
    spread = sum(cubic(size * (t[:, None] + period) - np.arange(size) - 0.5) for period in (-1, 0, 1))
    function = spread @ maps[0, :, :, 1].numpy() @ spread.T
    reach = size // 2
    waves = np.exp(-2j * np.pi * np.arange(-reach, reach + 1)[:, None] * (t - 0.5)) / len(t)
    model = taught(ContinuousFilter([size], 64, 1e-4, CPU), [maps])
    np.testing.assert_allclose(model.templates[0][0, :, :, 1], waves @ function @ waves[reach:].T, atol=1e-5)


def test_the_closed_form_equals_a_direct_solve_of_the_normal_equations():
    sizes, regularization = (8, 4, 2), 1e-2
    filter_ = ContinuousFilter(sizes, 64, regularization, CPU)

    def matrix(model):
        """One row per frequency, and one column per coefficient of the filter."""
        columns = []
        for template in model.templates:
            reach = template.shape[2] - 1
            for (row, column, _), value in np.ndenumerate(template[0].numpy()):
                columns.append(np.zeros((9, 5), complex))
                columns[-1][row + 4 - reach, column] = value
        return np.reshape(columns, (len(columns), -1)).T

    model, search = taught(filter_, noise(sizes, 1), extent=0.8), noise(sizes, 2)
    q, z = matrix(model), matrix(taught(filter_, search, extent=SEARCH_WINDOW))
    label = np.random.default_rng(0).random(len(q))
    weights = np.linalg.solve(q.conj().T @ q + regularization * np.eye(q.shape[1]), q.conj().T @ label)
    np.testing.assert_allclose(filter_.respond(model, search).numpy().ravel() * label, z @ weights, atol=1e-5)


def movement(model, filter_, features, newton=True):
    label = Label(np.array([0.05, 0.035]), filter_.reach, 57)
    return np.array(label.find_peak(filter_.respond(model, features)[0].numpy(), newton=newton)[:2])


@pytest.mark.parametrize("shift", [(0, 0), (0.0071, -0.0245), (-0.0585, 0.0123), (0.023, 0.047)])
def test_newton_finds_shifts_between_the_points_of_the_grid(shift):
    sizes = (56, 28, 14)
    filter_ = ContinuousFilter(sizes, 14, 1e-4, CPU)
    model, moved = taught(filter_, blobs(sizes), extent=SEARCH_WINDOW), blobs(sizes, *shift)
    # The search window stays where it is, which pulls the peak a little towards the centre.
    assert abs(movement(model, filter_, moved) - shift).max() < 0.1 / 57
    np.testing.assert_allclose(movement(model, filter_, moved, newton=False), np.round(np.multiply(shift, 57)) / 57)


@pytest.mark.parametrize("shift", [(0.0071, -0.0245), (-0.3105, 0.4093), (0.5 / 57, -0.5 / 57)])
def test_newton_is_exact_on_a_response_that_is_the_label_moved(shift):
    frequencies = np.arange(-14, 15)
    response = np.exp(-2j * np.pi * (frequencies[14:] * shift[0] + frequencies[:, None] * shift[1]))
    *found, height = Label(np.array([0.06, 0.045]), 14, 57).find_peak(response, newton=True)
    np.testing.assert_allclose(found, shift, atol=1e-3 / 57)
    assert height == pytest.approx(1, abs=1e-3)


def test_a_target_off_the_centre_is_learnt_as_if_it_were_on_it():
    sizes, shift = (56,), (0.083, -0.047)
    filter_ = ContinuousFilter(sizes, 14, 1e-4, CPU)
    model = taught(filter_, blobs(sizes, *shift), centre=shift, extent=0.7)
    centred = taught(filter_, blobs(sizes), extent=0.7)
    np.testing.assert_allclose(
        movement(model, filter_, blobs(sizes)), movement(centred, filter_, blobs(sizes)), atol=3e-4
    )


@pytest.mark.parametrize("rate", [0.0, 0.25])
def test_learning_blends_and_leaves_the_old_model_alone(rate):
    filter_ = ContinuousFilter([8], 64, 1e-4, CPU)
    old, new = (taught(filter_, noise([8], seed)) for seed in (1, 2))
    blended = taught(filter_, noise([8], 2), model=old, rate=rate)
    torch.testing.assert_close(blended.templates[0], (1 - rate) * old.templates[0] + rate * new.templates[0])
    torch.testing.assert_close(blended.energy, (1 - rate) * old.energy + rate * new.energy)


@pytest.mark.parametrize("backbone", LAYOUTS)
def test_a_pass_stays_on_its_device_and_reads_no_value(backbone):
    """Tensors on the meta device have no values and do not mix with the CPU's."""
    meta, layout = torch.device("meta"), LAYOUTS[backbone]
    tensors = {name: torch.empty(shape, device=meta) for name, shape in layout.shapes().items()}
    maps = Backbone(layout, tensors, meta, torch.bfloat16)(
        torch.empty((1, 224, 224, 3), dtype=torch.uint8, device=meta)
    )
    assert [layer.shape[1:] for layer in maps] == [(56, 56, 256), (28, 28, 512), (14, 14, 512)]
    filter_, features = ContinuousFilter((56, 28, 14), 28, 1e-4, meta), [normalized(layer) for layer in maps]
    response = filter_.respond(taught(filter_, features), features)
    assert (response.shape, response.dtype, response.device) == ((1, 57, 29), torch.complex64, meta)
