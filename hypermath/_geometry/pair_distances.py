"""All distances: sinh²(d/2) = sinh²((r1 - r2) / 2) + sinh r1 sinh r2 (1 - cos θ) / 2."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from .._core.dtypes import cast, widen, working_dtype
from .._core.scalars import nonnegative, with_value
from .._engine.algebra import Algebra
from .._engine.forms import Kernel, Levers, Tile
from . import pairwise
from .pairwise import across, twice_asinh_root


def kernel(in_ball: bool, exact: bool) -> Kernel:
    own = partial(features, in_ball=in_ball, exact=exact)
    return Kernel(
        own, partial(_angles, exact=exact), _value, _slopes, partial(_smooth, exact=exact)
    )


def features(alg: Algebra, x: Tensor, smooth: bool, in_ball: bool, exact: bool) -> Sequence[Tensor]:
    norm, divisor, direction, factor, sinh, cosh, rate = pairwise.radial_parts(
        alg, x, smooth, in_ball, exact
    )
    dtype, rise = working_dtype(alg.dtype), 1 + cosh
    growth, lever = sinh + sinh * sinh / rise, sinh.detach() / math.sqrt(2)  # exp(r) - 1
    split = growth.detach()
    radial = (2 * (1 + split)).rsqrt().to(dtype)
    if dtype != split.dtype:  # as a head and a tail, whose differences are as exact and far cheaper
        head = split.to(dtype)
        split = torch.cat([head, (split - head).to(dtype)], -1)
    for_value = factor.detach(), split, radial, lever.to(dtype)
    if not smooth:
        turn = torch.full_like(norm, math.sqrt(0.5)) / divisor
        return *for_value, cosh / math.sqrt(2), *Levers(norm, lever, turn, rate)
    # For derivatives, the point of the ball is (1 - deficit) arrow. Far out the arrow is the unit
    # direction, which keeps the tiny radial part apart; that would not be smooth at the origin.
    far = growth > 1
    deficit = far * (2 / (2 + growth))
    arrow = torch.where(far, direction, cast(widen(x) / (divisor * rise), direction.dtype))
    numbers = deficit, torch.where(far, deficit, 2 / rise), rise / 2
    return *for_value, arrow, *(n if exact else cast(n, dtype) for n in numbers)


def _angles(tile: Tile, exact: bool) -> Sequence[Tensor]:
    if not exact:
        return [pairwise.rough_versine(tile)]
    wide = pairwise.wide_versine(tile, tile.rows[0], tile.columns[0])
    return [pairwise.narrow(tile, wide, "versine")]


def _radial(tile: Tile) -> Tensor:
    """sinh((r1 - r2) / 2)."""
    (u_growth, u_radial), (v_growth, v_radial) = tile.rows[1:3], map(across, tile.columns[1:3])
    radial = torch.sub(u_growth[..., :1], v_growth[..., :1, :], out=tile.spare("a"))
    if u_growth.shape[-1] == 2:
        radial.add_(u_growth[..., 1:].contiguous()).sub_(v_growth[..., 1:, :])
    return radial.mul_(u_radial).mul_(v_radial)


def sinh2_half_from_versine(tile: Tile, versine: Tensor) -> Tensor:
    """It overwrites 1 - cos θ."""
    radial, angular = _radial(tile), versine.mul_(tile.rows[3]).mul_(across(tile.columns[3]))
    return torch.addcmul(angular, radial, radial, out=tile.spare("versine"))


def _value(tile: Tile, versine: Tensor) -> Tensor:
    return twice_asinh_root(tile, sinh2_half_from_versine(tile, versine))


def _slopes(tile: Tile, grad: Tensor, versine: Tensor) -> Sequence[Tensor]:
    """cosh d has the derivative sinh(r1 - r2) + cosh r1 sinh r2 (1 - cos θ) by r1."""
    u_lever, v_lever, radial = tile.rows[3], across(tile.columns[3]), _radial(tile)
    by_rows = torch.mul(versine, v_lever, out=tile.spare("b"))
    square = torch.mul(by_rows, u_lever, out=tile.spare("c")).addcmul_(radial, radial)
    weights = square.addcmul_(square, square).rsqrt_().nan_to_num_(torch.nan, 0.0).mul_(grad)
    by_rows = by_rows.mul_(weights).sum(-1, True) * tile.rows[4]
    by_columns = torch.mul(versine, u_lever, out=tile.spare("b")).mul_(weights).sum(-2, True)
    apart = torch.addcmul(radial.new_ones(()), radial, radial, out=tile.spare("b"))
    apart = apart.sqrt_().mul_(radial).mul_(weights)
    by_columns = by_columns * tile.columns[4].mT - apart.sum(-2, True)
    return weights, by_rows + apart.sum(-1, True), by_columns


def _smooth(tile: Tile, exact: bool) -> Tensor:
    """The derivatives are those of ‖u - v‖² / (gu gv), for the points u and v of the ball."""
    u_arrow, u_deficit, u_slack, u_weight = tile.rows[4:]
    v_deficit, v_slack, v_weight = (feature.mT for feature in tile.columns[5:])
    apart, weights = (
        pairwise.squared_differences(tile, u_arrow, tile.columns[4]),
        u_weight * v_weight,
    )

    def chord(apart: Tensor) -> Tensor:
        angular = apart * (1 - u_deficit) * (1 - v_deficit)
        return torch.addcmul(angular, u_deficit - v_deficit, u_slack - v_slack)

    if not exact:
        return twice_asinh_root(tile, nonnegative(chord(nonnegative(apart))) * weights)
    (versine,) = _angles(tile, exact)
    if apart.dtype == tile.dtype:  # with no digits to spare, its value would spoil the radial slope
        both_far = (u_deficit > 0) & (v_deficit > 0)
        apart = with_value(apart, torch.where(both_far, 2 * versine, apart))
    value = sinh2_half_from_versine(tile, versine) / weights
    return twice_asinh_root(tile, with_value(chord(apart), value) * weights)
