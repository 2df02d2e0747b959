"""The exponential map and its inverse, and points along the geodesic through two others."""

import torch
from torch import Tensor

from .._core.elementary import expm1
from .._core.scalars import at_least, sech, sinhc_long_series, tanhc
from .._engine.algebra import Algebra
from . import ball, hyperboloid
from .distance import over_sinh, squared_distance
from .translation import translate


def expmap(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    """x cosh t + v sinh t / t, for t = ‖v‖. Dividing by cosh t keeps it finite."""
    at = hyperboloid.point(alg, x)
    split = hyperboloid.tangent(alg, at, v)
    return moved(alg, x, split.along, split.rest, *hyperboloid.norm_square(alg, at, split))


def moved(
    alg: Algebra, x: Tensor, along: Tensor, rest: Tensor, square: Tensor, excess: Tensor
) -> Tensor:
    """:func:`expmap` of ``along * x + rest``, from its squared length, and that less along²."""
    ratio, h = tanhc(square), sech(square)
    # On a long step inwards, 1 + ratio * along cancels. It is (1 - tanh t) + ratio (t + along).
    length = at_least(square, 1.0).sqrt()
    returning = ratio * excess / (length - along.clamp_max(-1.0))
    returning = returning + h * h / (1 + ratio * length)
    weight = torch.where(along < -1.0, returning, ratio * along + 1.0)
    return hyperboloid.as_point(alg, alg.combine((weight, x), (ratio, rest)), h)


def ball_expmap(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    """x ⊕ y, where y has the direction of v and the norm tanh(‖v‖ / gx)."""
    x_gap = ball.gap(alg, x)
    q = alg.square(v) / x_gap.square()
    ratio = tanhc(q)
    return translate(alg, x, x_gap, v, ratio / x_gap, q * ratio.square(), sech(q).square())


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
    h = torch.where(x_leads, of_x, of_y).abs().reciprocal()
    of_x = torch.where(x_leads, of_x.detach().sign(), of_x * h)
    of_y = torch.where(x_leads, of_y * h, of_y.detach().sign())
    return alg.combine((of_x, x), (of_y, y)), h


def logmap(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """(y - x cosh d) d / sinh d. The difference cancels, and the split of y gives it directly."""
    p = hyperboloid.pair(alg, x, y)
    factor = over_sinh(p.sinh2_half)
    vector = alg.combine((factor * hyperboloid.heading(p).along, x), (factor, p.rest))
    return hyperboloid.as_vector(alg, x, vector, p.base.time2)


def ball_logmap(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """(gx e - ‖e‖² x) d / (gy sinh d), with e = y - x."""
    p = ball.pair(alg, x, y)
    sinh2_half = p.sinh2_half()
    size = over_sinh(sinh2_half) * p.x_gap
    return alg.output(alg.combine((size / p.y_gap, p.difference), (-size * sinh2_half, x)))
