"""Formulas with few calls, for float32 values that are held in float64 at c = 1.

On the hyperboloid, take from a vector the multiple of x that leaves it no time. Minkowski products
of what is left are Euclidean ones, which do not cancel. That multiple must be known to more digits
than the inputs have, so the other formulas cannot take this way.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, addcmul

from .._core.scalars import over
from .._engine.algebra import Algebra, Gradients
from . import hyperboloid

_TINY = 1e-100  # under any float32 length but 0, and its square is a normal number
_REACH = 1e19  # the greatest x0 y0 for which float64 has the digits to spare


def _norm(v: Tensor) -> Tensor:
    return torch.linalg.vector_norm(v, 2, -1, True)


def _length(v: Tensor) -> Tensor:
    """A divisor. It is NaN for an infinite v, where a ratio to it would be a plausible zero."""
    norm = _norm(v).clamp_min_(_TINY)
    return norm.add_(norm, alpha=0)


class Pair(NamedTuple):
    """Two points, with y = ``share * x + across``."""

    x: Tensor
    x_time: Tensor
    y_time: Tensor
    share: Tensor
    step: Tensor  # share - 1
    across: Tensor
    sinh_half: Tensor  # sinh(d/2)


def _pair(x: Tensor, y: Tensor) -> Pair:
    """4 sinh²(d/2) = (‖y - a x‖² + (a - 1)²) / a, with the share a = y0 / x0."""
    one = x.new_ones(())
    x_time, y_time = _norm(x).hypot_(one), _norm(y).hypot_(one)
    share = (y_time / x_time).masked_fill_(x_time * y_time > _REACH, torch.nan)
    across, step = addcmul(y, share, x, value=-1), share - one
    sinh_half = _norm(across).hypot_(step).div_((share * 4.0).sqrt_())
    return Pair(x, x_time, y_time, share, step, across, sinh_half)


def dist(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, tuple[Pair, Tensor]]:
    p = _pair(x, y)
    half = p.sinh_half.asinh()
    distance = half.add_(half)
    return distance, (p, distance)


def dist_gradient(alg: Algebra, saved: tuple[Pair, Tensor], grad: Tensor) -> Gradients:
    """cosh d has the gradients ``-across`` by x, and ``across / share`` by y."""
    p, distance = saved
    by_cosh = grad.div_(distance.sinh().clamp_min_(_TINY))
    return [[(-by_cosh, p.across)], [(by_cosh / p.share, p.across)]]


def logmap(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, tuple[Pair, Tensor, Tensor]]:
    """(y - x cosh d) d / sinh d."""
    p = _pair(x, y)
    half = p.sinh_half.clamp_min_(_TINY).asinh()
    distance = half.add_(half)
    factor = distance / distance.sinh()
    along = addcmul(p.step, p.sinh_half, p.sinh_half, value=-2)
    from_x = factor * along
    vector = (factor * p.across).addcmul_(from_x, x)
    return alg.output(vector, from_x * p.x_time if alg.timed else None), (p, along, factor)


def logmap_gradient(alg: Algebra, saved: tuple[Pair, Tensor, Tensor], grad: Tensor) -> Gradients:
    (p, along, factor), (g, by_time) = saved, alg.split_time(grad)
    along_x = alg.dot(g, p.x).addcmul_(by_time, p.x_time)
    by_factor = alg.dot(g, p.across).addcmul_(along, along_x)
    g = addcmul(g, by_time / p.x_time, p.x)  # a time follows its space part
    sinh2_half = p.sinh_half.square()
    fall = addcmul(factor, factor, sinh2_half, value=2)  # factor cosh d
    slope = torch.rsub(fall, 1.0).div_(sinh2_half.addcmul_(sinh2_half, sinh2_half))
    against = (factor * along_x).addcmul_(slope, by_factor, value=-0.25)  # minus that by cosh d
    by_y = (factor * by_time).div_(p.y_time).addcdiv_(against, p.share, value=-1)
    return [[(fall.neg_(), g), (against, p.across)], [(factor, g), (by_y, p.across)]]


class Step(NamedTuple):
    """A vector v = ``along * x + across`` of length t, which reaches the point ``factor * z``."""

    v: Tensor
    along: Tensor
    across: Tensor
    length: Tensor
    ratio: Tensor  # tanh t / t
    z: Tensor
    norm: Tensor  # of z
    cosh: Tensor
    factor: Tensor


def expmap(alg: Algebra, x: Tensor, v: Tensor) -> tuple[Tensor, Step]:
    """(x + v tanh t / t) cosh t, stopped at the last radius."""
    time2 = alg.square(x).add_(1.0)
    along = alg.dot(x, v).div_(time2).masked_fill_(time2 > _REACH, torch.nan)
    across = addcmul(v, along, x, value=-1)
    length = _norm(across).hypot_(along).clamp_min_(_TINY)
    ratio, cosh = length.tanh().div_(length), length.cosh()
    z = addcmul(x, ratio, v)
    norm = _norm(z)
    farthest = math.sinh(hyperboloid.last_radius(alg.dtype))
    factor = norm.reciprocal().mul_(farthest).clamp_max_(cosh)
    time = (norm * factor).square_().add_(1.0).sqrt_() if alg.timed else None
    return alg.output(factor * z, time), Step(
        v, along, across, length, ratio, z, norm, cosh, factor
    )


def expmap_gradient(alg: Algebra, step: Step, grad: Tensor) -> Gradients:
    """t² has the gradients ``2 across`` by v, and ``-2 along across`` by x."""
    v, along, across, length, ratio, z, norm, cosh, factor = step
    (g, by_time), sech = alg.split_time(grad), cosh.reciprocal()
    along_z, square = alg.dot(g, z), norm.square()
    outward = torch.where(factor < cosh, (along_z / square).neg_(), by_time / norm.hypot(sech))
    g = addcmul(g, outward, z)  # a time follows its space part, and a stopped result only turns
    slope = addcmul(ratio, sech, sech, value=-1).div_(length.square())
    by_square = along_z.addcmul_(outward, square).mul_(ratio)
    by_square = by_square.addcmul_(slope, alg.dot(g, v), value=-1).mul_(factor)
    return [
        [(factor, g), ((by_square * along).neg_(), across)],
        [(factor * ratio, g), (by_square, across)],
    ]


class Transport(NamedTuple):
    """The vector v + ``shift * (x + y)``, where v = ``along * x + across``."""

    pair: Pair
    along: Tensor
    across: Tensor
    total: Tensor  # x + y
    rise: Tensor  # 1 + cosh d
    shift: Tensor


def transp(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> tuple[Tensor, Transport]:
    """The shift is ⟨y, v⟩ / (1 + cosh d)."""
    p = _pair(x, y)
    v_time = alg.dot(x, v).div_(p.x_time)
    along, sinh2_half = v_time / p.x_time, p.sinh_half.square()
    across, total = addcmul(v, along, x, value=-1), x + y
    product = alg.dot(p.across, across).addcmul_(along, p.step.sub(sinh2_half, alpha=2))
    rise = sinh2_half.add_(sinh2_half).add_(2.0)
    shift = product.div_(rise)
    time = v_time.addcmul_(shift, p.x_time + p.y_time) if alg.timed else None
    result = alg.output(addcmul(v, shift, total), time)
    return result, Transport(p, along, across, total, rise, shift)


def transp_gradient(alg: Algebra, saved: Transport, grad: Tensor) -> Gradients:
    (p, along, across, total, rise, shift), (g, by_time) = saved, alg.split_time(grad)
    by_product = alg.dot(g, total).addcmul_(by_time, p.x_time + p.y_time).div_(rise)
    by_time = by_time / p.x_time
    g = addcmul(g, by_time, p.x)  # a time follows its space part
    by_v = addcmul(g, by_product, p.across)
    toward = (shift * by_time).addcmul_(by_product, along + shift, value=-1).div_(p.share)
    return [
        [(shift, by_v), (by_time.addcmul_(by_product, p.share, value=-1), across)],
        [(shift, g), (by_product, across), (toward, p.across)],
        [(1.0, by_v)],
    ]


class Stretch(NamedTuple):
    """The vector ``ratio * v``."""

    v: Tensor
    length: Tensor
    ratio: Tensor

    def outward(self, alg: Algebra, slope: Tensor, g: Tensor) -> Tensor:
        """The weight of v in the gradient, from the derivative of the result's length."""
        return slope.sub_(self.ratio).div_(self.length.square()).mul_(alg.dot(g, self.v))


def exp0(alg: Algebra, v: Tensor) -> tuple[Tensor, tuple[Stretch, Tensor]]:
    length = _length(v)
    radius = length.clamp_max(hyperboloid.last_radius(alg.dtype))
    ratio = radius.sinh().div_(length)
    result = alg.output(ratio * v, radius.cosh() if alg.timed else None)
    return result, (Stretch(v, length, ratio), radius)


def exp0_gradient(alg: Algebra, saved: tuple[Stretch, Tensor], grad: Tensor) -> Gradients:
    stretch, radius = saved
    moving = radius == stretch.length
    outward = stretch.outward(alg, radius.cosh().mul_(moving), grad[..., int(alg.timed) :])
    if alg.timed:
        outward.addcmul_(grad[..., :1], stretch.ratio * moving)
    return [[(stretch.ratio, grad[..., int(alg.timed) :]), (outward, stretch.v)]]


def ball_log0(alg: Algebra, x: Tensor, scale: float) -> tuple[Tensor, tuple[Stretch, float]]:
    length = _norm(x).clamp_min_(_TINY)
    ratio = length.atanh().div_(length)
    ratio = over(ratio.add_(ratio, alpha=0), scale / 2)  # NaN, and not infinite, on the rim
    return ratio * x, (Stretch(x, length, ratio), scale / 2)


def ball_log0_gradient(alg: Algebra, saved: tuple[Stretch, float], grad: Tensor) -> Gradients:
    stretch, half = saved
    slope = torch.rsub(stretch.length.square(), 1.0).reciprocal_()
    outward = stretch.outward(alg, over(slope, half), grad)
    return [[(stretch.ratio, grad), (outward, stretch.v)]]
