"""The exponential map, and points along the geodesic through two others."""

from typing import NamedTuple

import torch
from torch import Tensor, addcmul

from .._core.dtypes import cast, widen
from .._core.elementary import expm1, sigmoid
from .._core.scalars import at_least, ratio_slope, sech, sinhc_long_series, tanhc
from .._engine.algebra import Algebra, Gradients
from . import ball, hyperboloid
from .distance import squared_distance
from .hyperboloid import Placement, Point, Tangent
from .translation import Translation, translate


class Step(NamedTuple):
    """A vector v of length t, which reaches the point ``z / sech``."""

    base: Point
    v: Tensor
    split: Tangent
    square: Tensor  # t²
    ratio: Tensor  # tanh t / t
    sech: Tensor
    z: Tensor
    place: Placement


def expmap(alg: Algebra, x: Tensor, v: Tensor) -> tuple[Tensor, Step]:
    """x cosh t + v sinh t / t. Dividing by cosh t keeps it finite."""
    at = hyperboloid.point(alg, x)
    split = hyperboloid.tangent(alg, at, v)
    square, excess = hyperboloid.norm_square(alg, at, split)
    ratio = tanhc(square)
    # On a long step inwards, 1 + ratio * along cancels. It is (1 - tanh t) + ratio (t + along).
    length, along = at_least(square, 1.0).sqrt(), cast(split.along, square.dtype)
    returning = ratio * excess / (length - along.clamp_max(-1.0))
    returning = returning.add(sigmoid(length * -2.0), alpha=2)
    weight = torch.where(along < -1.0, returning, ratio * along + 1.0)
    z, h = alg.combine((weight, x), (ratio, split.rest)), sech(square)
    place = hyperboloid.placement(alg, alg.square(z), h)
    return hyperboloid.placed(alg, z, place), Step(at, v, split, square, ratio, h, z, place)


def expmap_gradient(alg: Algebra, step: Step, grad: Tensor) -> Gradients:
    """The result is factor (x + ratio(q) v) with q = ‖v‖², and factor is cosh √q until it stops."""
    factor, z_square, stopped = step.place.factor, step.place.square, step.place.stopped()
    g, by_time = alg.split_time(grad)
    along_z = alg.dot(g, step.z)
    rise = by_time * addcmul(z_square, step.sech, step.sech).rsqrt()
    by_log_factor = addcmul(along_z, rise, z_square).masked_fill_(stopped, 0.0)
    g = alg.combine((1.0, g), (torch.where(stopped, -along_z / z_square, rise), step.z))
    slope = ratio_slope(step.sech.square(), step.ratio, step.square)
    outward = addcmul(by_log_factor * step.ratio, slope, alg.dot(g, step.v)) * factor
    time_ratio = torch.addcdiv(step.split.along, step.split.residual, step.base.time2)  # v0 / x0
    covector = hyperboloid.covector(alg, step.base, step.split)
    return [
        [(factor, g), (-outward * time_ratio, covector)],
        [(factor * step.ratio, g), (outward, covector)],
    ]


class BallStep(NamedTuple):
    """x ⊕ y, with y = ratio(q) w for w = v / gx and q = ‖w‖²."""

    moved: Translation
    v: Tensor
    q: Tensor
    ratio: Tensor
    y_gap: Tensor


def ball_expmap(alg: Algebra, x: Tensor, v: Tensor) -> tuple[Tensor, BallStep]:
    x_gap = ball.gap(alg, x)
    q = alg.square(v) / x_gap.square()
    ratio = tanhc(q)
    y_square, y_gap = q * ratio.square(), sech(q).square()
    moved = translate(alg, x, x_gap, v, ratio / x_gap, y_square, y_gap)
    return moved.result(alg), BallStep(moved, v, q, ratio, y_gap)


def ball_expmap_gradient(alg: Algebra, step: BallStep, grad: Tensor) -> Gradients:
    t, v, q, ratio, y_gap = step
    place = t.place
    radial = torch.where(place.stopped(), alg.dot(grad, t.z) / place.square * place.factor, 0.0)
    g = alg.combine((place.factor, grad), (-radial, t.z))  # a stopped result only turns
    along_x, scale = cast(alg.dot(g, t.x), q.dtype), ratio / t.x_gap
    share_rate = t.share / t.x_gap
    by_share = addcmul(along_x * t.y_square, scale, alg.dot(g, v)) * share_rate
    by_y_square = (along_x + by_share * t.x_gap) * t.share * 2.0
    by_total = alg.combine((t.share, g), (by_share * t.share * -2.0, t.total))
    along_w = alg.dot(by_total, v) / t.x_gap
    outward = addcmul(ratio_slope(y_gap, ratio, q) * along_w, by_y_square, ratio * y_gap)
    by_log_step = addcmul(along_w, by_y_square, ratio * q) * y_gap / t.x_gap
    kept = t.total_square * share_rate
    x_outward = addcmul(by_log_step, by_share, kept, value=-1) * 2.0
    return [
        [(1.0, by_total), (kept, g), (x_outward, t.x)],
        [(scale, by_total), (outward / t.x_gap.square(), v)],
    ]


def geodesic(alg: Algebra, x: Tensor, y: Tensor, t: Tensor) -> Tensor:
    of_x, of_y = _weights(hyperboloid.pair(alg, x, y).sinh2_half, t)
    return hyperboloid.as_point(alg, *_mix(alg, x, y, of_x, of_y))


def ball_geodesic(alg: Algebra, x: Tensor, y: Tensor, t: Tensor) -> Tensor:
    p = ball.pair(alg, x, y)
    of_x, of_y = _weights(p.sinh2_half(), t)
    return ball.as_point(alg, *_mix(alg, x, y, 2 * of_x / p.x_gap, 2 * of_y / p.y_gap))


def _weights(sinh2_half: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """Those of x and y in (sinh((1 - t) d) x + sinh(t d) y) / sinh d.

    Unlike exp(x, t log(x, y)), that never magnifies the rounding of a direction at a far x.
    """
    square = squared_distance(sinh2_half)
    # Beyond this reach the result is past the last radius anyway, and sinh would overflow.
    reach = (2 * hyperboloid.last_radius(t.dtype) + 2) / square.detach().abs().sqrt()
    t = t.clamp(-reach, 1 + reach)
    short = square < 1
    near_square, d = square * short, at_least(square, 1).sqrt()
    sinhc, fall = sinhc_long_series(near_square), expm1(-2 * d)
    far_d = d * ~short

    def ratio(share: Tensor, rest: Tensor) -> Tensor:
        """Rounding share d would cost a relative eps d, so for a long d take exp(-rest d) out."""
        near = share * sinhc_long_series(share * share * near_square) / sinhc
        sign = 1 - 2 * (share < 0).type(share.dtype)
        decay = ((share * (sign - 1) - rest) * far_d).exp()
        far = sign * decay * expm1(-2 * sign * share * far_d) / fall  # 0 for a short d
        return far + near * short

    return ratio(1 - t, t), ratio(t, 1 - t)


def _mix(alg: Algebra, x: Tensor, y: Tensor, of_x: Tensor, of_y: Tensor) -> tuple[Tensor, Tensor]:
    """The weighted sum as ``z / h``, with the larger weight all in h.

    Near the ball's rim, the derivative by the length of z cancels, and that by h does not.
    """
    x_leads = of_x.abs() >= of_y.abs()
    h = widen(torch.where(x_leads, of_x, of_y)).abs().reciprocal()
    of_x = torch.where(x_leads, of_x.detach().sign(), of_x * h)
    of_y = torch.where(x_leads, of_y * h, of_y.detach().sign())
    return alg.combine((of_x, x), (of_y, y)), h
