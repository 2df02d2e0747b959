"""The gyration: the rotation that two translations leave behind."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._engine.algebra import Algebra
from . import ball, hyperboloid


class Rotation(NamedTuple):
    """A rotation in the plane of x and e by the angle θ with tan(θ/2) = ‖x ∧ e‖ / adjacent."""

    x: Tensor
    e: Tensor
    xx: Tensor
    ee: Tensor
    ahead: Tensor  # x·e + adjacent
    behind: Tensor  # x·e - adjacent
    hypotenuse2: Tensor  # adjacent² + ‖x ∧ e‖², in a form that does not cancel

    def apply(self, alg: Algebra, v: Tensor, scale: Tensor | float = 1.0) -> Tensor:
        """scale (v + 2 (W²v + adjacent Wv) / hypotenuse²), where Wv = x (e·v) - e (x·v)."""
        factor = (scale + scale) / self.hypotenuse2
        xv, ev = alg.dot(self.x, v) * factor, alg.dot(self.e, v) * factor
        from_x = torch.addcmul(self.ahead * ev, self.ee, xv, value=-1)
        from_e = torch.addcmul(self.behind * xv, self.xx, ev, value=-1)
        return alg.combine((scale, v), (from_x, self.x), (from_e, self.e))


def between(alg: Algebra, x: Tensor, y: Tensor) -> Rotation:
    """gyr[y, -x]: what transport from x to y does to a vector, as seen from the origin."""
    p = hyperboloid.pair(alg, x, y)
    x_rise, y_rise = 1 + p.base.time(), 1 + hyperboloid.time_of(p.y_square)
    adjacent = x_rise + y_rise + 2 * p.sinh2_half
    # The rotation depends on ratios alone, and unscaled its gradient would overflow far out.
    scale = alg.scale_for(adjacent)
    hypotenuse2 = 4 * scale * x_rise * y_rise * (1 + p.sinh2_half)
    sides = p.base.square, p.rest_square, p.overlap + adjacent, p.overlap - adjacent
    xx, ee, ahead, behind = (scale * side for side in sides)
    return Rotation(x, p.rest, xx, ee, ahead, behind, hypotenuse2)


def ball_between(p: ball.Pair) -> Rotation:
    """With e = y - x, the adjacent side is gx - x·e, and x·e follows from the gaps."""
    behind, hypotenuse2 = -(p.y_gap + p.square), p.square + p.gaps
    return Rotation(p.x, p.difference, 1.0 - p.x_gap, p.square, p.x_gap, behind, hypotenuse2)


def gyration(alg: Algebra, a: Tensor, b: Tensor, v: Tensor, time: Tensor | None = None) -> Tensor:
    return alg.output(between(alg, alg.combine((-1.0, b)), a).apply(alg, v), time)


def ball_gyration(alg: Algebra, a: Tensor, b: Tensor, v: Tensor) -> Tensor:
    turned = ball_between(ball.pair(alg, alg.combine((-1.0, b)), a)).apply(alg, v)
    if alg.dtype != torch.float64:
        return alg.output(turned)
    # Near the rim, the rotation can change a float64 length by 1e-12, and push v out of the ball.
    before, after = alg.square(v).detach(), alg.square(turned).detach()
    restored = (before / after).sqrt().masked_fill(~(after > 0) | after.isinf(), 1)
    return alg.output(alg.combine((restored, turned)))
