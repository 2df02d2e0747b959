"""All Euclidean distances between two sets of points, in memory like that of the result."""

from functools import partial

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, widen
from .._core.scalars import root, with_value
from .._engine import kernels
from .._engine.formula import Formula
from .._engine.tiles import TILE_NUMBERS, Pairs
from ._pairs import Side


def rough_distances(x: Tensor, y: Tensor, dtype: torch.dtype, symmetric: bool) -> Tensor:
    """From one matrix product in ``dtype``."""
    result = root(_squares_by_product(x, y, dtype))
    return result.triu(1) + result.triu(1).mT + result * 0 if symmetric else result  # keeps NaN


def exact_distances(x: Tensor, y: Tensor) -> Tensor:
    """From differences. ``torch.cdist`` has no second or forward derivative, so these are ours."""
    if kernels.are_used(x, y):
        return _entries(x.dtype, [x], [y])
    if not modes.is_transformed(x, y):
        tiled = Pairs(partial(_entries, x.dtype), 1, x.dtype, False, x.shape[-1])
        return tiled(widen(x), widen(y), x.new_zeros(()))
    value, (u, v) = _by_differences(x.detach(), y.detach()), map(widen, (x, y))
    squares = with_value(_squares_by_product(u, v, u.dtype), widen(value).square())
    return cast(root(squares), x.dtype)


def _squares_by_product(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    product = cast(cast(x, dtype) @ cast(y, dtype).mT, x.dtype)
    return (x.square().sum(-1, True) + y.square().sum(-1).unsqueeze(-2)).sub(product, alpha=2)


def _by_differences(x: Tensor, y: Tensor) -> Tensor:
    """Apple's kernel holds all the differences at once, so it gets a few rows at a time."""
    cdist = partial(torch.cdist, x2=y, compute_mode="donot_use_mm_for_euclid_dist")
    if x.is_cpu or x.is_cuda:
        return cdist(x)
    step = max(1, 8 * TILE_NUMBERS // max(1, y.numel()))
    return torch.cat([cdist(rows) for rows in x.split(step, -2)], -2)


def _entries(dtype: torch.dtype, rows: Side, columns: Side, c: Tensor | None = None) -> Tensor:
    return _DISTANCE((), dtype, (rows[0].unsqueeze(-2), columns[0].unsqueeze(-3)), False)


def _distance(dtype: torch.dtype, x: Tensor, y: Tensor) -> Tensor:
    return root((x - y).square().sum(-1, True))


_DISTANCE = Formula(_distance)
