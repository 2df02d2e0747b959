"""Maps about the origin: exp and log, Möbius scaling and matrix products, and rotations."""

from typing import NamedTuple

from torch import Tensor, addcmul

from .._core.dtypes import widen
from .._core.scalars import asinhc, ratio_slope, sech, sinhc, tanhc
from .._engine.algebra import Algebra, Gradients
from . import ball, hyperboloid
from .hyperboloid import time_of


class Stretch(NamedTuple):
    """The vector ``ratio * v``."""

    v: Tensor
    square: Tensor  # ‖v‖²
    ratio: Tensor

    def gradient(self, alg: Algebra, slope: Tensor, grad: Tensor) -> Gradients:
        """``slope`` is the derivative of the result's length by that of v."""
        outward = ratio_slope(slope, self.ratio, self.square) * alg.dot(grad, self.v)
        return [[(self.ratio, grad), (outward, self.v)]]


def exp0(alg: Algebra, v: Tensor) -> tuple[Tensor, tuple[Stretch, Tensor]]:
    square = alg.square(v)
    ratio = sinhc(square, hyperboloid.last_radius(alg.dtype))
    cosh = time_of(square * ratio * ratio)
    result = alg.output(alg.combine((ratio, v)), alg.length(cosh) if alg.timed else None)
    return result, (Stretch(v, square, ratio), cosh)


def exp0_gradient(alg: Algebra, saved: tuple[Stretch, Tensor], grad: Tensor) -> Gradients:
    """The result is (cosh ‖v‖, ratio v), and past the last radius it only turns."""
    ((v, square, ratio), cosh), (g, by_time) = saved, alg.split_time(grad)
    moving = square <= hyperboloid.last_radius(alg.dtype) ** 2
    outward = ratio_slope(cosh * moving, ratio, square) * alg.dot(g, v)
    return [[(ratio, g), (addcmul(outward, by_time, ratio * moving), v)]]


def log0(alg: Algebra, x: Tensor) -> tuple[Tensor, Stretch]:
    stretch = _log0(alg, x)
    return hyperboloid.as_vector(alg, None, alg.combine((stretch.ratio, x))), stretch


def log0_gradient(alg: Algebra, stretch: Stretch, grad: Tensor) -> Gradients:
    slope = hyperboloid.time2_of(stretch.square).rsqrt()
    return stretch.gradient(alg, slope, grad[..., 1:] if alg.timed else grad)


def _log0(alg: Algebra, x: Tensor) -> Stretch:
    square = alg.square(x)
    return Stretch(x, square, asinhc(square))


def scalar_mul(alg: Algebra, x: Tensor, r: Tensor) -> Tensor:
    return exp0(alg, alg.combine((r, alg.combine((_log0(alg, x).ratio, x)))))[0]


def matvec(alg: Algebra, m: Tensor, x: Tensor) -> Tensor:
    return exp0(alg, _product(m, alg.combine((_log0(alg, x).ratio, x))))[0]


def rotate(alg: Algebra, rotation: Tensor, x: Tensor) -> Tensor:
    return hyperboloid.as_point(alg, _product(rotation, x))


def _product(m: Tensor, v: Tensor) -> Tensor:
    """In the widest dtype, which is also out of the reach of autocast."""
    return (widen(v).unsqueeze(-2) @ widen(m).mT).squeeze(-2)


def ball_exp0(alg: Algebra, v: Tensor, scale: float) -> tuple[Tensor, tuple[Stretch, float]]:
    """The point in the direction of v at the radius ``scale`` ‖v‖."""
    square, half, stop = alg.square(v), scale / 2, ball.last_radius(alg.dtype) / 2
    ratio = tanhc(square, stop) if half == 1 else tanhc(square * half**2, stop) * half
    return alg.output(alg.combine((ratio, v))), (Stretch(v, square, ratio), half)


def ball_exp0_gradient(alg: Algebra, saved: tuple[Stretch, float], grad: Tensor) -> Gradients:
    (stretch, half), stop = saved, ball.last_radius(alg.dtype) / 2
    half_square = stretch.square if half == 1 else stretch.square * half**2
    slope = sech(half_square).square().masked_fill_(half_square > stop**2, 0.0)
    return stretch.gradient(alg, slope if half == 1 else slope * half, grad)


def ball_log0(alg: Algebra, x: Tensor, scale: float) -> tuple[Tensor, tuple[Stretch, Tensor]]:
    """The inverse of :func:`ball_exp0`."""
    stretch, slope = _ball_log0(alg, x, scale)
    return alg.output(alg.combine((stretch.ratio, x))), (stretch, slope)


def ball_log0_gradient(alg: Algebra, saved: tuple[Stretch, Tensor], grad: Tensor) -> Gradients:
    return saved[0].gradient(alg, saved[1], grad)


def _ball_log0(alg: Algebra, x: Tensor, scale: float = 1.0) -> tuple[Stretch, Tensor]:
    """atanh ‖x‖ = asinh √(‖x‖² / gap), and near the rim the gap is known better than the norm."""
    square = alg.square(x)
    gap = ball.gap(alg, x, square)
    slope = gap.reciprocal() if scale == 2 else (2 / scale) / gap
    return Stretch(x, square, asinhc(square / gap) * gap.sqrt() * slope), slope


def ball_scalar_mul(alg: Algebra, x: Tensor, r: Tensor) -> Tensor:
    v = alg.combine((_ball_log0(alg, x)[0].ratio, x))
    return ball_exp0(alg, alg.combine((r, v)), 1.0)[0]


def ball_matvec(alg: Algebra, m: Tensor, x: Tensor) -> Tensor:
    v = alg.combine((_ball_log0(alg, x)[0].ratio, x))
    return ball_exp0(alg, _product(m, v), 1.0)[0]
