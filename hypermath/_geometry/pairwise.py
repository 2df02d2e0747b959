"""All-pairs distances and LCA depths, from each point's radius and direction.

The only n x m x d work is the angle between directions. For float32 inputs a float64 matrix product
finds it to better than the inputs' own rounding. Float64 inputs have no wider dtype, and take
differences.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, threshold

from .._core.dtypes import cast, widen, working_dtype
from .._core.scalars import root, with_value
from .._engine.algebra import Algebra, Tile
from . import ball
from .hyperboloid import time_of


class _Polar(NamedTuple):
    """The point x / divisor of the hyperboloid with c = 1, in the widest dtype."""

    x: Tensor
    divisor: Tensor
    direction: Tensor  # zero at the origin
    sinh: Tensor  # of the radius
    cosh: Tensor


def _polar(alg: Algebra, x: Tensor, in_ball: bool) -> _Polar:
    divisor = (ball.divisor(alg, x) if in_ball else 1.0) * alg.c.rsqrt()
    x = widen(x)
    square = (x * x).sum(-1, keepdim=True)
    norm = root(square)
    direction = x / norm.masked_fill(norm == 0, 1)
    return _Polar(x, divisor, direction, norm / divisor, time_of(square / divisor**2))


def _versine(tile: Tile, u: Tensor, v: Tensor) -> Tensor:
    """1 - u·v for unit vectors, in their dtype, with the precision that the tile needs."""
    u, v = u.detach(), v.detach()
    if u.dtype == tile.dtype:
        return torch.cdist(u, v, compute_mode="donot_use_mm_for_euclid_dist").square() / 2
    left, right = pad(u, (0, 1), value=1.0), pad(-v, (0, 1), value=1.0)
    return torch.matmul(left, right.mT, out=tile.spare("product", u.dtype))


def _narrow(tile: Tile, versine: Tensor, name: str) -> Tensor:
    """Cast a versine, and zero the product's rounding noise so that equal directions are equal."""
    if versine.dtype == tile.dtype:
        return versine
    noise = max(4, math.sqrt(tile.rows[0].shape[-1]) / 2) * torch.finfo(versine.dtype).eps
    out = tile.spare(name)
    narrow = versine.to(tile.dtype) if out is None else out.copy_(versine)
    return threshold(narrow, noise, 0.0, inplace=True)


def _squared_differences(tile: Tile, u: Tensor, v: Tensor) -> Tensor:
    """‖u - v‖² by a matrix product: too rough for the value, right for the derivatives.

    But in the plane, where a direction has no way to wobble, float64 derivatives need differences.
    """
    if u.shape[-1] <= 2 and u.dtype == tile.dtype:
        return (u.unsqueeze(-2) - v.unsqueeze(-3)).square().sum(-1)
    return (u * u).sum(-1, keepdim=True) + (v * v).sum(-1).unsqueeze(-2) - (2 * u) @ v.mT


def _twice_asinh_root(tile: Tile, q: Tensor) -> Tensor:
    """2 asinh √q. On the CPU, log1p takes a tenth of the time of asinh."""
    if tile.is_smooth():
        return (2 * (q + root(q) * (1 + q).sqrt())).log1p()
    return torch.addcmul(q, q, q, out=tile.spare("a")).sqrt_().add_(q).mul_(2).log1p_()


def distance_features(alg: Algebra, x: Tensor, in_ball: bool = False) -> Sequence[Tensor]:
    (x, divisor, direction, sinh, cosh), dtype = _polar(alg, x, in_ball), working_dtype(alg.dtype)
    rise = 1 + cosh
    growth = sinh + sinh * sinh / rise  # exp(r) - 1
    # For derivatives, the point of the ball is (1 - deficit) arrow. Far out the arrow is the unit
    # direction, which keeps the tiny radial part apart; that would not be smooth at the origin.
    far = growth > 1
    deficit = far * (2 / (2 + growth))
    arrow = torch.where(far, direction, x / (divisor * rise))
    for_slopes = arrow, deficit, torch.where(far, deficit, 2 / rise), rise / 2
    growth, sinh = growth.detach(), sinh.detach()
    radial, angular = (2 * (1 + growth)).rsqrt().to(dtype), (sinh / math.sqrt(2)).to(dtype)
    if dtype != x.dtype:  # as a head and a tail, whose differences are as exact and far cheaper
        head = growth.to(dtype)
        growth = torch.cat([head, (growth - head).to(dtype)], -1)
    return direction.detach(), growth, radial, angular, *for_slopes


def sinh2_half_from_versine(tile: Tile, versine: Tensor) -> Tensor:
    """sinh²(d/2) = sinh²((r1 - r2) / 2) + sinh r1 sinh r2 (1 - cos θ) / 2. Overwrites 1 - cos θ."""
    u_growth, u_radial, u_angular = tile.rows[1:4]
    v_growth, v_radial, v_angular = (feature.mT.contiguous() for feature in tile.columns[1:4])
    radial = torch.sub(u_growth[..., :1], v_growth[..., :1, :], out=tile.spare("a"))
    if u_growth.shape[-1] == 2:
        radial.add_(u_growth[..., 1:].contiguous()).sub_(v_growth[..., 1:, :])
    radial.mul_(u_radial).mul_(v_radial)
    angular = versine.mul_(u_angular).mul_(v_angular)
    return torch.addcmul(angular, radial, radial, out=tile.spare("versine"))


def distances(tile: Tile) -> Tensor:
    versine = _narrow(tile, _versine(tile, tile.rows[0], tile.columns[0]), "versine")
    if not tile.is_smooth():
        return _twice_asinh_root(tile, sinh2_half_from_versine(tile, versine))
    # The derivatives are those of ‖u - v‖² / (gu gv), for the points u and v of the ball.
    u_arrow, u_deficit, u_slack, u_weight = tile.rows[4:]
    v_deficit, v_slack, v_weight = (feature.mT for feature in tile.columns[5:])
    apart = _squared_differences(tile, u_arrow, tile.columns[4])
    if apart.dtype == tile.dtype:  # with no digits to spare, its value would spoil the radial slope
        both_far = (u_deficit > 0) & (v_deficit > 0)
        apart = with_value(apart, torch.where(both_far, 2 * versine, apart))
    angular = apart * (1 - u_deficit) * (1 - v_deficit)
    chord = torch.addcmul(angular, u_deficit - v_deficit, u_slack - v_slack)
    weights = u_weight * v_weight
    sinh2_half = with_value(chord, sinh2_half_from_versine(tile, versine) / weights) * weights
    return _twice_asinh_root(tile, sinh2_half)


def depth_features(alg: Algebra, x: Tensor, in_ball: bool = False) -> Sequence[Tensor]:
    x, _, direction, sinh, cosh = _polar(alg, x, in_ball)
    origin = sinh < torch.finfo(x.dtype).tiny ** 0.25  # any nearer, coth⁴ overflows the gradient
    excess = 1 / (sinh.masked_fill(origin, 1) * (sinh + cosh))  # coth r - 1
    return direction, excess, (~origin).to(working_dtype(alg.dtype))


def sinh2_depth_from_versine(tile: Tile, versine: Tensor, opposite: Tensor) -> Tensor:
    """With a = 1 - cos θ, its opposite 2 - a, and k = coth r, the geodesic passes the origin at

    sinh² h = (2 - a) / ((k1 - k2)² / a + 2 (k1 k2 - 1) + a).

    Its foot leaves the segment when a falls under |k1 - k2| / max(k1, k2), and at that bound the
    formula gives the nearer point's radius. So holding a there rectifies the LCA.
    """
    first, second = cast(tile.rows[1], versine.dtype), cast(tile.columns[1], versine.dtype).mT
    difference = torch.sub(first, second, out=tile.spare("a"))
    bound = torch.minimum(1 / (1 + first), 1 / (1 + second), out=tile.spare("b"))
    bound.mul_(difference).abs_()
    versine = torch.maximum(versine, bound, out=tile.spare("versine"))
    versine.clamp_min_(torch.finfo(versine.dtype).tiny)
    bound = torch.sub(bound.new_full((), 2), bound, out=tile.spare("b"))
    opposite = torch.minimum(opposite, bound, out=tile.spare("opposite"))
    divisor = torch.div(difference, versine, out=tile.spare("b"))
    divisor = torch.addcmul(versine, divisor, difference, out=tile.spare("b")).add_(2 * first)
    divisor = torch.addcmul(divisor, 2 + 2 * first, second, out=tile.spare("b"))
    return opposite.mul_(tile.rows[2]).mul_(tile.columns[2].mT).div_(divisor)


def twice_depths(tile: Tile) -> Tensor:
    u, v = tile.rows[0], tile.columns[0]
    wide = _versine(tile, u, v)
    versine = _narrow(tile, wide, "versine")
    if u.dtype == tile.dtype:
        opposite = _versine(tile, u, -v)
    else:
        wide = torch.sub(wide.new_full((), 2), wide, out=tile.spare("product", wide.dtype))
        opposite = _narrow(tile, wide, "opposite")
    if tile.is_smooth():
        versine = with_value(_squared_differences(tile, u, v) / 2, versine)
        opposite = with_value(_squared_differences(tile, u, -v) / 2, opposite)
    square = sinh2_depth_from_versine(tile, versine, opposite)
    return _twice_asinh_root(tile, square)
