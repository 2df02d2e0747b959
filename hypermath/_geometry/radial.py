"""Maps about the origin: exp and log, Möbius scaling and matrix products, and rotations."""

from torch import Tensor

from .._core.dtypes import widen
from .._core.scalars import asinhc, sinhc, tanhc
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
    return alg.combine((asinhc(alg.square(x)), x))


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
    return alg.output(alg.combine((tanhc(alg.square(v) * half**2, stop) * half, v)))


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
