"""Points and pairs of points in the Poincaré ball, in a form that does not cancel.

Far from the origin, the geometry lives in the gap 1 - ‖x‖² and in differences of points. Every
formula is written in those two, which are both known to their own precision.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .._engine.algebra import Algebra
from .hyperboloid import least_h2


def last_norm(dtype: torch.dtype) -> float:
    """The largest norm that the roundings of a result cannot push onto the rim."""
    roundings = {torch.float64: 4, torch.float32: 2}.get(dtype, 1)
    return 1 - roundings * torch.finfo(dtype).eps


def last_radius(dtype: torch.dtype) -> float:
    return 2 * math.atanh(last_norm(dtype))


class Pair(NamedTuple):
    x: Tensor
    y: Tensor
    x_gap: Tensor
    y_gap: Tensor
    difference: Tensor  # y - x
    square: Tensor  # ‖y - x‖²
    gaps: Tensor  # gx gy

    def sinh2_half(self) -> Tensor:
        """sinh²(d/2). The textbook form takes atanh of a norm that is rounded near 1."""
        return self.square / self.gaps


def gap(alg: Algebra, x: Tensor, square: Tensor | None = None) -> Tensor:
    """1 - ‖x‖², and NaN for a point outside the ball."""
    return torch.threshold(alg.gap(x, square), 0.0, torch.nan)


def pair(
    alg: Algebra,
    x: Tensor,
    y: Tensor,
    x_square: Tensor | None = None,
    y_square: Tensor | None = None,
) -> Pair:
    x_gap, y_gap = gap(alg, x, x_square), gap(alg, y, y_square)
    difference = alg.combine((1.0, y), (-1.0, x))
    square = alg.square(difference)
    return Pair(x, y, x_gap, y_gap, difference, square, x_gap * y_gap)


def divisor(alg: Algebra, x: Tensor) -> Tensor:
    """What divides x to give its space coordinates on the hyperboloid."""
    return gap(alg, x) / 2


def lift(alg: Algebra, x: Tensor) -> Tensor:
    """The point's space coordinates on the hyperboloid."""
    return alg.combine((divisor(alg, x).reciprocal(), x))


def shrink(alg: Algebra, square: Tensor, h: Tensor | float) -> Tensor:
    """The factor on z that gives :func:`as_point`, from ‖z‖²."""
    h2 = least_h2(square, last_radius(alg.dtype)).clamp_min(h * h)
    return (h2.sqrt() + (h2 + square).sqrt()).reciprocal()


def as_point(alg: Algebra, z: Tensor, h: Tensor | float = 1.0) -> Tensor:
    """The hyperboloid's point z / h as a result in the ball, stopped at the last radius."""
    return alg.output(alg.combine((shrink(alg, alg.square(z), h), z)))
