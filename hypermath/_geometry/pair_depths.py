"""All LCA depths. With a = 1 - cos θ and k = coth r, the geodesic passes the origin at

sinh² h = (2 - a) / ((k1 - k2)² / a + 2 (k1 k2 - 1) + a).

Its foot leaves the segment when a falls under |k1 - k2| / max(k1, k2), and at that bound the
formula gives the nearer point's radius. So holding a there rectifies the LCA.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.dtypes import cast, working_dtype
from .._core.scalars import with_value
from .._engine.algebra import Algebra
from .._engine.forms import Kernel, Levers, Tile
from . import pairwise
from .pairwise import across, twice_asinh_root


def kernel(in_ball: bool, exact: bool) -> Kernel:
    own, angles = partial(features, in_ball=in_ball, exact=exact), partial(_angles, exact=exact)
    return Kernel(own, angles, _twice_depths, _slopes, partial(_smooth, exact=exact), unit=0.5)


def features(alg: Algebra, x: Tensor, smooth: bool, in_ball: bool, exact: bool) -> Sequence[Tensor]:
    norm, _, _, factor, sinh, cosh, rate = pairwise.radial_parts(alg, x, smooth, in_ball, exact)
    origin = sinh < torch.finfo(sinh.dtype).tiny ** 0.25  # any nearer, coth⁴ overflows the gradient
    divisor = sinh.masked_fill(origin, 1)
    excess = 1 / (divisor * (sinh + cosh))  # coth r - 1
    for_value = factor, excess, (~origin).to(working_dtype(alg.dtype))
    if smooth:
        return for_value
    turn = norm.masked_fill(origin, 1).reciprocal()
    return *for_value, *Levers(norm, torch.ones_like(norm), turn, -rate / divisor.square())


def _angles(tile: Tile, exact: bool) -> Sequence[Tensor]:
    """a, and its opposite 2 - a."""
    u, v = tile.rows[0], tile.columns[0]
    if not exact:
        versine = pairwise.rough_versine(tile)
        return versine, torch.sub(versine.new_full((), 2), versine, out=tile.spare("opposite"))
    wide = pairwise.wide_versine(tile, u, v)
    versine = pairwise.narrow(tile, wide, "versine")
    if u.dtype == tile.dtype:
        return versine, pairwise.wide_versine(tile, u, -v)
    wide = torch.sub(wide.new_full((), 2), wide, out=tile.spare("product", wide.dtype))
    return versine, pairwise.narrow(tile, wide, "opposite")


class _Fraction(NamedTuple):
    """sinh² h = opposite / divisor, with a held at its bound."""

    first: Tensor  # k1 - 1
    second: Tensor
    difference: Tensor  # k1 - k2
    versine: Tensor
    opposite: Tensor
    divisor: Tensor


def _fraction(tile: Tile, versine: Tensor, opposite: Tensor, names: Sequence[str]) -> _Fraction:
    """``names`` are the buffers for the two angles."""
    first, second = cast(tile.rows[1], versine.dtype), across(cast(tile.columns[1], versine.dtype))
    difference = torch.sub(first, second, out=tile.spare("a"))
    bound = torch.minimum(1 / (1 + first), 1 / (1 + second), out=tile.spare("b"))
    bound.mul_(difference).abs_()
    versine = torch.maximum(versine, bound, out=tile.spare(names[0]))
    versine.clamp_min_(torch.finfo(versine.dtype).tiny)
    bound = torch.sub(bound.new_full((), 2), bound, out=tile.spare("b"))
    opposite = torch.minimum(opposite, bound, out=tile.spare(names[1]))
    divisor = torch.div(difference, versine, out=tile.spare("b"))
    divisor = torch.addcmul(versine, divisor, difference, out=tile.spare("b")).add_(2 * first)
    divisor = torch.addcmul(divisor, 2 + 2 * first, second, out=tile.spare("b"))
    opposite.mul_(tile.rows[2]).mul_(across(tile.columns[2]))
    return _Fraction(first, second, difference, versine, opposite, divisor)


def sinh2_depth_from_versine(tile: Tile, versine: Tensor, opposite: Tensor) -> Tensor:
    fraction = _fraction(tile, versine, opposite, ("versine", "opposite"))
    return fraction.opposite.div_(fraction.divisor)


def _twice_depths(tile: Tile, versine: Tensor, opposite: Tensor) -> Tensor:
    return twice_asinh_root(tile, sinh2_depth_from_versine(tile, versine, opposite))


def _slopes(tile: Tile, grad: Tensor, versine: Tensor, opposite: Tensor) -> Sequence[Tensor]:
    """2h has the derivative tanh h by log sinh² h. Radial slopes are by k.

    At its bound the formula is stationary in a, so holding a there changes no radial slope.
    """
    first, second, difference, held, opposite, divisor = _fraction(
        tile, versine, opposite, ("c", "d")
    )
    tanh = torch.add(opposite, divisor, out=tile.spare("e"))
    by_log = torch.div(opposite, tanh, out=tanh).sqrt_().mul_(grad)
    ratio, inverse = difference.div_(held), divisor.reciprocal_()
    free, spare = torch.eq(versine, held, out=held), tile.spare("f")
    by_rows = torch.add(ratio, 1 + second, out=spare).mul_(inverse).mul_(by_log).sum(-1, True)
    by_columns = torch.sub(1 + first, ratio, out=spare).mul_(inverse).mul_(by_log).sum(-2, True)
    weights = torch.mul(ratio, inverse, out=spare).mul_(ratio).sub_(inverse)
    weights.sub_(opposite.clamp_min_(torch.finfo(opposite.dtype).tiny).reciprocal_())
    return weights.mul_(by_log).mul_(free), -2 * by_rows, -2 * by_columns


def _smooth(tile: Tile, exact: bool) -> Tensor:
    (versine, opposite), u, v = _angles(tile, exact), tile.rows[0], tile.columns[0]
    if exact:
        versine = with_value(pairwise.squared_differences(tile, u, v) / 2, versine)
        opposite = with_value(pairwise.squared_differences(tile, u, -v) / 2, opposite)
    return _twice_depths(tile, versine, opposite)
