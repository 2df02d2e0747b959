"""Distances. All follow from sinh²(d/2), which both models take from differences."""

from torch import Tensor

from .._core.elementary import asinh
from .._core.scalars import asinh_square, asinhc, ratio_slope, root
from .._engine.algebra import Algebra, Gradients
from . import ball, hyperboloid


def distance(sinh2_half: Tensor) -> Tensor:
    """d, with the gradient 0 where it is 0."""
    return 2 * asinh(root(sinh2_half))


def distance_slope(sinh2_half: Tensor) -> Tensor:
    return (sinh2_half * (1 + sinh2_half)).rsqrt().masked_fill(sinh2_half <= 0, 0)


def squared_distance(sinh2_half: Tensor) -> Tensor:
    """d², smooth where d = 0."""
    return 4 * asinh_square(sinh2_half)


def over_sinh(sinh2_half: Tensor) -> Tensor:
    """d / sinh d, which is also a quarter of the slope of d²."""
    return asinhc(sinh2_half) / (sinh2_half + 1.0).sqrt()


def over_sinh_log_slope(sinh2_half: Tensor, over_sinh: Tensor) -> Tensor:
    """The derivative of log(d / sinh d) by sinh²(d/2), with the error of ``ratio_slope``."""
    cosh = 1.0 + (sinh2_half + sinh2_half)
    return ratio_slope(over_sinh.reciprocal(), cosh, sinh2_half) / (1.0 + cosh)


def dist(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, hyperboloid.Pair]:
    p = hyperboloid.pair(alg, x, y)
    return alg.length(distance(p.sinh2_half)), p


def dist_gradient(alg: Algebra, p: hyperboloid.Pair, grad: Tensor) -> Gradients:
    return _by_points(p, grad * distance_slope(p.sinh2_half) * alg.c.sqrt())


def dist2(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, hyperboloid.Pair]:
    p = hyperboloid.pair(alg, x, y)
    return squared_distance(p.sinh2_half) / alg.c, p


def dist2_gradient(alg: Algebra, p: hyperboloid.Pair, grad: Tensor) -> Gradients:
    return _by_points(p, grad * over_sinh(p.sinh2_half) * 4.0)


def _by_points(p: hyperboloid.Pair, by_sinh2_half: Tensor) -> Gradients:
    """Both gradients are multiples of y - x y0 / x0, which the split gives without cancellation."""
    along = (p.step - p.overlap).sub_(p.sinh2_half, alpha=2) / p.base.time2
    by_x = by_sinh2_half * -0.5
    by_y = by_x * (p.base.time2 / p.times).neg_()
    return [[(weight, p.rest), (weight * along, p.base.x)] for weight in (by_x, by_y)]


def dist0(alg: Algebra, x: Tensor) -> Tensor:
    return alg.length(asinh(root(alg.square(x))))


def lorentzian_dist2(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return 4 * hyperboloid.pair(alg, x, y).sinh2_half / alg.c


def minkowski_of_points(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return -(1 + 2 * hyperboloid.pair(alg, x, y).sinh2_half) / alg.c


def ball_dist(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, tuple[ball.Pair, Tensor]]:
    p = ball.pair(alg, x, y)
    sinh2_half = p.sinh2_half()
    return alg.length(distance(sinh2_half)), (p, sinh2_half)


def ball_dist_gradient(alg: Algebra, saved: tuple[ball.Pair, Tensor], grad: Tensor) -> Gradients:
    return _by_ball_points(*saved, grad * distance_slope(saved[1]) * alg.c.sqrt())


def ball_dist2(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, tuple[ball.Pair, Tensor]]:
    p = ball.pair(alg, x, y)
    sinh2_half = p.sinh2_half()
    return squared_distance(sinh2_half) / alg.c, (p, sinh2_half)


def ball_dist2_gradient(alg: Algebra, saved: tuple[ball.Pair, Tensor], grad: Tensor) -> Gradients:
    return _by_ball_points(*saved, grad * over_sinh(saved[1]) * 4.0)


def _by_ball_points(p: ball.Pair, sinh2_half: Tensor, by_sinh2_half: Tensor) -> Gradients:
    twice = by_sinh2_half + by_sinh2_half
    apart, outward = twice / p.gaps, twice * sinh2_half
    return [
        [(-apart, p.difference), (outward / p.x_gap, p.x)],
        [(apart, p.difference), (outward / p.y_gap, p.y)],
    ]


def ball_dist0(alg: Algebra, x: Tensor) -> Tensor:
    square = alg.square(x)
    return alg.length(asinh(root(4 * square / ball.gap(alg, x, square).square())))
