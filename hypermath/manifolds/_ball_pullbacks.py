"""Closed-form gradients of the ball's main operations, which spare them autograd's graph.

Each takes the formula's intermediate results, the algebra and the result's gradient g. A name
``by_a`` is the derivative of g·result by a. Tests hold each to autograd's gradient of the formula.
"""

import torch
from torch import Tensor, addcmul

from .._scalars import ratio_slope
from ._algebra import Algebra, Gradients, Landing
from ._ball import Pair, Translation
from ._hyperboloid import log_factor_slope
from ._rotation import Rotation, Turn


def spread(p: Pair, spread: Tensor, s: Algebra, g: Tensor) -> Gradients:
    g = g * (s.c + s.c)
    apart, outward = g / p.gaps, g * spread
    return [
        [(-apart, p.difference), (outward / p.x_gap, p.x)],
        [(apart, p.difference), (outward / p.y_gap, p.y)],
    ]


def logmap(
    p: Pair, spread: Tensor, factor: Tensor, from_e: Tensor, from_x: Tensor, s: Algebra, g: Tensor
) -> Gradients:
    """The result is factor(spread) (gx e - ‖e‖² x) / gy, with e = y - x."""
    along_e, along_x = s.dot(g, p.difference) * from_e, s.dot(g, p.x)
    whole = addcmul(along_e, along_x, from_x)
    by_spread = whole * log_factor_slope(spread, factor)
    by_log_gaps = by_spread * spread
    apart = addcmul(by_spread, along_x * factor, p.x_gap, value=-1) / p.gaps * 2.0
    x_outward = (by_log_gaps - along_e) / p.x_gap * 2.0
    y_outward = (by_log_gaps + whole) / p.y_gap * 2.0
    return [
        [(from_x - from_e, g), (-apart, p.difference), (x_outward, p.x)],
        [(from_e, g), (apart, p.difference), (y_outward, p.y)],
    ]


def transp(p: Pair, r: Rotation, turn: Turn, v: Tensor, s: Algebra, g: Tensor) -> Gradients:
    """The result is gy / gx times the rotation of v."""
    along_x, along_e = (s.dot(g, vector).type(r.xx.dtype) for vector in (r.x, r.e))
    by_ev = addcmul(r.ahead * along_x, r.xx, along_e, value=-1)
    by_xv = addcmul(r.behind * along_e, r.ee, along_x, value=-1)
    turned = addcmul(by_ev * turn.ev, by_xv, turn.xv)
    whole, shrink = turned + turn.scale * s.dot(g, v), turned / r.hypotenuse2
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


def expmap(
    t: Translation,
    v: Tensor,
    step: tuple[Tensor, Tensor, Tensor],
    landing: Landing,
    s: Algebra,
    g: Tensor,
) -> Gradients:
    """The result is x ⊕ y, with y = ratio(q) w for w = v / gx and q = ‖w‖²."""
    q, ratio, y_gap = step
    radial = torch.where(landing.stopped, s.dot(g, t.z) / landing.square * landing.factor, 0.0)
    g = s.combine((landing.factor, g), (-radial, t.z))  # a stopped result only turns
    along_x, scale = s.dot(g, t.x).type(q.dtype), ratio / t.x_gap
    share_rate = t.share / t.x_gap
    by_share = addcmul(along_x * t.y_square, scale, s.dot(g, v)) * share_rate
    by_y_square = (along_x + by_share * t.x_gap) * t.share * 2.0
    by_total = s.combine((t.share, g), (by_share * t.share * -2.0, t.total))
    along_w = s.dot(by_total, v) / t.x_gap
    outward = addcmul(ratio_slope(y_gap, ratio, q) * along_w, by_y_square, ratio * y_gap)
    by_log_step = addcmul(along_w, by_y_square, ratio * q) * y_gap / t.x_gap
    kept = t.total_square * share_rate
    x_outward = addcmul(by_log_step, by_share, kept, value=-1) * 2.0
    return [
        [(1.0, by_total), (kept, g), (x_outward, t.x)],
        [(scale, by_total), (outward / t.x_gap.square(), v)],
    ]
