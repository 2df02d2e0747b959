"""The rectified lowest common ancestor: the point of a segment that is nearest the origin."""

import torch
from torch import Tensor

from .._core.elementary import asinh
from .._core.scalars import root
from .._engine.algebra import Algebra
from . import ball, hyperboloid, polar
from .hyperboloid import across_square
from .polar import Polar


def _weights(x: Polar, y: Polar, versine: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Those of the two directions in the foot of the origin, and whether it is past x or y."""
    difference = x.excess - y.excess
    a, b = (1 + y.excess) * versine + difference, (1 + x.excess) * versine - difference
    at_x = x.at_origin | (~y.at_origin & (b <= 0))
    return a, b, at_x, ~at_x & (y.at_origin | (a <= 0))


def _lca(alg: Algebra, x: Polar, y: Polar) -> tuple[Tensor, Tensor]:
    """The point ``z / h``. With k = coth r, the unit direction of x has the weight k1 - k2 cos θ.

    Far out, the LCA hardly depends on the ends' radii. In coordinates, that small derivative is the
    difference of large ones; in directions and k, it is that of k - 1, which is small itself.
    """
    versine = polar.angle_between(alg, x, y)[1]
    a, b, at_x, at_y = _weights(x, y, versine)
    # At an end the weights are constants; a / a would leave rounding in the gradient.
    a, b = (a / x.length).masked_fill(at_y, 0), (b / y.length).masked_fill(at_x, 0)
    a, b = a.masked_fill(at_x, 1), b.masked_fill(at_y, 1)
    a, b = a / (a + b), b / (a + b)
    overlap = x.length * y.length * (x.excess + y.excess + x.excess * y.excess + versine)
    h2 = (a * x.divisor).square() + (b * y.divisor).square() + 2 * a * b * overlap
    return alg.combine((a, x.direction), (b, y.direction)), h2.sqrt()


def lca(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    ends = (polar.of_point(alg, z) for z in (x, y))
    return hyperboloid.as_point(alg, *_lca(alg, *ends))


def ball_lca(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    ends = (polar.of_ball_point(alg, z) for z in (x, y))
    return ball.as_point(alg, *_lca(alg, *ends))


def lca_depth(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """sinh(depth) = ‖x ∧ y‖ / sinh d if the foot of the origin is on the segment."""
    if alg.dtype == torch.float64:
        return _polar_depth(alg, x, y)
    p = hyperboloid.pair(alg, x, y)
    x_square = p.base.square
    x_outward = p.step * x_square + p.overlap  # x·(y - x)
    y_outward = p.along * x_outward + p.step * p.overlap + p.rest_square  # y·(y - x)
    before = x_outward >= 2 * p.sinh2_half * x_square
    after = -y_outward >= 2 * p.sinh2_half * p.y_square
    at_end = (before | after | (p.sinh2_half <= 0)) & p.sinh2_half.isfinite()
    sinh2_half = p.sinh2_half.masked_fill(at_end, 1)
    across = across_square(alg, x, x_square, p.rest)
    foot = x_square / (1 + sinh2_half) * (across / (4 * sinh2_half))
    return alg.length(asinh(root(torch.where(at_end, torch.minimum(x_square, p.y_square), foot))))


def _polar_depth(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """sinh²(depth) = (1 + cos θ) / ((k1 - k2)² / (1 - cos θ) + 2 k1 k2 - 1 - cos θ); k = coth r.

    For near points at one radius, ‖x ∧ y‖ and sinh d shrink together, and their ratio's slope
    cancels. This form has no such ratio. It is dearer, and only float64 needs it.
    """
    first, second = polar.of_point(alg, x), polar.of_point(alg, y)
    sin2, versine = polar.angle_between(alg, first, second)
    _, _, at_x, at_y = _weights(first, second, versine)
    at_end = (at_x | at_y) & versine.isfinite()
    versine = versine.masked_fill(at_end, 1)
    e1, e2 = first.excess.masked_fill(at_end, 0), second.excess.masked_fill(at_end, 0)
    vercosine = torch.where(versine < 1, 2 - versine, sin2 / versine.clamp_min(1))
    foot = vercosine / ((e1 - e2) * ((e1 - e2) / versine) + 2 * (e1 + e2 + e1 * e2) + versine)
    end = torch.minimum(alg.square(x), alg.square(y))
    return alg.length(asinh(root(torch.where(at_end, end, foot))))


def ball_lca_depth(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """sinh(depth) = 2 h / √(‖y - x‖² + gx gy), where the straight chord passes the origin at h."""
    x_square, y_square = alg.square(x), alg.square(y)
    p = ball.pair(alg, x, y, x_square, y_square)
    inside = alg.dot(x, p.difference) * p.x_gap < p.square * x_square
    inside = inside & (-alg.dot(y, p.difference) * p.y_gap < p.square * y_square)
    x_nearer = x_square <= y_square
    nearer = alg.combine((x_nearer.to(x.dtype), x), ((~x_nearer).to(x.dtype), y))
    foot = across_square(alg, p.difference, p.square, nearer) / (p.square + p.gaps)
    end = torch.minimum(x_square / p.x_gap.square(), y_square / p.y_gap.square())
    return alg.length(asinh(root(4 * torch.where(inside, foot, end))))
