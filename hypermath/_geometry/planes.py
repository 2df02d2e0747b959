"""Signed distances from hyperplanes and from horospheres."""

import torch
from torch import Tensor

from .._core.elementary import asinh, log1p
from .._core.scalars import finite_root
from .._engine.algebra import Algebra
from . import ball, hyperboloid
from .translation import ball_view


def dist2plane(alg: Algebra, x: Tensor, p: Tensor, a: Tensor) -> Tensor:
    pair = hyperboloid.pair(alg, p, x)
    normal = hyperboloid.tangent(alg, pair.base, a)
    size = finite_root(hyperboloid.norm_square(alg, pair.base, normal)[0])
    sinh = hyperboloid.inner(alg, pair.base, hyperboloid.heading(pair), normal) / size
    return alg.length(asinh(sinh))


def ball_dist2plane(alg: Algebra, x: Tensor, p: Tensor, a: Tensor) -> Tensor:
    seen, square = ball_view(alg, p, x), alg.square(a)
    normal, scale = alg.rescaled(a, square)
    size = finite_root(square) * scale * seen.scale * seen.x_divisor * seen.y_divisor
    return alg.length(asinh(alg.dot(seen.vector, normal) / size))


def exp_busemann(time: Tensor, along: Tensor, across_square: Tensor) -> Tensor:
    """x0 - x·q for a unit q. It cancels as x nears the ray of q, where its conjugate does not."""
    return torch.where(along > 0, (1 + across_square) / (time + along.clamp_min(0)), time - along)


def busemann(alg: Algebra, direction: Tensor, x: Tensor) -> Tensor:
    """log(x0 - x·q), through log1p near the origin, where the argument is almost 1."""
    q = alg.rescaled(direction, alg.square(direction))[0]
    at, q_square = hyperboloid.point(alg, x), alg.dot(q, q)
    time, along = at.time(), alg.dot(q, x) / q_square.sqrt()
    near = at.square < 1
    far = exp_busemann(time, along, hyperboloid.across_square(alg, q, q_square, x)).log()
    excess = (at.square / (1 + time) - along).masked_fill(~near, 0)
    return alg.length(torch.where(near, log1p(excess), far))


def ball_busemann(alg: Algebra, direction: Tensor, x: Tensor) -> Tensor:
    return busemann(alg, direction, ball.lift(alg, x))
