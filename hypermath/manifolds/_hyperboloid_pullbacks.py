"""Closed-form gradients of the hyperboloid's main operations, which spare them autograd's graph.

Each takes the formula's intermediate results, the algebra and the result's gradient. A name
``by_a`` is the derivative of gradient·result by a. Tests hold each to autograd's gradient of the
formula. Two vectors recur, and neither cancels when it is taken from a split:

- ``toward`` = y - x y0 / x0. cosh d has the gradient -toward by x, and toward x0 / y0 by y.
- ``lowered`` = v - x v0 / x0, the gradient of ‖v‖² / 2 by v.
"""

import torch
from torch import Tensor, addcmul

from .._scalars import ratio_slope
from ._algebra import Algebra, Gradients, Landing
from ._hyperboloid import Base, Pair, Step, Tangent, Transport, log_factor_slope


def _lowered(s: Algebra, at: Base, v: Tangent) -> Tensor:
    """v - x v0 / x0, which may overwrite ``v.rest``. Of the heading to y, it is ``toward``."""
    return s.combine((1.0, v.rest), (-v.slack / at.time2, at.x), overwrite=True)


def _parts(s: Algebra, grad: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient by the space part, and that by the time at c = 1."""
    if grad.shape[-1] == x.shape[-1]:
        return grad, x.new_zeros(1)
    time, space = grad.split([1, x.shape[-1]], -1)
    return space, time * s.c.sqrt()


def spread(p: Pair, s: Algebra, grad: Tensor) -> Gradients:
    by_x, along = grad * (s.c * -0.5), (p.step - p.overlap).sub_(p.spread, alpha=2) / p.base.time2
    by_y = by_x * (p.base.time2 / p.times).neg_()
    return [[(weight, p.rest), (weight * along, p.base.x)] for weight in (by_x, by_y)]


def exp0(
    v: Tensor, square: Tensor, ratio: Tensor, cosh: Tensor, stop: float, s: Algebra, grad: Tensor
) -> Gradients:
    """The result is (cosh ‖v‖, ratio v), and past ``stop`` it only turns."""
    (g, by_time), moving = _parts(s, grad, v), square <= stop**2
    outward = ratio_slope(cosh * moving, ratio, square) * s.dot(g, v)
    return [[(ratio, g), (addcmul(outward, by_time, ratio * moving), v)]]


def logmap(
    p: Pair, way: Tangent, factor: Tensor, result: Tensor, s: Algebra, grad: Tensor
) -> Gradients:
    """The result is factor(cosh d) (y - x cosh d)."""
    x, x_time = p.base.x, p.base.time2.sqrt()
    g, by_time = _parts(s, grad, x)
    along_x = addcmul(s.dot(g, x), by_time, x_time)
    g = s.combine((1.0, g), (by_time / x_time, x))  # a time follows its space part
    by_spread = s.dot(g, result) * log_factor_slope(p.spread, factor)
    by_cosh = addcmul(by_spread * 0.5, factor, along_x, value=-1)
    toward, y_time = _lowered(s, p.base, way), p.times / x_time
    return [
        [(addcmul(factor, factor, p.spread, value=2).neg_(), g), (-by_cosh, toward)],
        [(factor, g), (addcmul(factor * by_time, by_cosh, x_time) / y_time, toward)],
    ]


def transp(t: Transport, y: Tensor, s: Algebra, grad: Tensor) -> Gradients:
    """The result is v + share (x + y), with share = ⟨y, v⟩ / (1 + cosh d)."""
    p, x, x_time = t.pair, t.pair.base.x, t.pair.base.time2.sqrt()
    (g, by_time), y_time = _parts(s, grad, x), p.times / x_time
    by_lean = addcmul(s.dot(g, x) + s.dot(g, y), by_time, x_time + y_time) * t.scale
    g = s.combine((1.0, g), (by_time / x_time, x))  # a time follows its space part
    toward, lowered = _lowered(s, p.base, t.way), _lowered(s, p.base, t.split)
    x_share_time = addcmul(t.split.slack / x_time, t.from_x, x_time)  # v0 + share x0
    y_toward = addcmul(t.from_y * by_time, by_lean, x_share_time, value=-1) / y_time
    x_lowered = addcmul(by_time, by_lean, y_time, value=-1) / x_time
    return [
        [(t.from_y, g), (x_lowered, lowered), (t.from_y * by_lean, toward)],
        [(t.from_y, g), (by_lean, lowered), (y_toward, toward)],
        [(1.0, g), (by_lean, toward)],
    ]


def expmap(step: Step, v: Tensor, landing: Landing, s: Algebra, grad: Tensor) -> Gradients:
    """The result is factor (x + ratio(q) v) with q = ‖v‖², and factor is cosh √q until it stops."""
    factor, z_square, at = landing.factor, landing.square, step.base
    g, by_time = _parts(s, grad, v)
    along_z, stopped = s.dot(g, step.z), landing.stopped
    rise = by_time * addcmul(z_square, step.sech, step.sech).rsqrt()
    by_log_factor = addcmul(along_z, rise, z_square).masked_fill_(stopped, 0.0)
    g = s.combine((1.0, g), (torch.where(stopped, -along_z / z_square, rise), step.z))
    slope = ratio_slope(step.sech.square(), step.ratio, step.square)
    outward = addcmul(by_log_factor * step.ratio, slope, s.dot(g, v)) * factor
    lean = torch.addcdiv(step.split.along, step.split.slack, at.time2)  # v0 / x0
    lowered = _lowered(s, at, step.split)
    return [
        [(factor, g), (-outward * lean, lowered)],
        [(factor * step.ratio, g), (outward, lowered)],
    ]
