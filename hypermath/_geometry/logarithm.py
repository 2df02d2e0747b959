"""The logarithmic map: the vector at x that leads to y."""

from typing import NamedTuple

from torch import Tensor, addcmul

from .._engine.algebra import Algebra, Gradients
from . import ball, hyperboloid
from .distance import over_sinh, over_sinh_log_slope


class Logarithm(NamedTuple):
    """The vector ``factor * heading``."""

    pair: hyperboloid.Pair
    heading: hyperboloid.Tangent
    factor: Tensor  # d / sinh d
    vector: Tensor


def logmap(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, Logarithm]:
    p = hyperboloid.pair(alg, x, y)
    heading, factor = hyperboloid.heading(p), over_sinh(p.sinh2_half)
    vector = alg.combine((factor * heading.along, x), (factor, p.rest))
    result = hyperboloid.as_vector(alg, x, vector, p.base.time2)
    return result, Logarithm(p, heading, factor, vector)


def logmap_gradient(alg: Algebra, saved: Logarithm, grad: Tensor) -> Gradients:
    """The result is factor(cosh d) (y - x cosh d)."""
    p, heading, factor, vector = saved
    x, x_time = p.base.x, p.base.time()
    g, by_time = alg.split_time(grad)
    along_x = addcmul(alg.dot(g, x), by_time, x_time)
    g = alg.combine((1.0, g), (by_time / x_time, x))  # a time follows its space part
    by_sinh2_half = alg.dot(g, vector) * over_sinh_log_slope(p.sinh2_half, factor)
    by_cosh = addcmul(by_sinh2_half * 0.5, factor, along_x, value=-1)
    toward, y_time = hyperboloid.covector(alg, p.base, heading), p.times / x_time
    return [
        [(addcmul(factor, factor, p.sinh2_half, value=2).neg_(), g), (-by_cosh, toward)],
        [(factor, g), (addcmul(factor * by_time, by_cosh, x_time) / y_time, toward)],
    ]


class BallLogarithm(NamedTuple):
    """The vector ``from_e * e + from_x * x``, with e = y - x."""

    pair: ball.Pair
    sinh2_half: Tensor
    factor: Tensor  # d / sinh d
    from_e: Tensor
    from_x: Tensor


def ball_logmap(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, BallLogarithm]:
    p = ball.pair(alg, x, y)
    sinh2_half = p.sinh2_half()
    factor = over_sinh(sinh2_half)
    size = factor * p.x_gap
    from_e, from_x = size / p.y_gap, -size * sinh2_half
    result = alg.output(alg.combine((from_e, p.difference), (from_x, x)))
    return result, BallLogarithm(p, sinh2_half, factor, from_e, from_x)


def ball_logmap_gradient(alg: Algebra, saved: BallLogarithm, g: Tensor) -> Gradients:
    """The result is factor(sinh²(d/2)) (gx e - ‖e‖² x) / gy."""
    p, sinh2_half, factor, from_e, from_x = saved
    along_e, along_x = alg.dot(g, p.difference) * from_e, alg.dot(g, p.x)
    whole = addcmul(along_e, along_x, from_x)
    by_sinh2_half = whole * over_sinh_log_slope(sinh2_half, factor)
    by_log_gaps = by_sinh2_half * sinh2_half
    apart = addcmul(by_sinh2_half, along_x * factor, p.x_gap, value=-1) / p.gaps * 2.0
    x_outward = (by_log_gaps - along_e) / p.x_gap * 2.0
    y_outward = (by_log_gaps + whole) / p.y_gap * 2.0
    return [
        [(from_x - from_e, g), (-apart, p.difference), (x_outward, p.x)],
        [(from_e, g), (apart, p.difference), (y_outward, p.y)],
    ]
