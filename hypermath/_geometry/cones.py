"""Entailment cones: the cone at x opens away from the origin, and narrows as x moves out."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._core.scalars import root
from .._engine.algebra import Algebra
from .hyperboloid import time_of
from .polar import Polar, angle_between

ToPolar = Callable[[Algebra, Tensor], Polar]


def _half_aperture(x: Polar, k: Tensor) -> Tensor:
    """asin(min(1, 2k / sinh r)), as an arctangent, whose gradient stays finite at 1."""
    width = 2 * k.masked_fill(k <= 0, torch.nan)
    sinh = x.sinh * ~x.at_origin
    return torch.atan2(width, root((sinh - width) * (sinh + width)))


def _exterior_angle(alg: Algebra, x: Polar, y: Polar) -> Tensor:
    """Its cotangent is (cosh r cos θ - sinh r coth r') / sin θ, for the angle θ at the origin.

    The textbook takes the arccosine of a ratio whose parts all cancel, and which is near 1 for the
    very points that lie in a cone. This form has only 1 - cos θ and the differences of coth r - 1.
    """
    sin2, versine = angle_between(alg, x, y)
    along, across = x.sinh * (x.excess - y.excess) - time_of(x.sinh * x.sinh) * versine, root(sin2)
    size = along.abs() + across
    scale = alg.scale_for(size)
    angle = torch.atan2(across * scale, (along * scale).masked_fill(size == 0, 1))
    # The origin lies behind every point, and every point lies straight ahead of the origin.
    return torch.where(y.at_origin, angle * 0 + math.pi, angle) * ~x.at_origin


def half_aperture(to_polar: ToPolar, alg: Algebra, x: Tensor, k: Tensor) -> Tensor:
    return _half_aperture(to_polar(alg, x), k)


def exterior_angle(to_polar: ToPolar, alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return _exterior_angle(alg, to_polar(alg, x), to_polar(alg, y))


def energy(to_polar: ToPolar, alg: Algebra, x: Tensor, y: Tensor, k: Tensor) -> Tensor:
    apex = to_polar(alg, x)
    return (_exterior_angle(alg, apex, to_polar(alg, y)) - _half_aperture(apex, k)).relu()
