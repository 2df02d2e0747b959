"""Points as a direction and a radius, for formulas that hardly depend on the radius far out."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._engine.algebra import Algebra
from . import ball
from .hyperboloid import across_square, time_of


class Polar(NamedTuple):
    """The point ``direction / divisor`` of the hyperboloid, at the radius r."""

    direction: Tensor
    length: Tensor  # of the direction
    divisor: Tensor
    sinh: Tensor
    excess: Tensor  # coth r - 1
    at_origin: Tensor  # where sinh and excess only hold a place


def of_point(alg: Algebra, x: Tensor) -> Polar:
    return _polar(alg, x, alg.square(x), 1.0)


def of_ball_point(alg: Algebra, x: Tensor) -> Polar:
    square = alg.square(x)
    return _polar(alg, x, square, ball.gap(alg, x, square) / 2)


def _polar(alg: Algebra, x: Tensor, square: Tensor, divisor: Tensor | float) -> Polar:
    at_origin = square < torch.finfo(square.dtype).tiny ** 0.5  # or coth⁴ overflows the gradient
    square = square.masked_fill(at_origin, 0)
    direction, length = alg.direction(x, square)
    norm = square.masked_fill(at_origin, 1).sqrt()
    sinh = norm / divisor
    excess = 1 / (sinh * (sinh + time_of(sinh * sinh)))
    scale = (length / norm).masked_fill(at_origin, 1)
    return Polar(direction, length, divisor * scale, sinh, excess, at_origin)


def angle_between(alg: Algebra, x: Polar, y: Polar) -> tuple[Tensor, Tensor]:
    """sin² θ from the points' difference, and 1 - cos θ, which if acute is sin² θ / (1 + cos θ)."""
    whole = torch.exp2((y.length / x.length).detach().log2().round())
    _, difference = alg.split(y.direction, whole, x.direction)
    x_square = x.length.square()
    sin2 = across_square(alg, x.direction, x_square, difference) / y.length.square()
    cos = alg.dot(x.direction, y.direction) / (x.length * y.length)
    return sin2, torch.where(cos > 0, sin2 / (1 + cos.clamp_min(0)), 1 - cos)
