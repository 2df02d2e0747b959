"""What the short formulas of both models share: lengths of float32 values held in float64."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._engine.algebra import Algebra, Gradients

TINY = 1e-100
"""Under any float32 length but 0, and its square is a normal number."""


def norm(v: Tensor) -> Tensor:
    return torch.linalg.vector_norm(v, 2, -1, True)


def finite_length(v: Tensor) -> Tensor:
    """A divisor. It is NaN for an infinite v, where a ratio to it would be a plausible zero."""
    length = norm(v).clamp_min_(TINY)
    return length.add_(length, alpha=0)


class Stretch(NamedTuple):
    """The vector ``ratio * v``."""

    v: Tensor
    length: Tensor
    ratio: Tensor

    def outward(self, alg: Algebra, slope: Tensor, g: Tensor) -> Tensor:
        """The weight of v in the gradient, from the derivative of the result's length."""
        return slope.sub_(self.ratio).div_(self.length.square()).mul_(alg.dot(g, self.v))

    def gradient(self, alg: Algebra, slope: Tensor, g: Tensor) -> Gradients:
        return [[(self.ratio, g), (self.outward(alg, slope, g), self.v)]]
