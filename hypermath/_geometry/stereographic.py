"""The ball's coordinates at a c of either sign. For c < 0 they cover a sphere but for one pole.

The ball's arithmetic on gaps and differences carries over, and sinh² becomes -sin². No formula
divides by c or takes its root, so values and derivatives pass through c = 0.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .._core.scalars import at_least, finite_root, nonnegative, root, sech
from .._engine.algebra import Algebra
from . import ball, rotation
from .ratios import asinhc, tanhc
from .rotation import Rotation


class SignedAlgebra(Algebra):
    """Its c may be 0 or negative."""

    def gap(self, x: Tensor, square: Tensor | None = None) -> Tensor:
        """It cancels only near a ball's rim. An infinite one is NaN."""
        square = self.square(x) if square is None else square
        plain = 1.0 - square + square.detach() * 0
        return torch.where(square > 0.25, super().gap(x, square), plain)


class Pair(NamedTuple):
    """y = step x + rest, and the rotation that transport from x to y makes."""

    of_ball: ball.Pair
    apart: Tensor  # whether this is a sphere, and the coordinates differ by more than its radius
    step: Tensor
    turn: Rotation  # its e is the rest, and its hypotenuse² is gx gy cosh²(d/2)

    def cosh_half(self) -> Tensor:
        return (self.turn.hypotenuse2 / self.of_ball.gaps).sqrt()

    def along(self) -> Tensor:
        """The numerator of (-x) ⊕ y is gx rest + along x, and its divisor the hypotenuse²."""
        return (1 - self.step) * self.turn.behind - self.turn.ee


def pair(alg: Algebra, x: Tensor, y: Tensor, y_gap: Tensor | None = None) -> Pair:
    """The ball's hypotenuse², gx gy + ‖y - x‖², cancels near the antipode.

    (1 - x·y)² + ‖x ∧ y‖² does not, once the part of y along x is split off. The antipode itself
    moves by a rounding towards the origin, so that the geodesic to it is the one through there.
    """
    p = ball.pair(alg, x, y)
    if y_gap is not None:
        p = p._replace(y_gap=y_gap, gaps=p.x_gap * y_gap)
    xx, xy, apart = alg.square(x), alg.dot(x, y).detach(), p.square < -1
    facing = apart & ((xy - 1).abs() < 0.5)
    projection = xy / xx.detach().masked_fill(~facing, 1)
    step = torch.where(facing, projection, torch.ones_like(xy).masked_fill(apart, 0))
    rest = alg.less(y, step, x)
    ee, overlap = alg.square(rest), alg.dot(x, rest)
    adjacent, wedge = 1 - step * xx - overlap, nonnegative(xx * ee - overlap * overlap)
    eps = torch.finfo(x.dtype).eps
    adjacent = torch.where(adjacent * adjacent + wedge < eps * eps / 4, adjacent + eps, adjacent)
    near = rotation.ball_between(p)
    ahead = torch.where(apart, overlap + adjacent, near.ahead)
    behind = torch.where(apart, overlap - adjacent, near.behind)
    hypotenuse2 = torch.where(apart, adjacent * adjacent + wedge, near.hypotenuse2)
    return Pair(p, apart, step, Rotation(x, rest, xx, ee, ahead, behind, hypotenuse2))


def _flat_dot(u: Tensor, v: Tensor) -> Tensor:
    return (u * v).sum(-1, True)


def _as_point(alg: Algebra, z: Tensor, gap: Tensor, long: Tensor | None = None) -> Tensor:
    """Stopped at a ball's last radius. Where ``long``, the gap sets the radius better than z."""
    square = alg.square(z)
    redone = square >= ball.last_norm(alg.dtype) ** 2
    redone = redone if long is None else redone | long
    factor = ball.shrink(alg, square.masked_fill(~redone, 1), gap.masked_fill(~redone, 1) * 0.5)
    return _short_of_the_pole(alg, alg.combine((factor.masked_fill(~redone, 1), z)))


def _short_of_the_pole(alg: Algebra, z: Tensor) -> Tensor:
    """Only float16 lacks the range for all that is a rounding away from the pole."""
    if alg.dtype != torch.float16:
        return z
    excess = (_flat_dot(z, z) / torch.finfo(alg.dtype).max ** 2).masked_fill(alg.c >= 0, 1)
    return alg.combine((at_least(excess, 1.0).rsqrt(), z))


# Lengths


def _chord(alg: Algebra, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The square of the chord 2 sinh(d/2) / √c, and d over that chord.

    Across a sphere, the ball's cosh² cancels near the antipode, and the slope of its sinh² near the
    pole. There they are the squared difference and sum of the ambient points.
    """
    p = ball.pair(alg, x, y)
    apart, x_height, y_height = p.square < -1, p.x_gap.reciprocal(), p.y_gap.reciprocal()
    between = alg.combine((y_height, y), (-x_height, x))
    rise2 = (y_height - x_height).square() / torch.where(apart, -alg.c, 1.0)
    flat = _flat_dot(p.difference, p.difference) / p.gaps
    square = torch.where(apart, _flat_dot(between, between) + rise2, flat)
    across = alg.square(alg.combine((y_height, y), (x_height, x)))
    cosh2 = torch.where(apart, (x_height + y_height - 1).square() - across, 1 + alg.c * square)
    return 4 * square, asinhc(alg.c * square, root(cosh2))


def dist(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    square, ratio = _chord(alg, x, y)
    return root(square) * ratio


def dist2(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    square, ratio = _chord(alg, x, y)
    return square * ratio * ratio


def dist0(alg: Algebra, x: Tensor) -> Tensor:
    return dist(alg, torch.zeros_like(x), x)


def inner(alg: Algebra, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
    return 4 * _flat_dot(u, v) / ball.gap(alg, x).square()


def norm(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    return 2 * root(_flat_dot(v, v)) / ball.gap(alg, x)


def dist2plane(alg: Algebra, x: Tensor, p: Tensor, a: Tensor) -> Tensor:
    """From its sinh. On a sphere its cosine is the length of all of x that is not along a."""
    seen = pair(alg, p, x)
    scale = 2 / seen.of_ball.gaps
    space = alg.combine((scale * seen.of_ball.x_gap, seen.turn.e), (scale * seen.along(), p))
    size = finite_root(_flat_dot(a, a))
    height = _flat_dot(space, a) / size
    q, time = alg.c * height * height, 1 + 2 * seen.of_ball.sinh2_half()
    cos2 = time * time - alg.square(alg.less(space, height / size, a))
    return height * asinhc(q, root(torch.where(q < -0.5, cos2, 1 + q)))


# About the origin


def _log0_ratio(alg: Algebra, x: Tensor) -> Tensor:
    """atanh ‖x‖ / ‖x‖, through the gap, which near the rim is known better than the norm."""
    square = alg.square(x)
    inverse = ball.gap(alg, x, square).reciprocal()
    cosh = inverse.sqrt()
    return asinhc(square * inverse, cosh) * cosh


def log0(alg: Algebra, x: Tensor, scale: float) -> Tensor:
    """The inverse of :func:`exp0`."""
    return alg.combine((_log0_ratio(alg, x) * (2 / scale), x))


def exp0(alg: Algebra, v: Tensor, scale: float) -> Tensor:
    """The point in the direction of v at the distance ``scale`` ‖v‖."""
    half, stop = scale / 2, ball.last_radius(alg.dtype) / 2
    return _short_of_the_pole(alg, alg.combine((tanhc(alg.square(v) * half**2, stop) * half, v)))


def scalar_mul(alg: Algebra, x: Tensor, r: Tensor) -> Tensor:
    return exp0(alg, alg.combine((r, log0(alg, x, 1.0))), 1.0)


# From one point to another


def add(alg: Algebra, x: Tensor, y: Tensor, y_gap: Tensor | None = None) -> Tensor:
    """x plus a step. Far round a sphere that sum cancels, and the pair's numerator does not."""
    p = pair(alg, alg.combine((-1.0, x)), y, y_gap)
    x_gap, y_square, divisor = p.of_ball.x_gap, alg.square(y), p.turn.hypotenuse2
    share, whole = x_gap / divisor, p.apart | (x_gap > 2)
    of_x = torch.where(whole, -p.along() / divisor, share * y_square + 1.0)
    z = alg.combine((of_x, x), (share, torch.where(whole, p.turn.e, y)))
    return _as_point(alg, z, share * p.of_ball.y_gap, y_square >= 0.25)


def expmap(alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
    """x ⊕ y, where y has the direction of v and the norm tanh(‖v‖ / gx)."""
    x_gap = ball.gap(alg, x)
    q = alg.square(v) / x_gap.square()
    ratio = tanhc(q)
    y_gap = torch.where(q > 1, sech(at_least(q, 1.0)).square(), 1 - q * ratio * ratio)
    return add(alg, x, alg.combine((ratio / x_gap, v)), y_gap)


def logmap(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """The numerator of (-x) ⊕ y, times d / (gy sinh d)."""
    p = pair(alg, x, y)
    cosh_half = p.cosh_half()
    size = asinhc(p.of_ball.sinh2_half(), cosh_half) / (cosh_half * p.of_ball.y_gap)
    return alg.combine((size * p.of_ball.x_gap, p.turn.e), (size * p.along(), x))


def geodesic(alg: Algebra, x: Tensor, y: Tensor, t: Tensor) -> Tensor:
    """From the nearer end, as a long step magnifies the rounding of its direction."""
    back = t > 0.5
    start, end = torch.where(back, y, x), torch.where(back, x, y)
    return expmap(alg, start, alg.combine((torch.where(back, 1 - t, t), logmap(alg, start, end))))


def transp(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
    p = pair(alg, x, y)
    return p.turn.apply(alg, v, p.of_ball.y_gap / p.of_ball.x_gap)


def gyration(alg: Algebra, a: Tensor, b: Tensor, v: Tensor) -> Tensor:
    return frame_transport(alg, alg.combine((-1.0, b)), a, v)


def frame_advance(alg: Algebra, x: Tensor, step: Tensor) -> Tensor:
    return expmap(alg, x, alg.combine((ball.divisor(alg, x), step)))


def frame_transport(alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
    return pair(alg, x, y).turn.apply(alg, v)


def centroid(alg: Algebra, x: Tensor, weights: Tensor) -> Tensor:
    """The ambient mean of points ``(..., m, n)``, scaled back. Weights may have either sign.

    Its squared norm, time² - ‖space‖², cancels for a tight cluster. It is also 1 plus the spread of
    the coordinates, each weighted by 1 / gap, and the centroid is then their mean, shortened.
    """
    shares = weights / weights.sum(-2, True) / ball.divisor(alg, x)
    total = shares.sum(-2, True)
    rough = ((shares * x).sum(-2, True) / total).detach()
    mean = rough + (shares * (x - rough)).sum(-2, True) / total
    spread = (shares * alg.square(x - mean)).sum(-2, True)
    wide, time = (alg.c < 0) & (spread < -0.25), total - 1  # round a sphere, that sum cancels
    at_pole = wide & (time < 0) & (alg.square(mean) == 0)  # which has no coordinates
    radius = (-alg.c.detach()).masked_fill(~wide, 1).rsqrt()
    mean = mean + radius * at_pole * (torch.finfo(x.dtype).eps / x.shape[-1])
    square = alg.square(mean) * total * total
    size = torch.where(wide, time * time - square, 1 + total * spread).sqrt()
    size = torch.where((time < 0) & (wide | (alg.c > 0)), -size, size)
    of_wide = torch.where(time < 0, square / (time + size), time + size) / total
    divisor = torch.where(wide, of_wide, 1 + spread / (1 + size.masked_fill(wide, 1)))
    return _as_point(alg, mean / divisor, 2 * size / (total * divisor))
