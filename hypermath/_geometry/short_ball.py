"""The ball's formulas with few calls, for float32 values held in float64 at c = 1.

A gap 1 - ‖x‖² then has eight digits to spare even at the last radius.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, addcmul

from .._core.scalars import over, times
from .._engine.algebra import Algebra, Gradients
from .._engine.forms import Short
from . import ball, rotation, transport
from .short import TINY, Stretch, finite_length, norm

_LAST_NORM, _LAST_RADIUS = ball.last_norm(torch.float32), ball.last_radius(torch.float32)


def _gaps(*points: Tensor) -> list[Tensor]:
    one = points[0].new_ones(())
    gaps = (addcmul(one, length, length, value=-1) for length in map(norm, points))
    return [torch.threshold_(gap, 0.0, torch.nan) for gap in gaps]


def _pair(x: Tensor, y: Tensor) -> ball.Pair:
    (x_gap, y_gap), difference = _gaps(x, y), y - x
    return ball.Pair(x, y, x_gap, y_gap, difference, norm(difference).square_(), x_gap * y_gap)


def _dist(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, tuple[ball.Pair, Tensor]]:
    p = _pair(x, y)
    half = p.sinh2_half().sqrt_().asinh_()
    distance = half.add_(half)
    return distance, (p, distance)


def _dist_gradient(alg: Algebra, saved: tuple[ball.Pair, Tensor], grad: Tensor) -> Gradients:
    p, distance = saved
    apart = grad.mul_(4.0).div_(distance.sinh().clamp_min_(TINY).mul_(p.gaps))
    outward, e = apart * p.square, p.difference
    return [[(-apart, e), (outward / p.x_gap, p.x)], [(apart, e), (outward / p.y_gap, p.y)]]


class Logarithm(NamedTuple):
    """The vector ``size * (gx e - ‖e‖² x)``, with e = y - x."""

    pair: ball.Pair
    half: Tensor  # d / 2
    size: Tensor  # d / (gy sinh d)
    vector: Tensor


def _logmap(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, Logarithm]:
    p = _pair(x, y)
    half = p.sinh2_half().sqrt_().clamp_min_(TINY).asinh_()
    distance = half + half
    size = distance.div_(distance.sinh().mul_(p.y_gap))
    vector = (p.x_gap * p.difference).addcmul_(p.square, x, value=-1).mul_(size)
    return vector, Logarithm(p, half, size, vector)


def _logmap_gradient(alg: Algebra, saved: Logarithm, grad: Tensor) -> Gradients:
    """log(d / sinh d) has the derivative ``slope / 2`` by log sinh²(d/2)."""
    (p, half, size, vector), e = saved, saved.pair.difference
    whole, g, tanh = alg.dot(grad, vector), grad.mul_(size), half.tanh()
    slope = (tanh / half).addcmul_(tanh, tanh, value=-1).sub_(1.0).mul_(whole)
    apart = (slope / p.square.clamp_min(TINY)).sub_(alg.dot(g, p.x), alpha=2)
    by_e = (p.x_gap * g).addcmul_(apart, e)
    x_outward = (slope / p.x_gap).sub_(alg.dot(g, e), alpha=2)
    y_outward = slope.add_(whole, alpha=2).div_(p.y_gap)
    by_x = addcmul(by_e, p.square, g).neg_()
    return [[(1.0, by_x), (x_outward, p.x)], [(1.0, by_e), (y_outward, p.y)]]


class Step(NamedTuple):
    """z = x ⊕ y = ``(‖total‖² x + gx total) / divisor``, for y = ``scale * v`` of norm tanh t."""

    x: Tensor
    v: Tensor
    x_gap: Tensor
    length: Tensor  # of v
    t: Tensor
    scale: Tensor
    y_gap: Tensor
    total: Tensor  # x + y
    total_square: Tensor
    divisor: Tensor
    excess: Tensor  # by which z is divided to stop it at the last radius
    result: Tensor


def _expmap(alg: Algebra, x: Tensor, v: Tensor) -> tuple[Tensor, Step]:
    (x_gap,), length = _gaps(x), norm(v).clamp_min_(TINY)
    t = length / x_gap
    scale, y_gap = t.tanh().div_(length), t.cosh().pow_(-2)
    total = addcmul(x, scale, v)
    square = norm(total).square_()
    divisor = addcmul(square, x_gap, y_gap)
    z = (square / divisor * x).addcmul_(x_gap / divisor, total)
    excess = norm(z).div_(_LAST_NORM).clamp_min_(1.0)
    result = z.div_(excess)
    return result, Step(
        x, v, x_gap, length, t, scale, y_gap, total, square, divisor, excess, result
    )


def _expmap_gradient(alg: Algebra, step: Step, grad: Tensor) -> Gradients:
    x, v, x_gap, length, t, scale, y_gap, total, square, divisor, excess, result = step
    radial = alg.dot(grad, result).mul_(excess > 1.0)  # a stopped result only turns
    g = grad.addcmul_(radial, result, value=-(_LAST_NORM**-2)).div_(excess * divisor)
    along_x, along_total, share = alg.dot(g, x), alg.dot(g, total), x_gap / divisor
    along_z = (along_x * square).div_(divisor).addcmul_(share, along_total)
    by_square = addcmul(along_total, along_x, y_gap, value=-1).mul_(share)  # with the sign changed
    by_total = (x_gap * g).addcmul_(by_square, total, value=-2)
    ahead = alg.dot(by_total, v).div_(length)
    by_length = addcmul(ahead, scale * length, along_z * x_gap, value=2).mul_(y_gap).div_(x_gap)
    by_gap = along_total.addcmul_(along_z, y_gap, value=-1).addcmul_(by_length, t, value=-1)
    outward = by_length.addcmul_(scale, ahead, value=-1).div_(length)
    return [
        [(1.0, by_total), (square, g), (by_gap.mul_(-2.0), x)],
        [(scale, by_total), (outward, v)],
    ]


def _transp(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> tuple[Tensor, object]:
    p = _pair(x, y)
    r = rotation.ball_between(p)
    turn = r.turn(alg, v, p.y_gap / p.x_gap)
    return r.apply(alg, v, turn), transport.BallTransport(p, r, turn, v)


def _exp0(alg: Algebra, v: Tensor, half: float) -> tuple[Tensor, tuple[Stretch, Tensor, float]]:
    length = finite_length(v)
    t = times(length, half).clamp_max(_LAST_RADIUS / 2)
    ratio = t.tanh().div_(length)
    return ratio * v, (Stretch(v, length, ratio), t, half)


def _exp0_gradient(alg: Algebra, saved: tuple[Stretch, Tensor, float], grad: Tensor) -> Gradients:
    stretch, t, half = saved
    return stretch.gradient(alg, times(t.cosh().pow_(-2), half).mul_(t < _LAST_RADIUS / 2), grad)


def _log0(alg: Algebra, x: Tensor, half: float) -> tuple[Tensor, tuple[Stretch, float]]:
    length = norm(x).clamp_min_(TINY)
    ratio = length.atanh().div_(length)
    ratio = over(ratio.add_(ratio, alpha=0), half)  # NaN, and not infinite, on the rim
    return ratio * x, (Stretch(x, length, ratio), half)


def _log0_gradient(alg: Algebra, saved: tuple[Stretch, float], grad: Tensor) -> Gradients:
    stretch, half = saved
    slope = torch.rsub(stretch.length.square(), 1.0).reciprocal_()
    return stretch.gradient(alg, over(slope, half), grad)


DIST = Short(_dist, _dist_gradient)
LOGMAP = Short(_logmap, _logmap_gradient)
EXPMAP = Short(_expmap, _expmap_gradient)
TRANSP = Short(_transp, transport.ball_transp_gradient)
EXPMAP0 = Short(partial(_exp0, half=1.0), _exp0_gradient)
LOGMAP0 = Short(partial(_log0, half=1.0), _log0_gradient)
FROM_EUCLIDEAN = Short(partial(_exp0, half=0.5), _exp0_gradient)
TO_EUCLIDEAN = Short(partial(_log0, half=0.5), _log0_gradient)
