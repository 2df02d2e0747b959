"""Autoencoders with a hyperbolic latent space."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import hypermath as hm

from .columns import Array, Rows, moments
from .settings import Settings

Inputs = Any  # a tensor of images or of float64 rows, or a CSR array of such rows

_PAPER_WIDTHS = 512, 256, 64, 16
_INDICATOR_UNIT = 0.5  # the deviation of a flag that is set in half the rows


class Scaler(nn.Module):
    """Bring pixels to [0, 1], and a table's columns to mean 0 and a deviation of about 1.

    Columns that share a unit keep their proportions. Others are standardised one by one, and their
    long tails shortened by asinh, so that no outlier or rare flag decides who is whose neighbour.
    The statistics stay in float64, whatever dtype the model has.
    """

    shared = False

    def __init__(self) -> None:
        super().__init__()
        self.statistics: Tensor | None = None

    def fit(self, rows: Rows) -> None:
        """Standardise each column."""
        means, deviations = moments(rows)
        units = np.where(deviations == 0, math.inf, deviations)
        self.statistics, self.shared = torch.from_numpy(np.stack([means, units])), False

    def fit_shared(self, rows: Rows, indicators: Array) -> None:
        """Divide all columns by one number, apart from the codes of 0 and 1, which have no unit."""
        means, deviations = moments(rows)
        measured = deviations[~indicators]
        unit = np.hypot.reduce(measured) / math.sqrt(len(measured)) if measured.any() else 1.0
        units = np.where(indicators, _INDICATOR_UNIT, unit)
        self.statistics, self.shared = torch.from_numpy(np.stack([means, units])), True

    def fit_pixels(self, images: Tensor) -> None:
        """Bytes run from 0 to 255, and other images over the range that they are seen to have."""
        if images.dtype != torch.uint8:
            darkest, brightest = images.aminmax()
            span = brightest - darkest if brightest > darkest else torch.ones_like(darkest)
            self.statistics, self.shared = torch.stack([darkest, span]), True

    @property
    def kind(self) -> str:
        return "shared" if self.shared or self.statistics is None else "columns"

    def forward(self, inputs: Inputs) -> Tensor:
        if not isinstance(inputs, Tensor):  # a block of sparse rows
            inputs = torch.from_numpy(inputs.toarray())
        if self.statistics is None:
            return inputs / 255
        scaled = (inputs - self.statistics[0]) / self.statistics[1]
        return scaled if self.shared else scaled.asinh()

    def get_extra_state(self) -> Tensor | dict[str, Any] | None:
        return {"shared": self.statistics} if self.shared else self.statistics

    def set_extra_state(self, state: Tensor | dict[str, Any] | None) -> None:
        self.shared = isinstance(state, dict)
        self.statistics = state["shared"] if isinstance(state, dict) else state


class Autoencoder(nn.Module):
    """The encoder ends on the manifold, and the decoder is Euclidean.

    ``shape`` is that of one input, as the scaler gives it.
    """

    def __init__(
        self, settings: Settings, shape: Sequence[int], manifold: hm.Manifold, scaler: Scaler
    ) -> None:
        super().__init__()
        c, dimension, size = settings.curvature, settings.dim, math.prod(shape)
        self.manifold, self.scaler = manifold, scaler
        if settings.recipe == "paper":
            self.encoder = nn.Sequential(
                nn.Flatten(),
                *_perceptron([size, *_PAPER_WIDTHS]),
                hm.nn.ExpMap(self.manifold),
                _hyperbolic_linear(_PAPER_WIDTHS[-1], dimension, self.manifold),
            )
            widths = [dimension, *reversed(_PAPER_WIDTHS), size]
        else:
            radius = None if settings.geometry == "euclidean" else settings.radius / c**0.5
            self.encoder = nn.Sequential(
                *(_convolutions(shape) if len(shape) == 3 else _normalised(size, 256)),
                *_normalised(256, 128),
                nn.Linear(128, dimension),
                nn.Identity() if radius is None else _Bounded(self.manifold, radius),
            )
            widths = [dimension, 128, size]
        flat = settings.geometry == "euclidean"
        door = nn.Identity() if flat else hm.nn.LogMap(self.manifold)
        self.decoder = nn.Sequential(door, *_perceptron(widths), nn.Unflatten(1, tuple(shape)))
        if settings.recipe == "paper" and settings.schedule != "short":
            self._initialise_for_sgd()
        if len(shape) == 3:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _initialise_for_sgd(self) -> None:
        """Torch's default shrinks the signal to nothing, and plain SGD stalls; He's keeps it.

        A random output would then start the loss in the thousands, and the first step would shut
        the Lorentz layer's gate on every point. So the last layer starts at zero.
        """
        *hidden, last = (layer for layer in self.modules() if type(layer) is nn.Linear)
        for layer in hidden:
            nn.init.kaiming_normal_(layer.weight)
        nn.init.zeros_(last.weight)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one raw input."""
        return tuple(getattr(self.scaler, "shape", self.decoder[-1].unflattened_size))  # type: ignore[arg-type]

    def prepare(self, inputs: Inputs) -> Tensor:
        """Raw inputs as the encoder takes them."""
        return self.scaler(inputs).to(next(self.decoder.parameters()))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        points = self.encoder(x)
        return points, self.decoder(points)

    def embed(self, inputs: Inputs) -> Tensor:
        with torch.no_grad():
            return torch.cat([self.encoder(self.prepare(block)) for block in blocks(inputs, 512)])


def blocks(inputs: Inputs, size: int) -> Iterator[Inputs]:
    return (inputs[start : start + size] for start in range(0, inputs.shape[0], size))


class _Bounded(nn.Module):
    """The exponential map, with lengths that approach ``radius`` and never lose their gradient."""

    def __init__(self, manifold: hm.Manifold, radius: float) -> None:
        super().__init__()
        self.radius, self.map, self.squash = radius, hm.nn.ExpMap(manifold), hm.PoincareBall()

    def forward(self, v: Tensor) -> Tensor:
        return self.map(self.radius * self.squash.from_euclidean(v))  # v to tanh(‖v‖ / 2)


def _perceptron(widths: Sequence[int]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.SiLU()]
    return layers[:-1]


def _normalised(before: int, after: int) -> list[nn.Module]:
    return [nn.Linear(before, after, bias=False), nn.BatchNorm1d(after), nn.ReLU(inplace=True)]


def _convolutions(shape: Sequence[int]) -> list[nn.Module]:
    channels, height, width = shape
    layers: list[nn.Module] = []
    for before, after, kernel in ((channels, 16, 5), (16, 32, 3), (32, 64, 3)):
        convolution = nn.Conv2d(before, after, kernel, 2, kernel // 2, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    size = 64 * math.ceil(height / 8) * math.ceil(width / 8)
    return [*layers, nn.Flatten(), *_normalised(size, 256)]


def _hyperbolic_linear(before: int, after: int, manifold: hm.Manifold) -> nn.Module:
    if isinstance(manifold, hm.Lorentz):
        return hm.nn.LorentzLinear(before, after, manifold=manifold, normalize=True)
    return hm.nn.PoincareLinear(before, after, manifold=manifold)
