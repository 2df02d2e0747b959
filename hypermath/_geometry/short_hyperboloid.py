"""The hyperboloid's formulas with few calls, for float32 values held in float64 at c = 1.

Take from a vector the multiple of x that leaves it no time. Minkowski products of what is left are
Euclidean ones, which do not cancel. That multiple must be known to more digits than the inputs
have, so the other formulas cannot take this way.

Each vector has a first column to work in. With a 1 there, a point's norm is its time.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, addcmul

from .._engine.algebra import Algebra, Gradients
from .._engine.forms import Short
from . import hyperboloid
from .short import TINY, Stretch, finite_length, norm

_REACH = 1e19  # the greatest x0 y0 for which float64 has the digits to spare
_LAST_RADIUS = hyperboloid.last_radius(torch.float32)


def _lead(v: Tensor, value: float) -> Tensor:
    v.select(-1, 0).fill_(value)
    return v


def _split(grad: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients by a result's space part, behind a 0, and by its time."""
    first = grad[..., :1]
    by_time = first.clone()
    first.zero_()
    return grad, by_time


class Pair(NamedTuple):
    """Two points, with y = ``share * x + across``."""

    x: Tensor
    x_time: Tensor
    y_time: Tensor
    share: Tensor
    across: Tensor
    sinh_half: Tensor  # sinh(d/2)


def _pair(x: Tensor, y: Tensor) -> Pair:
    """4 sinh²(d/2) = (‖y - a x‖² + (1 - a)²) / a, with the share a = y0 / x0."""
    x_time, y_time = norm(_lead(x, 1.0)), norm(_lead(y, 1.0))
    share = (y_time / x_time).masked_fill_(x_time * y_time > _REACH, torch.nan)
    across, root = addcmul(y, share, x, value=-1), share.sqrt()
    return Pair(x, x_time, y_time, share, across, norm(across).div_(root.add_(root)))


def _dist(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, tuple[Pair, Tensor]]:
    p = _pair(x, y)
    half = p.sinh_half.asinh()
    distance = half.add_(half)
    return distance, (p, distance)


def _dist_gradient(alg: Algebra, saved: tuple[Pair, Tensor], grad: Tensor) -> Gradients:
    """cosh d has the gradients ``-across`` by x, and ``across / share`` by y.

    Far out, its radial part is under its rounding. That part is known: x·across = 1 - cosh d.
    """
    p, distance = saved
    excess = alg.dot(p.x, p.across).addcmul_(p.sinh_half, p.sinh_half, value=2)
    p.across.addcmul_(excess.div_(p.x_time.square_()), p.x, value=-1)
    by_cosh = grad.div_(distance.sinh().clamp_min_(TINY))
    return [[(-by_cosh, p.across)], [(by_cosh / p.share, p.across)]]


class Logarithm(NamedTuple):
    """The vector ``factor * (y - cosh * x)``."""

    pair: Pair
    sinh: Tensor
    cosh: Tensor
    factor: Tensor  # d / sinh d
    vector: Tensor


def _logmap(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, Logarithm]:
    p = _pair(x, y)
    half = p.sinh_half.clamp_min_(TINY).asinh()
    distance = half.add_(half)
    sinh, cosh = distance.sinh(), distance.cosh()
    factor = distance.div_(sinh)
    vector = addcmul(y, cosh, x, value=-1).mul_(factor)
    if alg.timed:
        time = vector[..., :1].zero_()
        torch.div(alg.dot(vector, x), p.x_time, out=time)
    return vector, Logarithm(p, sinh, cosh, factor, vector)


def _logmap_gradient(alg: Algebra, saved: Logarithm, grad: Tensor) -> Gradients:
    p, sinh, cosh, factor, vector = saved
    whole, (g, by_time) = alg.dot(grad, vector), _split(grad)
    along_x = alg.dot(g, p.x).addcmul_(by_time, p.x_time)
    g = g.addcmul_(by_time / p.x_time, p.x)  # a time follows its space part
    slope = factor.reciprocal().sub_(cosh).div_(sinh.square())  # of log(factor) by cosh d
    against = along_x.mul_(factor).addcmul_(slope, whole, value=-1)  # minus that by cosh d
    by_y = by_time.mul_(factor).div_(p.y_time).addcdiv_(against, p.share, value=-1)
    return [[((factor * cosh).neg_(), g), (against, p.across)], [(factor, g), (by_y, p.across)]]


class Step(NamedTuple):
    """A vector v = ``along * x + across`` of length t, which reaches the point ``factor * z``."""

    v: Tensor
    along: Tensor
    across: Tensor
    length: Tensor
    ratio: Tensor  # tanh t / t
    z: Tensor
    time: Tensor  # of z
    cosh: Tensor
    factor: Tensor


def _expmap(alg: Algebra, x: Tensor, v: Tensor) -> tuple[Tensor, Step]:
    """(x + v tanh t / t) cosh t, stopped at the last radius."""
    time2 = norm(_lead(x, 1.0)).square_()
    along = alg.dot(x, _lead(v, 0.0)).div_(time2).masked_fill_(time2 > _REACH, torch.nan)
    across = addcmul(v, along, x, value=-1)
    length = norm(across).clamp_min_(TINY)
    ratio, cosh = length.tanh().div_(length), length.cosh()
    z = x.addcmul_(ratio, v)
    first = torch.reciprocal(cosh, out=z[..., :1])
    time = norm(z)
    first.copy_(time)
    factor = time.reciprocal().mul_(math.cosh(_LAST_RADIUS)).clamp_max_(cosh)
    return factor * z, Step(v, along, across, length, ratio, z, time, cosh, factor)


def _expmap_gradient(alg: Algebra, step: Step, grad: Tensor) -> Gradients:
    """t² has the gradients ``2 across`` by v, and ``-2 along across`` by x."""
    v, along, across, length, ratio, z, time, cosh, factor = step
    (g, by_time), sech2 = _split(grad), cosh.pow(-2)
    along_z, square = alg.dot(g, z), time.square().sub_(sech2)
    outward = torch.where(factor < cosh, (along_z / square).neg_(), by_time.div_(time))
    g = g.addcmul_(outward, z)  # a time follows its space part, and a stopped result only turns
    slope = sech2.sub_(ratio).div_(length.square())
    by_square = along_z.addcmul_(outward, square).mul_(ratio).addcmul_(slope, alg.dot(g, v))
    g, by_square = g.mul_(factor), by_square.mul_(factor)
    return [[(1.0, g), ((by_square * along).neg_(), across)], [(ratio, g), (by_square, across)]]


class Transport(NamedTuple):
    """The vector v + ``shift * (x + y)``, where v = ``along * x + across``."""

    pair: Pair
    along: Tensor
    across: Tensor
    total: Tensor  # x + y
    times: Tensor  # x0 + y0
    rise: Tensor  # 1 + cosh d
    shift: Tensor


def _transp(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> tuple[Tensor, Transport]:
    """The shift is ⟨y, v⟩ / (1 + cosh d)."""
    p = _pair(x, y)
    v_time = alg.dot(x, _lead(v, 0.0)).div_(p.x_time)
    along, sinh2_half = v_time / p.x_time, p.sinh_half.square()
    across, total, times = addcmul(v, along, x, value=-1), x + y, p.x_time + p.y_time
    product = alg.dot(p.across, across).addcmul_(along, sinh2_half, value=-2)
    rise = sinh2_half.add_(sinh2_half).add_(2.0)
    shift = product.div_(rise)
    result = v.addcmul_(shift, total)
    addcmul(v_time, shift, times, out=result[..., :1])
    return result, Transport(p, along, across, total, times, rise, shift)


def _transp_gradient(alg: Algebra, saved: Transport, grad: Tensor) -> Gradients:
    (p, along, across, total, times, rise, shift), (g, by_time) = saved, _split(grad)
    by_product = alg.dot(g, total).addcmul_(by_time, times).div_(rise)
    g = g.addcmul_(by_time.div_(p.x_time), p.x)  # a time follows its space part
    by_v = addcmul(g, by_product, p.across)
    toward = (shift * by_time).addcmul_(by_product, along + shift, value=-1).div_(p.share)
    return [
        [(shift, by_v), (by_time.addcmul_(by_product, p.share, value=-1), across)],
        [(shift, g), (by_product, across), (toward, p.across)],
        [(1.0, by_v)],
    ]


def _exp0(alg: Algebra, v: Tensor) -> tuple[Tensor, tuple[Stretch, Tensor]]:
    length = finite_length(_lead(v, 0.0))
    radius = length.clamp_max(_LAST_RADIUS)
    ratio = radius.sinh().div_(length)
    result = ratio * v
    if alg.timed:
        result[..., :1] = radius.cosh()
    return result, (Stretch(v, length, ratio), radius)


def _exp0_gradient(alg: Algebra, saved: tuple[Stretch, Tensor], grad: Tensor) -> Gradients:
    stretch, radius = saved
    moving = radius == stretch.length
    outward = stretch.outward(alg, radius.cosh().mul_(moving), grad)
    if alg.timed:
        outward.addcmul_(grad[..., :1], stretch.ratio * moving)
    return [[(stretch.ratio, grad), (outward, stretch.v)]]


def _log0(alg: Algebra, x: Tensor) -> tuple[Tensor, Stretch]:
    length = norm(_lead(x, 0.0)).clamp_min_(TINY)
    ratio = length.asinh().div_(length)
    return ratio * x, Stretch(x, length, ratio)


def _log0_gradient(alg: Algebra, stretch: Stretch, grad: Tensor) -> Gradients:
    return stretch.gradient(alg, stretch.length.square().add_(1.0).rsqrt_(), grad)


DIST = Short(_dist, _dist_gradient, first_column=True)
LOGMAP = Short(_logmap, _logmap_gradient, first_column=True)
EXPMAP = Short(_expmap, _expmap_gradient, first_column=True)
TRANSP = Short(_transp, _transp_gradient, first_column=True)
EXP0 = Short(_exp0, _exp0_gradient, first_column=True)
LOG0 = Short(_log0, _log0_gradient, first_column=True)
