"""The metric, and the projections onto the manifold and its tangent spaces."""

import torch
from torch import Tensor

from .._core.scalars import root, with_value
from .._engine.algebra import Algebra
from . import ball, hyperboloid
from .hyperboloid import point, tangent, time_of


def inner(alg: Algebra, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
    at = point(alg, x)
    return hyperboloid.inner(alg, at, tangent(alg, at, u), tangent(alg, at, v)) / alg.c


def norm2(alg: Algebra, x: Tensor, u: Tensor) -> Tensor:
    return _norm_square(alg, x, u) / alg.c


def norm(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    return alg.length(root(_norm_square(alg, x, v)))


def _norm_square(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    at = point(alg, x)
    return hyperboloid.norm_square(alg, at, tangent(alg, at, v))[0]


def time(alg: Algebra, x: Tensor) -> Tensor:
    return alg.length(time_of(alg.square(x)))


def minkowski_inner(alg: Algebra, x: Tensor, y: Tensor, x_time: Tensor, y_time: Tensor) -> Tensor:
    return alg.dot(x, y) / alg.c - x_time * y_time


def egrad2rgrad(alg: Algebra, x: Tensor, g: Tensor, g_time: Tensor | None = None) -> Tensor:
    return proju(alg, x, g, g.new_zeros(1) if g_time is None else -g_time)


def projx(alg: Algebra, x: Tensor, x_time: Tensor | None = None) -> Tensor:
    return hyperboloid.as_point(alg, x)


def proju(alg: Algebra, x: Tensor, v: Tensor, v_time: Tensor | None = None) -> Tensor:
    if v_time is None:
        return _unless_nan(alg, alg.square(x), v)
    square, product = alg.square(x), alg.dot(x, v)
    x_time = alg.length(time_of(square))
    normal_part = product - alg.c * x_time * v_time
    w = alg.combine((1.0, v), (normal_part, x))
    if not alg.timed:
        return alg.output(w)
    # The time follows the rounded w, unless x·w overflows: it is a product of four coordinates.
    exact, rounded = product + normal_part * square, alg.dot(x, w).detach()
    product = with_value(exact, torch.where(rounded.isinf(), exact, rounded))
    return alg.output(w, product / (alg.c * x_time))


def _unless_nan(alg: Algebra, number: Tensor, v: Tensor) -> Tensor:
    """A copy of v, with NaN in the rows whose number is not finite."""
    return alg.output(alg.combine((number * 0 + 1, v)))


def ball_inner(alg: Algebra, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
    return _ball_metric(alg, x) * alg.dot(u, v) / alg.c


def ball_norm2(alg: Algebra, x: Tensor, u: Tensor) -> Tensor:
    return _ball_metric(alg, x) * alg.square(u) / alg.c


def ball_norm(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    return alg.length(root(_ball_metric(alg, x) * alg.square(v)))


def _ball_metric(alg: Algebra, x: Tensor) -> Tensor:
    return 4 / ball.gap(alg, x).square()


def ball_egrad2rgrad(alg: Algebra, x: Tensor, g: Tensor) -> Tensor:
    return alg.output(alg.combine((ball.gap(alg, x).square() / 4, g)))


def ball_projx(alg: Algebra, x: Tensor) -> Tensor:
    square = alg.square(x)
    inside = alg.gap(x, square) > 0
    factor = ball.last_norm(alg.dtype) / square.masked_fill(inside, 1).sqrt()
    return alg.output(alg.combine((factor.masked_fill(inside, 1), x)))


def ball_proju(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    return _unless_nan(alg, ball.gap(alg, x), v)
