"""Lorentz batch norm's passes over a feature map. One full-size tensor, the rest, is saved."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.dtypes import widen
from .._engine.recompute import recomputed
from .._geometry.normalization import Average, coefficients
from ._channels import add_vectors, channel_dots, square_norm


class Statistics(NamedTuple):
    """A centroid's space coordinates and the mean squared distance to it, both at c = 1."""

    centroid: Tensor
    variance: Tensor


def normalize(
    x: Tensor,
    c: Tensor,
    gain: Tensor,
    target: Tensor,
    eps: float,
    given: Statistics | None,
    average: Average,
) -> tuple[Tensor, Statistics]:
    """Normalise space coordinates ``(N, C, L)`` about ``target``, by given or batch statistics."""
    axis = average(x).flatten() if given is None else (given.centroid / c.sqrt()).to(x.dtype)
    basis = torch.stack([axis, target])
    wide = widen(basis)
    gram = (wide @ wide.mT * c).to(x.dtype)
    along = channel_dots(basis[:1].detach(), x.detach()) * (c / (1 + gram[0, 0])).detach()
    rest = add_vectors(x, basis[:1], -along)

    known = None if given is None else given.variance.to(x.dtype, copy=True)
    inputs = channel_dots(basis, rest), square_norm(rest, 1), gram, gain, c
    # The formula's dozens of numbers a pixel would rival the channels, if they were saved.
    formula = partial(coefficients, along, known, eps, average)
    from_rest, weights, h, variance = recomputed(formula, *inputs)
    result = add_vectors(rest * from_rest, basis, weights, overwrite=True)
    return result, Statistics(axis * (c.sqrt() / h), variance)
