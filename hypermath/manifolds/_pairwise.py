"""All-pairs distances and LCA depths, from each point's radius and direction.

The only n x m x d work is the angle between directions. For float32 inputs a float64 matrix product
finds it to better than the inputs' own rounding. Float64 inputs have no wider dtype, and take
differences.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, threshold

from .._checks import cast
from .._scalars import root, with_value


class Kernel(NamedTuple):
    """An all-pairs function, as features of single points and a formula on a tile of pairs.

    ``features(x, dtype)`` takes space coordinates at c = 1, in the widest dtype.
    ``tile(rows, columns, scale, dtype, smooth)`` must be differentiable only if ``smooth``.
    """

    features: Callable[[Tensor, torch.dtype], Sequence[Tensor]]
    tile: Callable[[Sequence[Tensor], Sequence[Tensor], Tensor, torch.dtype, bool], Tensor]


def _polar(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The direction, sinh and cosh of the radius. The origin's direction is zero."""
    square = (x * x).sum(-1, keepdim=True)
    sinh = root(square)
    return x / sinh.masked_fill(sinh == 0, 1), sinh, (1 + square).sqrt()


def _versine(u: Tensor, v: Tensor, dtype: torch.dtype) -> Tensor:
    """1 - u·v for unit vectors, in their dtype, with the precision that ``dtype`` needs."""
    u, v = u.detach(), v.detach()
    if u.dtype == dtype:
        return torch.cdist(u, v, compute_mode="donot_use_mm_for_euclid_dist").square() / 2
    return pad(u, (0, 1), value=1.0) @ pad(-v, (0, 1), value=1.0).mT


def _narrow(versine: Tensor, dtype: torch.dtype, dimension: int) -> Tensor:
    """Cast a versine, and zero the product's rounding noise so that equal directions are equal."""
    if versine.dtype == dtype:
        return versine
    noise = max(4, math.sqrt(dimension) / 2) * torch.finfo(versine.dtype).eps
    return threshold(versine.to(dtype), noise, 0.0, inplace=True)


def _squared_differences(u: Tensor, v: Tensor) -> Tensor:
    """‖u - v‖² by a matrix product: too rough for the value, right for the derivatives."""
    return (u * u).sum(-1, keepdim=True) + (v * v).sum(-1).unsqueeze(-2) - (2 * u) @ v.mT


def _twice_asinh_root(q: Tensor, scale: Tensor, smooth: bool) -> Tensor:
    """2 asinh √q, times ``scale``. On the CPU, log1p takes a tenth of the time of asinh."""
    if smooth:
        return (2 * (q + root(q) * (1 + q).sqrt())).log1p() * scale
    return torch.addcmul(q, q, q).sqrt_().add_(q).mul_(2).log1p_().mul_(scale)


def _distance_features(x: Tensor, dtype: torch.dtype) -> Sequence[Tensor]:
    direction, sinh, _ = _polar(x.detach())
    cosh = (1 + (x * x).sum(-1, keepdim=True)).sqrt()
    growth = sinh + sinh * sinh / (1 + cosh.detach())  # exp(r) - 1
    radial, angular = (2 * (1 + growth)).rsqrt().to(dtype), (sinh / math.sqrt(2)).to(dtype)
    if dtype != x.dtype:  # as a head and a tail, whose differences are as exact and far cheaper
        head = growth.to(dtype)
        growth = torch.cat([head, (growth - head).to(dtype)], -1)
    return direction, growth, radial, angular, x / (1 + cosh), (1 + cosh) / 2


def spread_from_versine(
    rows: Sequence[Tensor], columns: Sequence[Tensor], versine: Tensor
) -> Tensor:
    """sinh²(d/2) = sinh²((r1 - r2) / 2) + sinh r1 sinh r2 (1 - cos θ) / 2. Overwrites 1 - cos θ."""
    (u_growth, u_radial, u_angular), (v_growth, v_radial, v_angular) = rows[1:4], columns[1:4]
    if u_growth.shape[-1] == 1:
        radial = u_growth - v_growth.mT
    else:
        heads, tails = v_growth.mT.contiguous().split(1, -2)
        radial = (u_growth[..., :1] - heads).add_(u_growth[..., 1:]).sub_(tails)
    radial.mul_(u_radial).mul_(v_radial.mT)
    return versine.mul_(u_angular).mul_(v_angular.mT).add_(radial.mul_(radial))


def _distance_tile(
    rows: Sequence[Tensor],
    columns: Sequence[Tensor],
    scale: Tensor,
    dtype: torch.dtype,
    smooth: bool,
) -> Tensor:
    versine = _narrow(_versine(rows[0], columns[0], dtype), dtype, rows[0].shape[-1])
    spread = spread_from_versine(rows, columns, versine)
    if smooth:  # the polar form has no derivative at the origin, and the ball's form has
        (u, u_inverse_gap), (v, v_inverse_gap) = rows[4:], columns[4:]
        weights = u_inverse_gap * v_inverse_gap.mT
        spread = with_value(_squared_differences(u, v), spread / weights) * weights
    return cast(_twice_asinh_root(spread, scale, smooth), dtype)


def _depth_features(x: Tensor, dtype: torch.dtype) -> Sequence[Tensor]:
    direction, sinh, cosh = _polar(x)
    origin = sinh < torch.finfo(x.dtype).tiny ** 0.25  # any nearer, coth⁴ overflows the gradient
    excess = 1 / (sinh.masked_fill(origin, 1) * (sinh + cosh))  # coth r - 1
    return direction, excess, (~origin).to(dtype)


def sinh2_depth_from_versine(
    rows: Sequence[Tensor], columns: Sequence[Tensor], versine: Tensor, opposite: Tensor
) -> Tensor:
    """With a = 1 - cos θ, its opposite 2 - a, and k = coth r, the geodesic passes the origin at

    sinh² h = (2 - a) / ((k1 - k2)² / a + 2 (k1 k2 - 1) + a).

    Its foot leaves the segment when a falls under |k1 - k2| / max(k1, k2), and at that bound the
    formula gives the nearer point's radius. So holding a there rectifies the LCA.
    """
    first, second = cast(rows[1], versine.dtype), cast(columns[1], versine.dtype).mT
    difference = first - second
    bound = torch.minimum(1 / (1 + first), 1 / (1 + second)).mul_(difference).abs_()
    versine = torch.maximum(versine, bound).clamp_min_(torch.finfo(versine.dtype).tiny)
    divisor = (difference / versine).mul_(difference).add_(versine)
    divisor = torch.addcmul(divisor.add_(2 * first), 2 + 2 * first, second)
    return torch.minimum(opposite, 2 - bound).mul_(rows[2]).mul_(columns[2].mT).div_(divisor)


def _depth_tile(
    rows: Sequence[Tensor],
    columns: Sequence[Tensor],
    scale: Tensor,
    dtype: torch.dtype,
    smooth: bool,
) -> Tensor:
    u, v = rows[0], columns[0]
    versine = _versine(u, v, dtype)
    if u.dtype == dtype:
        opposite = _versine(u, -v, dtype)
    else:
        wide, versine = versine, _narrow(versine, dtype, u.shape[-1])
        opposite = _narrow(wide.neg_().add_(2), dtype, u.shape[-1])
        del wide  # the fewer tiles are alive at once, the more of them stay in the cache
    if smooth:
        versine = with_value(_squared_differences(u, v) / 2, versine)
        opposite = with_value(_squared_differences(u, -v) / 2, opposite)
    square = sinh2_depth_from_versine(rows, columns, versine, opposite)
    return cast(_twice_asinh_root(square, scale / 2, smooth), dtype)


DISTANCE = Kernel(_distance_features, _distance_tile)
LCA_DEPTH = Kernel(_depth_features, _depth_tile)
