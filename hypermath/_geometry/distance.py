"""Distances. All follow from sinh²(d/2), which both models take from differences."""

from torch import Tensor

from .._core.elementary import asinh
from .._core.scalars import asinh_square, asinhc, root
from .._engine.algebra import Algebra
from . import ball, hyperboloid


def distance(sinh2_half: Tensor) -> Tensor:
    """d, with the gradient 0 where it is 0."""
    return 2 * asinh(root(sinh2_half))


def squared_distance(sinh2_half: Tensor) -> Tensor:
    """d², smooth where d = 0."""
    return 4 * asinh_square(sinh2_half)


def over_sinh(sinh2_half: Tensor) -> Tensor:
    """d / sinh d."""
    return asinhc(sinh2_half) / (sinh2_half + 1.0).sqrt()


def dist(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return alg.length(distance(hyperboloid.pair(alg, x, y).sinh2_half))


def dist2(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return squared_distance(hyperboloid.pair(alg, x, y).sinh2_half) / alg.c


def dist0(alg: Algebra, x: Tensor) -> Tensor:
    return alg.length(asinh(root(alg.square(x))))


def lorentzian_dist2(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return 4 * hyperboloid.pair(alg, x, y).sinh2_half / alg.c


def minkowski_of_points(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return -(1 + 2 * hyperboloid.pair(alg, x, y).sinh2_half) / alg.c


def ball_dist(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return alg.length(distance(ball.pair(alg, x, y).sinh2_half()))


def ball_dist2(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return squared_distance(ball.pair(alg, x, y).sinh2_half()) / alg.c


def ball_dist0(alg: Algebra, x: Tensor) -> Tensor:
    square = alg.square(x)
    return alg.length(asinh(root(4 * square / ball.gap(alg, x, square).square())))
