"""Maps about the origin: exp and log, Möbius scaling and matrix products, and rotations."""

import torch
from torch import Tensor

from .._core.dtypes import widen
from .._core.modes import is_differentiable
from .._core.scalars import asinhc, sinhc, tanhc, variation
from .._engine.algebra import Algebra
from . import ball, hyperboloid
from .hyperboloid import time_of


def exp0(alg: Algebra, v: Tensor) -> Tensor:
    square = alg.square(v)
    ratio = sinhc(square, hyperboloid.last_radius(alg.dtype))
    time = alg.length(time_of(square * ratio * ratio)) if alg.timed else None
    return alg.output(alg.combine((ratio, v)), time)


def log0(alg: Algebra, x: Tensor) -> Tensor:
    return hyperboloid.as_vector(alg, None, _log0(alg, x))


def _log0(alg: Algebra, x: Tensor) -> Tensor:
    square = alg.square(x)
    ray, held = as_ray(alg, x, square, square > 1)
    return alg.combine((asinhc(square, held), ray))


def as_ray(alg: Algebra, x: Tensor, square: Tensor, far: Tensor) -> tuple[Tensor, Tensor | None]:
    """x, and the rows in which derivatives hold its length fixed: in float64, the ``far`` ones.

    Where a map flattens out, its radial slope is the small difference of two terms of ratio · x.
    As a length times a fixed direction it is one term. Only float64 lacks the digits for the first.
    """
    if alg.dtype != torch.float64 or not is_differentiable(square):
        return x, None

    def shortened(v: Tensor, own: Tensor) -> Tensor:
        growth = variation(own) * far / own.detach().masked_fill(~far, 1)
        return alg.combine(((1 + growth).rsqrt(), v))

    ray = shortened(x, square)
    return shortened(ray, alg.square(ray)), far  # once leaves the rounding in the gradient


def scalar_mul(alg: Algebra, x: Tensor, r: Tensor) -> Tensor:
    return exp0(alg, alg.combine((r, _log0(alg, x))))


def rotate(alg: Algebra, rotation: Tensor, x: Tensor) -> Tensor:
    return hyperboloid.as_point(alg, product(rotation, x))


def product(m: Tensor, v: Tensor) -> Tensor:
    """In the widest dtype, which is also out of the reach of autocast."""
    return (widen(v).unsqueeze(-2) @ widen(m).mT).squeeze(-2)


def ball_exp0(alg: Algebra, v: Tensor, scale: float) -> Tensor:
    """The point in the direction of v at the radius ``scale`` ‖v‖."""
    half, stop = scale / 2, ball.last_radius(alg.dtype) / 2
    square = alg.square(v)
    ray, held = as_ray(alg, v, square, square > 1)
    return alg.output(alg.combine((tanhc(square * half**2, stop, held) * half, ray)))


def ball_log0(alg: Algebra, x: Tensor, scale: float) -> Tensor:
    """The inverse of :func:`ball_exp0`."""
    return alg.output(alg.combine((ball_log0_ratio(alg, x, alg.square(x)) * (2 / scale), x)))


def ball_log0_ratio(alg: Algebra, x: Tensor, square: Tensor) -> Tensor:
    """atanh ‖x‖ / ‖x‖.

    atanh ‖x‖ = asinh √(‖x‖² / gap), and near the rim the gap is known better than the norm.
    """
    inverse = ball.gap(alg, x, square).reciprocal()
    return asinhc(square * inverse) * inverse.sqrt()


def ball_scalar_mul(alg: Algebra, x: Tensor, r: Tensor) -> Tensor:
    return ball_exp0(alg, alg.combine((r, ball_log0(alg, x, 1.0))), 1.0)
