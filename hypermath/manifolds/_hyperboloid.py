"""Stable geometry on the space coordinates of the hyperboloid.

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

from .._scalars import (
    asinh_square,
    asinhc,
    nonnegative,
    ratio_slope,
    sech,
    sinhc_long_series,
    tanhc,
)
from ._algebra import Algebra


def max_radius(dtype: torch.dtype) -> float:
    """The radius at c = 1 up to which products of four coordinates stay finite."""
    if dtype == torch.float16:  # computed in float32; only the storage limits it
        return math.log(torch.finfo(dtype).max / 32)
    return math.log(torch.finfo(dtype).max) / 4 - 2


class Base(NamedTuple):
    """A point, with its squared norm and squared time."""

    x: Tensor
    square: Tensor
    time2: Tensor


class Tangent(NamedTuple):
    """The vector ``along * x + rest`` at x. ``slack``, x·rest - along, is 0 for a perfect split."""

    along: Tensor
    rest: Tensor
    slack: Tensor


class Pair(NamedTuple):
    """Two points, with ``y = along * x + rest`` and ``y - x = step * x + rest``."""

    base: Base
    y_square: Tensor
    along: Tensor
    step: Tensor
    rest: Tensor
    overlap: Tensor  # x·rest
    rest_square: Tensor
    spread: Tensor  # sinh²(d / 2)
    times: Tensor  # x0 y0


class Step(NamedTuple):
    """The point ``z / sech`` that a vector of the squared length ``square`` reaches."""

    z: Tensor
    sech: Tensor
    base: Base
    split: Tangent
    square: Tensor
    ratio: Tensor  # tanh t / t


class Transport(NamedTuple):
    """A transported vector, ``split.rest + from_x * x + from_y * y``."""

    vector: Tensor
    pair: Pair
    way: Tangent
    split: Tangent
    from_x: Tensor
    from_y: Tensor
    scale: Tensor  # 1 / (1 + cosh d)


def base(s: Algebra, x: Tensor) -> Base:
    square = s.dot(x, x)
    return Base(x, square, 1 + square)


def tangent(s: Algebra, at: Base, v: Tensor) -> Tangent:
    along = s.dot(at.x, v).detach() / at.time2.detach()
    rest = s.combine((1.0, v), (-along, at.x))
    return Tangent(along, rest, s.dot(at.x, rest) - along)


def inner(s: Algebra, at: Base, u: Tangent, v: Tangent) -> Tensor:
    """The metric. The textbook u·v - u0 v0 cancels for radial vectors; the split has no time."""
    flat = torch.addcmul(s.dot(u.rest, v.rest), u.along, v.along)
    return torch.addcmul(flat, u.slack / at.time2, v.slack, value=-1)


def norm_square(s: Algebra, at: Base, v: Tangent) -> tuple[Tensor, Tensor]:
    """‖v‖² in the widest dtype, and its excess over ``v.along``²."""
    rest_square = s.square(v.rest)
    along, slack = v.along.type(rest_square.dtype), v.slack.type(rest_square.dtype)
    excess = torch.addcmul(rest_square, slack / at.time2, slack, value=-1)
    return torch.addcmul(excess, along, along), excess


def pair(s: Algebra, x: Tensor, y: Tensor) -> Pair:
    at, y_square = base(s, x), s.dot(y, y)
    # Subtracting x is exact for a near pair, but would drown a much shorter y.
    whole = (4 * y_square.detach() > at.square).type(x.dtype)
    difference = s.combine((1.0, y), (-whole, x))
    part = s.dot(x, difference).detach() / at.time2.detach()
    rest = s.combine((1.0, difference), (-part, x), overwrite=True)
    along, step = whole + part, part + (whole - 1)
    return relate(at, y_square, along, step, rest, s.dot(x, rest), s.dot(rest, rest))


def relate(
    at: Base,
    y_square: Tensor,
    along: Tensor,
    step: Tensor,
    rest: Tensor,
    overlap: Tensor,
    rest_square: Tensor,
) -> Pair:
    """Complete a split of y into a :class:`Pair`.

    The textbook cosh d = x0 y0 - x·y cancels whenever the angle at the origin is small. Its
    conjugate gives sinh²(d/2) = (‖y - x‖² + ‖x ∧ y‖²) / (2 (1 + x0 y0 + x·y)), which does not.
    """
    chord = torch.addcmul(rest_square, step, torch.addcmul(overlap + overlap, step, at.square))
    wedge = nonnegative(torch.addcmul(at.square * rest_square, overlap, overlap, value=-1))
    shifted = torch.addcmul(overlap, along, at.square) + 1  # 1 + x·y
    times = torch.addcmul(at.time2, at.time2, y_square).sqrt()
    acute = (chord + wedge) / (times + shifted.clamp_min(0))
    spread = torch.where(shifted.signbit(), times - shifted, acute) / 2
    return Pair(at, y_square, along, step, rest, overlap, rest_square, spread, times)


def heading(p: Pair) -> Tangent:
    """The vector at x that points to y and has length sinh d."""
    along = p.step.sub(p.spread, alpha=2)
    return Tangent(along, p.rest, p.overlap - along)


def log_factor(spread: Tensor) -> Tensor:
    """d / sinh d."""
    return asinhc(spread) / (spread + 1.0).sqrt()


def log_factor_slope(spread: Tensor, factor: Tensor) -> Tensor:
    """The derivative of log(d / sinh d) by sinh²(d/2), with the error of ``ratio_slope``."""
    cosh = 1.0 + (spread + spread)
    return ratio_slope(factor.reciprocal(), cosh, spread) / (1.0 + cosh)


def squared_distance(spread: Tensor) -> Tensor:
    """d², smooth where d = 0."""
    return 4 * asinh_square(spread)


def to_origin(s: Algebra, at: Base, v: Tangent) -> Tensor:
    """Transport v to the origin."""
    return s.combine((1.0, v.rest), (along_at_origin(at, v), at.x))


def along_at_origin(at: Base, v: Tangent) -> Tensor:
    """What transport to the origin makes of ``v.along``. It leaves ``v.rest`` as it is."""
    time = at.time2.sqrt()
    return (v.along - v.slack / time) / (1 + time)


def mean_norm(mean: Base, mean_spread: Tensor) -> Tensor:
    """The Minkowski norm of the points' ambient mean, which divides it to give their centroid.

    The textbook time² - ‖space‖² cancels for a tight cluster far out. This takes it from their
    mean sinh²(d/2) to the point that has the mean's space part.
    """
    return (1 + 4 * mean_spread * (1 + mean_spread / mean.time2)).sqrt()


def centroid(s: Algebra, x: Tensor, weights: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The Lorentzian centroid ``z / h`` along ``dim``."""
    weights = weights.masked_fill(weights < 0, torch.nan)
    weights = weights / weights.sum(dim, keepdim=True)
    mean = (weights * x).sum(dim, keepdim=True)
    p = pair(s, mean, x)
    h = mean_norm(p.base, (weights * p.spread).sum(dim, keepdim=True))
    return mean.squeeze(dim), h.squeeze(dim)


def offset(s: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """Where y lands when the boost along x takes x to the origin."""
    return pair_offset(s, pair(s, x, y))


def pair_offset(s: Algebra, p: Pair) -> Tensor:
    return to_origin(s, p.base, heading(p))


def expmap(s: Algebra, x: Tensor, v: Tensor) -> Step:
    """x cosh t + v sinh t / t. Dividing by cosh t keeps it finite."""
    at = base(s, x)
    split = tangent(s, at, v)
    square, excess = norm_square(s, at, split)
    ratio = tanhc(square)
    # On a long step inwards, 1 + ratio * along cancels. It is (1 - tanh t) + ratio (t + along).
    length, along = square.clamp_min(1.0).sqrt(), split.along.type(square.dtype)
    returning = ratio * excess / (length - along.clamp_max(-1.0))
    returning = returning.add(torch.sigmoid(length * -2.0), alpha=2)
    weight = torch.where(along < -1.0, returning, ratio * along + 1.0)
    return Step(s.combine((weight, x), (ratio, split.rest)), sech(square), at, split, square, ratio)


def transp(s: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Transport:
    """v + ⟨y, v⟩ (x + y) / (1 + cosh d), with the radial part of v cancelled by hand."""
    p = pair(s, x, y)
    way, split = heading(p), tangent(s, p.base, v)
    across = inner(s, p.base, Tangent(p.along, p.rest, way.slack), split)
    cosh = p.spread + p.spread + 1
    scale = (cosh + 1).reciprocal()
    from_x = (split.along + across) * scale
    from_y = torch.addcmul(across * scale, split.along, cosh * scale, value=-1)
    vector = s.combine((1.0, split.rest), (from_x, x), (from_y, y))
    return Transport(vector, p, way, split, from_x, from_y, scale)


def across_square(s: Algebra, axis: Tensor, axis_square: Tensor, v: Tensor) -> Tensor:
    """The squared part of v perpendicular to ``axis``; all of v if the axis is zero."""
    axis_square = axis_square.masked_fill(axis_square == 0, 1)
    rest = s.combine((1.0, v), (-(s.dot(axis, v) / axis_square).detach(), axis))
    overlap = s.dot(axis, rest)
    return nonnegative(s.dot(rest, rest) - overlap / axis_square * overlap)


def geodesic(s: Algebra, x: Tensor, y: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """The point ``z / h``, as (sinh((1 - t) d) x + sinh(t d) y) / sinh d.

    Unlike exp(x, t log(x, y)), it never magnifies the rounding of a direction at a far x.
    """
    square = squared_distance(pair(s, x, y).spread)
    # Beyond this reach the result is past the last radius anyway, and sinh would overflow.
    reach = (2 * max_radius(x.dtype) + 2) / square.detach().sqrt()
    t = torch.where(t < -reach, -reach, torch.where(t > 1 + reach, 1 + reach, t))
    whole = sinhc_long_series(square)
    from_x, from_y = (
        share * sinhc_long_series(share * share * square) / whole for share in (1 - t, t)
    )
    h = (from_x.abs() + from_y.abs()).detach().clamp_min(1).reciprocal()
    return s.combine((from_x * h, x), (from_y * h, y)), h


def sinh2_depth(s: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """sinh(depth) = ‖x ∧ y‖ / sinh d if the foot of the origin is on the segment."""
    p = pair(s, x, y)
    x_square = p.base.square
    x_outward = p.step * x_square + p.overlap  # x·(y - x)
    y_outward = p.along * x_outward + p.step * p.overlap + p.rest_square  # y·(y - x)
    at_end = (x_outward >= 2 * p.spread * x_square) | (-y_outward >= 2 * p.spread * p.y_square)
    at_end = (at_end | (p.spread <= 0)) & p.spread.isfinite()
    spread = p.spread.masked_fill(at_end, 1)
    foot = x_square / (1 + spread) * (across_square(s, x, x_square, p.rest) / (4 * spread))
    return torch.where(at_end, torch.minimum(x_square, p.y_square), foot)


def horospherical(time: Tensor, along: Tensor, across_square: Tensor) -> Tensor:
    """x0 - x·q for a unit q. It cancels as x nears the ray of q, where its conjugate does not."""
    return torch.where(along > 0, (1 + across_square) / (time + along.clamp_min(0)), time - along)


def busemann(s: Algebra, direction: Tensor, x: Tensor) -> Tensor:
    """log(x0 - x·q), through log1p near the origin, where the argument is almost 1."""
    at, direction_square = base(s, x), s.dot(direction, direction)
    time, along = at.time2.sqrt(), s.dot(direction, x) / direction_square.sqrt()
    near = at.square < 1
    far = horospherical(time, along, across_square(s, direction, direction_square, x)).log()
    return torch.where(near, (at.square / (1 + time) - along).masked_fill(~near, 0).log1p(), far)
