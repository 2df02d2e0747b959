"""Parallel transport along a geodesic."""

from typing import NamedTuple

import torch
from torch import Tensor, addcmul

from .._core.dtypes import cast
from .._engine.algebra import Algebra, Gradients
from . import ball, hyperboloid, rotation
from .hyperboloid import Point, Tangent, as_vector, covector, refined, with_radial


class Transport(NamedTuple):
    """A transported vector, ``split.rest + from_x * x + from_y * y``."""

    pair: hyperboloid.Pair
    y: Tensor
    heading: Tangent
    split: Tangent
    from_x: Tensor
    from_y: Tensor
    cosh: Tensor
    scale: Tensor  # 1 / (1 + cosh d)


def transp(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> tuple[Tensor, Transport]:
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
    result = as_vector(alg, y, vector, hyperboloid.time2_of(p.y_square))
    return result, Transport(p, y, heading, split, from_x, from_y, cosh, scale)


def transp_gradient(alg: Algebra, t: Transport, grad: Tensor) -> Gradients:
    """The result is v + share (x + y), with share = ⟨y, v⟩ / (1 + cosh d)."""
    at, x, x_time = t.pair.base, t.pair.base.x, t.pair.base.time()
    (g, by_time), y_time = alg.split_time(grad), t.pair.times / x_time
    along_x = addcmul(alg.dot(g, x), by_time, x_time)
    along_y = addcmul(alg.dot(g, t.y), by_time, y_time)
    by_product = (along_x + along_y) * t.scale
    g = alg.combine((1.0, g), (by_time / x_time, x))  # a time follows its space part
    toward, of_v = covector(alg, at, t.heading), covector(alg, at, t.split)
    x_share_time = addcmul(t.split.residual / x_time, t.from_x, x_time)  # v0 + share x0
    y_toward = addcmul(t.from_y * by_time, by_product, x_share_time, value=-1) / y_time
    x_of_v = addcmul(by_time, by_product, y_time, value=-1) / x_time
    # x·by_v is the derivative along v = x, which transport gives without cancellation.
    radial = addcmul(along_x, t.cosh, along_y, value=-1).mul_(t.scale).sub_(x_of_v)
    by_v = with_radial(alg, at, alg.combine((1.0, g), (by_product, toward)), radial)
    return [
        [(t.from_y, by_v), (x_of_v, of_v)],
        [(t.from_y, g), (by_product, of_v), (y_toward, toward)],
        [(1.0, by_v)],
    ]


def transp0(alg: Algebra, y: Tensor, v: Tensor) -> Tensor:
    return as_vector(alg, y, hyperboloid.from_origin(alg, y, v))


def transp0back(alg: Algebra, x: Tensor, v: Tensor) -> tuple[Tensor, tuple[Point, Tangent]]:
    at = hyperboloid.point(alg, x)
    split = refined(alg, at, hyperboloid.tangent(alg, at, v))
    return as_vector(alg, None, hyperboloid.to_origin(alg, at, split)), (at, split)


def transp0back_gradient(alg: Algebra, saved: tuple[Point, Tangent], grad: Tensor) -> Gradients:
    """The result is v - share x, with share = x·v / (x0 (1 + x0))."""
    (at, split), g = saved, grad[..., 1:] if alg.timed else grad
    time, along_x = at.time(), alg.dot(g, at.x)
    divisor = time + at.time2
    share, by_product = addcmul(split.residual, split.along, at.time2) / divisor, -along_x / divisor
    by_v = with_radial(alg, at, alg.combine((1.0, g), (by_product, at.x)), along_x / time)
    return [[(-share, by_v), (by_product, covector(alg, at, split))], [(1.0, by_v)]]


class BallTransport(NamedTuple):
    """gy / gx times the rotation of v."""

    pair: ball.Pair
    rotation: rotation.Rotation
    turn: rotation.Turn
    v: Tensor


def ball_transp(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> tuple[Tensor, BallTransport]:
    p = ball.pair(alg, x, y)
    r = rotation.ball_between(p)
    turn = r.turn(alg, v, p.y_gap / p.x_gap)
    return alg.output(r.apply(alg, v, turn)), BallTransport(p, r, turn, v)


def ball_transp_gradient(alg: Algebra, saved: BallTransport, g: Tensor) -> Gradients:
    p, r, turn, v = saved
    along_x, along_e = (cast(alg.dot(g, vector), r.xx.dtype) for vector in (r.x, r.e))
    by_ev = addcmul(r.ahead * along_x, r.xx, along_e, value=-1)
    by_xv = addcmul(r.behind * along_e, r.ee, along_x, value=-1)
    turned = addcmul(by_ev * turn.ev, by_xv, turn.xv)
    whole, shrink = turned + turn.scale * alg.dot(g, v), turned / r.hypotenuse2
    along_y = along_x + along_e
    apart = addcmul(shrink, turn.xv, along_y) * -2.0
    x_outward = addcmul(addcmul(whole / p.x_gap, shrink, p.y_gap), turn.ev, along_y, value=-1)
    y_inward = addcmul(whole / p.y_gap, shrink, p.x_gap, value=-1)
    y_inward = addcmul(y_inward, turn.xv, along_e, value=-1)
    by_ev, by_xv = by_ev * turn.factor, by_xv * turn.factor
    return [
        [(turn.from_x - turn.from_e, g), (by_xv - by_ev, v), (-apart, r.e), (x_outward * 2.0, r.x)],
        [(turn.from_e, g), (by_ev, v), (apart, r.e), (y_inward * -2.0, p.y)],
        [(turn.scale, g), (by_ev, r.e), (by_xv, r.x)],
    ]


def ball_transp0(alg: Algebra, y: Tensor, v: Tensor) -> Tensor:
    return alg.output(alg.combine((ball.gap(alg, y), v)))


def ball_transp0back(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    return alg.output(alg.combine((ball.gap(alg, x).reciprocal(), v)))
