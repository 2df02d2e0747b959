"""Points, vectors and pairs of points on the hyperboloid, in a form that does not cancel.

Far from the origin, coordinates are huge and the geometry lives in their tiny differences across
the radial direction. So every formula first splits its second argument into a multiple of the base
point and a rest, and then adds only terms of one sign. The multiple is a constant to autograd:
each formula is an identity for any split, which only has to be good enough to remove the
cancellation.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.scalars import at_least, nonnegative, variation
from .._engine.algebra import Algebra


def last_radius(dtype: torch.dtype) -> float:
    """The radius up to which products of four coordinates stay finite."""
    if dtype == torch.float16:  # only the storage limits it
        return math.log(torch.finfo(dtype).max / 32)
    return math.log(torch.finfo(dtype).max) / 4 - 2


def time2_of(square: Tensor, c: Tensor | float = 1.0) -> Tensor:
    """The squared time 1/c + ‖x‖², from the squared norm of the space coordinates."""
    return square + 1 / c


def time_of(square: Tensor, c: Tensor | float = 1.0) -> Tensor:
    return time2_of(square, c).sqrt()


class Point(NamedTuple):
    """Space coordinates, with their squared norm and the squared time."""

    x: Tensor
    square: Tensor
    time2: Tensor

    def time(self) -> Tensor:
        return self.time2.sqrt()


class Tangent(NamedTuple):
    """The vector ``along * x + rest`` at x."""

    along: Tensor
    rest: Tensor
    residual: Tensor  # x·rest - along, which is 0 for a perfect split


class Pair(NamedTuple):
    """Two points, with ``y = along * x + rest`` and ``y - x = step * x + rest``."""

    base: Point
    y_square: Tensor
    along: Tensor
    step: Tensor
    rest: Tensor
    overlap: Tensor  # x·rest
    rest_square: Tensor
    sinh2_half: Tensor  # sinh²(d / 2)
    times: Tensor  # x0 y0


def point(alg: Algebra, x: Tensor) -> Point:
    square = alg.dot(x, x)
    return Point(x, square, time2_of(square))


def tangent(alg: Algebra, at: Point, v: Tensor) -> Tangent:
    along = alg.dot(at.x, v).detach() / at.time2.detach()
    rest = alg.less(v, along, at.x)
    overlap = alg.dot(at.x, rest)
    if alg.dtype == torch.float64:
        rest, overlap, _ = _without_noise(alg, at, rest, overlap, alg.dot(rest, rest))
    return Tangent(along, rest, overlap - along)


def _without_noise(
    alg: Algebra, at: Point, rest: Tensor, overlap: Tensor, rest_square: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Drop a rest that is only the split's rounding, as on a coordinate axis.

    It is eps x0 long, and all radial. Only float64 goes so far out that this matters.
    """
    eps, along = torch.finfo(rest.dtype).eps, overlap.detach()
    radial = along / at.square.detach() * along > rest_square.detach() * (1 - 16 * eps)
    noise = radial & (at.square > eps**-2)
    share = noise.type(rest.dtype)
    rest = alg.less(rest, share, rest.detach())
    return rest, torch.addcmul(overlap, share, along, value=-1), rest_square.masked_fill(noise, 0)


def refined(alg: Algebra, at: Point, v: Tangent) -> Tangent:
    """The same vector split once more, this time by a multiple that autograd follows.

    Far out, the radial part of the gradient by ``v.rest`` is the difference of large terms. This
    split replaces it by the gradient by ``v.along``, which is not.
    """
    extra = variation(v.residual) / at.time2
    rest = alg.less(v.rest, extra, at.x)
    along = v.along + extra
    return Tangent(along, rest, alg.dot(at.x, rest) - along)


def pair(alg: Algebra, x: Tensor, y: Tensor) -> Pair:
    at, y_square = point(alg, x), alg.dot(y, y)
    # Subtracting x is exact for a near pair, but would drown a much shorter y.
    whole, difference = alg.split(y, (y_square.detach() * 4.0 > at.square).type(x.dtype), x)
    part, rest = alg.split(difference, alg.dot(x, difference).detach() / at.time2.detach(), x)
    along, step = whole + part, part + (whole - 1)
    split = rest, alg.dot(x, rest), alg.dot(rest, rest)
    if alg.dtype == torch.float64:
        split = _without_noise(alg, at, *split)
    return pair_from_split(at, y_square, along, step, *split)


def pair_from_split(
    at: Point,
    y_square: Tensor,
    along: Tensor,
    step: Tensor,
    rest: Tensor,
    overlap: Tensor,
    rest_square: Tensor,
) -> Pair:
    """Complete a split of y with the distance.

    The textbook cosh d = x0 y0 - x·y cancels whenever the angle at the origin is small. Its
    conjugate gives sinh²(d/2) = (‖y - x‖² + ‖x ∧ y‖²) / (2 (1 + x0 y0 + x·y)), which does not.
    """
    chord = torch.addcmul(rest_square, step, torch.addcmul(overlap + overlap, step, at.square))
    wedge = nonnegative(torch.addcmul(at.square * rest_square, overlap, overlap, value=-1))
    shifted = torch.addcmul(overlap, along, at.square) + 1  # 1 + x·y
    times = torch.addcmul(at.time2, at.time2, y_square).sqrt()
    acute = (chord + wedge) / (times + at_least(shifted, 0))
    sinh2_half = torch.where(shifted.signbit(), times - shifted, acute) / 2
    return Pair(at, y_square, along, step, rest, overlap, rest_square, sinh2_half, times)


def heading(p: Pair) -> Tangent:
    """The vector at x that points to y and has length sinh d."""
    along = p.step.sub(p.sinh2_half, alpha=2)
    return Tangent(along, p.rest, p.overlap - along)


def inner(alg: Algebra, at: Point, u: Tangent, v: Tangent) -> Tensor:
    """The metric. The textbook u·v - u0 v0 cancels for radial vectors; the split has no time."""
    flat = torch.addcmul(alg.dot(u.rest, v.rest), u.along, v.along)
    return torch.addcmul(flat, u.residual / at.time2, v.residual, value=-1)


def norm_square(alg: Algebra, at: Point, v: Tangent) -> tuple[Tensor, Tensor]:
    """‖v‖², and its excess over ``v.along``²."""
    excess = torch.addcmul(alg.square(v.rest), v.residual / at.time2, v.residual, value=-1)
    return torch.addcmul(excess, v.along, v.along), excess


def to_origin(alg: Algebra, at: Point, v: Tangent, scale: Tensor | None = None) -> Tensor:
    """Transport v to the origin, and multiply it by ``scale``."""
    time = at.time()
    along = (v.along - v.residual / time) / (1 + time)  # transport leaves v.rest as it is
    if scale is None:
        return alg.combine((1.0, v.rest), (along, at.x))
    return alg.combine((scale, v.rest), (scale * along, at.x))


def from_origin(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    """Transport v from the origin to x."""
    return alg.combine((1.0, v), (alg.dot(x, v) / (1 + time_of(alg.dot(x, x))), x))


def seen_from(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """(-x) ⊕ y: where y goes when the boost along x takes x to the origin.

    That may be twice the last radius out, so it comes as ``z / h``, whose squares cannot overflow.
    """
    p = pair(alg, x, y)
    h = alg.scale_for((p.sinh2_half.detach() + 1.0).sqrt())
    return to_origin(alg, p.base, heading(p), h), h


def across_square(alg: Algebra, axis: Tensor, axis_square: Tensor, v: Tensor) -> Tensor:
    """The squared part of v perpendicular to ``axis``; all of v if the axis is zero."""
    axis_square = axis_square.masked_fill(axis_square == 0, 1)
    _, rest = alg.split(v, (alg.dot(axis, v) / axis_square).detach(), axis)
    rest_square = alg.dot(rest, rest)
    across = rest_square - (alg.dot(axis, rest) / axis_square.sqrt()).square()
    noise = across.detach() <= rest_square.detach() * (4 * torch.finfo(v.dtype).eps)
    return across - across.detach() * noise  # a mask would lose the second derivative


def least_h2(square: Tensor, radius: float) -> Tensor:
    """The least h² that keeps the point z / h within ``radius``, from ‖z‖²."""
    return square / math.sinh(radius) ** 2


def as_point(alg: Algebra, z: Tensor, h: Tensor | float = 1.0) -> Tensor:
    """The point z / h as a formula's result, stopped at the last radius."""
    square = alg.square(z)
    factor = least_h2(square, last_radius(alg.dtype)).clamp_min(h * h).rsqrt()
    time = alg.length(time_of(square * factor * factor)) if alg.timed else None
    return alg.output(alg.combine((factor, z)), time)


def stored(alg: Algebra, x: Tensor) -> Tensor:
    """The point with these space coordinates as a formula's result, however far out it is."""
    return alg.output(x, time_of((x * x).sum(-1, True), alg.c) if alg.timed else None)


def as_vector(alg: Algebra, x: Tensor | None, v: Tensor, time2: Tensor | None = None) -> Tensor:
    """A tangent vector at x, or at the origin, as a formula's result. ``time2`` is x0² if known."""
    if not alg.timed:
        return alg.output(v)
    if x is None:
        return alg.output(v, v.new_zeros(*v.shape[:-1], 1))
    time2 = point(alg, x).time2 if time2 is None else time2
    return alg.output(v, alg.dot(x, v) / (time2 * alg.c).sqrt())
