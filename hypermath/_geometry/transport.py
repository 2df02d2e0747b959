"""Parallel transport along a geodesic."""

import torch
from torch import Tensor

from .._engine.algebra import Algebra
from . import ball, hyperboloid, rotation
from .hyperboloid import Tangent, as_vector, refined


def transp(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
    """v + ⟨y, v⟩ (x + y) / (1 + cosh d), with the radial part of v cancelled by hand."""
    p = hyperboloid.pair(alg, x, y)
    heading = hyperboloid.heading(p)
    split = refined(alg, p.base, hyperboloid.tangent(alg, p.base, v))
    across = hyperboloid.inner(alg, p.base, Tangent(p.along, p.rest, heading.residual), split)
    cosh = p.sinh2_half + p.sinh2_half + 1.0
    scale = (cosh + 1.0).reciprocal()
    from_x = (split.along + across) * scale
    from_y = torch.addcmul(across * scale, split.along, cosh * scale, value=-1)
    vector = alg.combine((1.0, split.rest), (from_x, x), (from_y, y))
    return as_vector(alg, y, vector, hyperboloid.time2_of(p.y_square))


def transp0(alg: Algebra, y: Tensor, v: Tensor) -> Tensor:
    return as_vector(alg, y, hyperboloid.from_origin(alg, y, v))


def transp0back(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    at = hyperboloid.point(alg, x)
    split = refined(alg, at, hyperboloid.tangent(alg, at, v))
    return as_vector(alg, None, hyperboloid.to_origin(alg, at, split))


def ball_transp(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
    """gy / gx times the gyration of v."""
    p = ball.pair(alg, x, y)
    return alg.output(rotation.ball_between(p).apply(alg, v, p.y_gap / p.x_gap))


def ball_transp0(alg: Algebra, y: Tensor, v: Tensor) -> Tensor:
    return alg.output(alg.combine((ball.gap(alg, y), v)))


def ball_transp0back(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    return alg.output(alg.combine((ball.gap(alg, x).reciprocal(), v)))
