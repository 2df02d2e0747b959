"""What all-pairs formulas share: each point's radius and direction, and the angles between those.

The angles are the only n x m x d work. For float32 inputs a float64 matrix product finds them to
better than the inputs' own rounding. Float64 inputs have no wider dtype, and take differences.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, threshold

from .._core.dtypes import cast, product_dtype, widen
from .._core.scalars import root
from .._engine.algebra import Algebra
from .._engine.forms import Tile
from . import ball
from .hyperboloid import time_of

_WIDEST_PADDED = 128  # from here on, copying the factors costs more than a pass over the product


class Radial(NamedTuple):
    """The point x / divisor of the hyperboloid with c = 1. Numbers are in the widest dtype."""

    norm: Tensor  # of x
    divisor: Tensor
    direction: Tensor  # zero at the origin
    factor: Tensor  # the direction in the dtype of the product
    sinh: Tensor  # of the radius
    cosh: Tensor
    rate: Tensor  # the radius's derivative by the norm


def radial_parts(alg: Algebra, x: Tensor, smooth: bool, in_ball: bool, exact: bool) -> Radial:
    wide = widen(x)
    if smooth or wide is x:
        square = (wide * wide).sum(-1, keepdim=True)
    else:
        square = torch.linalg.vector_norm(wide, dim=-1, keepdim=True).square_()
    divisor = (ball.gap(alg, x, square * alg.c) / 2 if in_ball else 1.0) * alg.c.rsqrt()
    norm, cosh = root(square), time_of(square / divisor**2)
    length = norm.masked_fill(norm == 0, 1)
    if exact:
        direction = factor = wide / length if smooth or wide is x else wide.div_(length)
    else:
        direction = cast(wide / length, x.dtype) if smooth else x / cast(length, x.dtype)
        factor = cast(direction, product_dtype(alg.dtype, x.device))
    rate = (divisor if in_ball else divisor * cosh).reciprocal()
    return Radial(norm, divisor, direction, factor, norm / divisor, cosh, rate)


def wide_versine(tile: Tile, u: Tensor, v: Tensor) -> Tensor:
    """1 - u·v for unit vectors, in their dtype, with the precision that the tile needs."""
    u, v, out = u.detach(), v.detach(), tile.spare("product", u.dtype)
    if u.dtype == tile.dtype:
        return torch.cdist(u, v, compute_mode="donot_use_mm_for_euclid_dist").square() / 2
    if tile.is_smooth() or u.shape[-1] > _WIDEST_PADDED:
        return torch.sub(u.new_ones(()), torch.matmul(u, v.mT, out=out), out=out)
    return torch.matmul(pad(u, (0, 1), value=1.0), pad(-v, (0, 1), value=1.0).mT, out=out)


def narrow(tile: Tile, versine: Tensor, name: str) -> Tensor:
    """Cast a versine, and zero the product's rounding noise so that equal directions are equal."""
    if versine.dtype == tile.dtype:
        return versine
    noise = max(4, math.sqrt(tile.rows[0].shape[-1]) / 2) * torch.finfo(versine.dtype).eps
    out = tile.spare(name)
    narrowed = versine.to(tile.dtype) if out is None else out.copy_(versine)
    return threshold(narrowed, noise, 0.0, inplace=True)


def rough_versine(tile: Tile) -> Tensor:
    """1 - u·v, with the rounding of one product in the directions' dtype."""
    u, v = tile.rows[0], tile.columns[0]
    cosine = cast(torch.matmul(u, v.mT, out=tile.spare("product", u.dtype)), tile.dtype)
    versine = torch.sub(cosine.new_ones(()), cosine, out=tile.spare("versine"))
    return torch.clamp(versine, 0, 2, out=tile.spare("versine"))


def squared_differences(tile: Tile, u: Tensor, v: Tensor) -> Tensor:
    """‖u - v‖² by a matrix product: too rough for the value, right for the derivatives.

    But in the plane, where a direction has no way to wobble, float64 derivatives need differences.
    """
    if u.shape[-1] <= 2 and u.dtype == tile.dtype:
        return (u.unsqueeze(-2) - v.unsqueeze(-3)).square().sum(-1)
    dtype = tile.rows[0].dtype
    product = cast(2 * u, dtype) @ cast(v, dtype).mT
    return (u * u).sum(-1, keepdim=True) + (v * v).sum(-1).unsqueeze(-2) - product


def twice_asinh_root(tile: Tile, q: Tensor) -> Tensor:
    """2 asinh √q. On the CPU, log1p takes a tenth of the time of asinh."""
    if tile.is_smooth():
        return (2 * (q + root(q) * (1 + q).sqrt())).log1p()
    return torch.addcmul(q, q, q, out=tile.spare("a")).sqrt_().add_(q).mul_(2).log1p_()


def across(feature: Tensor) -> Tensor:
    """A feature of the columns, laid along a row."""
    return feature.mT.contiguous()
