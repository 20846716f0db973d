"""The correlation filter in the continuous domain, for a batch of targets. Equation numbers are the patent's.

Each layer's map becomes a periodic function on the unit square through a cubic kernel, whatever its resolution, and is
held as Fourier coefficients: batch x frequencies down (-K..K) x frequencies across (0..K) x channels.
Positions are in windows, from the window's centre. Nothing here changes a tensor that it was given.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_SLOPE = -0.75
_SEARCH_EXTENT = 1.3  # The search tapers less than a Hann window would, so that fast targets are not dimmed.


class Model(NamedTuple):
    """Running means of each layer's coefficients Q, and of |Q|² summed over the channels of all layers."""

    templates: Sequence[Tensor]
    energy: Tensor


def cubic_spectrum(frequencies: NDArray[np.float64]) -> NDArray[np.float64]:
    """The Fourier transform of the interpolation kernel (equation 3), at frequencies in cycles per cell."""
    q, a = np.pi * np.where(frequencies == 0, 1, frequencies), _SLOPE
    cosines = 6 * (1 - np.cos(2 * q)) + 3 * a * (1 - np.cos(4 * q))
    sines = (6 + 8 * a) * q * np.sin(2 * q) + 2 * a * q * np.sin(4 * q)
    return np.where(frequencies == 0, 1, (cosines - sines) / (4 * q**4))


def normalized(maps: Tensor) -> Tensor:
    """Square roots, which keep a few strong channels from ruling, at a mean square of 1 per target, in float32."""
    roots = maps.sqrt().float()
    norms = torch.linalg.vector_norm(roots, dim=(1, 2, 3), keepdim=True)
    return roots.mul_(roots[0].numel() ** 0.5 / (norms + 1e-6))


class ContinuousFilter:
    """For layers of `sizes` x `sizes` cells. A layer of N cells reaches frequency N / 2, or `bandwidth` if less."""

    def __init__(self, sizes: Sequence[int], bandwidth: int, regularization: float, device: torch.device) -> None:
        self._sizes, self._regularization = list(sizes), regularization
        self._reaches = [min(size // 2, bandwidth) for size in sizes]
        self.reach = max(self._reaches)
        frequencies = np.arange(-self.reach, self.reach + 1)[:, None]
        # The cells of all layers lie side by side along one axis, so that one set of operations serves them all.
        places = np.concatenate([(np.arange(size) + 0.5) / size - 0.5 for size in sizes])
        cells = np.repeat(sizes, sizes)
        basis = cubic_spectrum(frequencies / cells) / cells * np.exp(-2j * np.pi * frequencies * places)  # Equation 2.
        self._basis = torch.tensor(basis, dtype=torch.complex64, device=device)
        self._turns = torch.tensor(2 * np.pi * frequencies, dtype=torch.float32, device=device)
        self._places = torch.tensor(places, dtype=torch.float32, device=device)
        self._search = self._transforms(
            torch.zeros(1, 2, device=device), torch.full((1, 2), _SEARCH_EXTENT, device=device)
        )

    def blank(self, features: Sequence[Tensor]) -> Model:
        """One target's model before its first lesson, whose rate must be 1."""
        templates = [
            maps.new_zeros((2 * reach + 1, reach + 1, maps.shape[-1]), dtype=torch.complex64)
            for maps, reach in zip(features, self._reaches, strict=True)
        ]
        return Model(templates, features[0].new_zeros((2 * self.reach + 1, self.reach + 1)))

    def learn(self, model: Model, features: Sequence[Tensor], centres: Tensor, extents: Tensor, rates: Tensor) -> Model:
        """Blend in the features under a Hann window. Its `centres` and `extents` are batch x (x, y)."""
        samples = self._coefficients(features, self._transforms(centres, extents))
        energy = self._summed(
            [torch.linalg.vector_norm(torch.view_as_real(q).flatten(3), dim=3).square_() for q in samples]
        )
        for sample, template in zip(samples, model.templates, strict=True):
            torch.view_as_real(sample).lerp_(torch.view_as_real(template), 1 - rates.view(-1, 1, 1, 1, 1))
        return Model(samples, energy.lerp_(model.energy, 1 - rates.view(-1, 1, 1)))

    def respond(self, model: Model, features: Sequence[Tensor]) -> Tensor:
        """The response's coefficients, but for the factor of the label's.

        Frequencies are not coupled, and each has one equation, so the filter of equation 8 is conj(Q) Y / (Σ|Q|² + λ).
        """
        samples = self._coefficients(features, self._search)
        products = [z.conj_physical_().mul_(q).sum(dim=3) for q, z in zip(model.templates, samples, strict=True)]
        return self._summed(products).conj_physical_() / (model.energy + self._regularization)

    def _transforms(self, centres: Tensor, extents: Tensor) -> Tensor:
        """batch x (x, y) x frequencies x cells: applies the window, interpolates, and moves its centre to 0."""
        centres, extents = centres[:, :, None, None], extents[:, :, None, None]
        windows = ((self._places - centres) / extents).clamp_(-0.5, 0.5).mul_(torch.pi).cos_().square_()
        return self._basis * torch.polar(windows, self._turns * centres)

    def _coefficients(self, features: Sequence[Tensor], transforms: Tensor) -> list[Tensor]:
        """Two matrix products per layer. Unlike an FFT, they read the network's channels-last maps as they are."""
        layers = []
        for maps, matrices, reach in zip(features, transforms.split(self._sizes, dim=3), self._reaches, strict=True):
            across = matrices[:, 0, self.reach : self.reach + reach + 1]
            down = matrices[:, 1, self.reach - reach : self.reach + reach + 1]
            real, imaginary = (torch.cat([across.real, across.imag], dim=1)[:, None] @ maps).chunk(2, dim=2)
            layers.append((down @ torch.complex(real, imaginary).flatten(2)).unflatten(2, (reach + 1, -1)))
        return layers

    def _summed(self, layers: Sequence[Tensor]) -> Tensor:
        """Each layer adds to the frequencies that it reaches."""
        total = layers[0].new_zeros((len(layers[0]), 2 * self.reach + 1, self.reach + 1))
        for layer, reach in zip(layers, self._reaches, strict=True):
            total[:, self.reach - reach : self.reach + reach + 1, : reach + 1].add_(layer)
        return total
