"""All Euclidean distances between two sets of points, in memory like that of the result."""

import math
from typing import Any

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, widen
from .._core.scalars import root, with_value

_BLOCK_ELEMENTS = 1 << 19


def rough_distances(x: Tensor, y: Tensor, dtype: torch.dtype, symmetric: bool) -> Tensor:
    """From one matrix product in ``dtype``."""
    result = root(_squares_by_product(x, y, dtype))
    return result.triu(1) + result.triu(1).mT + result * 0 if symmetric else result  # keeps NaN


def exact_distances(x: Tensor, y: Tensor) -> Tensor:
    """From differences. ``torch.cdist`` has no second or forward derivative, so these are ours."""
    if not modes.is_transformed(x, y):
        return _Distances.apply(x, y)
    value, (u, v) = _by_differences(x.detach(), y.detach()), map(widen, (x, y))
    squares = with_value(_squares_by_product(u, v, u.dtype), widen(value).square())
    return cast(root(squares), x.dtype)


def _squares_by_product(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    product = cast(cast(x, dtype) @ cast(y, dtype).mT, x.dtype)
    return (x.square().sum(-1, True) + y.square().sum(-1).unsqueeze(-2)).sub(product, alpha=2)


def _by_differences(x: Tensor, y: Tensor) -> Tensor:
    return torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")


class _Distances(torch.autograd.Function):
    """It keeps the points alone, and takes their differences again, a block at a time."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        ctx.save_for_backward(x, y)
        return _by_differences(x, y).detach()  # no view, so that it may be changed in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, y = ctx.saved_tensors
        row = math.prod(grad.shape[:-2]) * y.shape[-2] * y.shape[-1]
        step = max(1, _BLOCK_ELEMENTS // max(1, row))
        by_x, by_y = grad.new_zeros(*grad.shape[:-1], x.shape[-1]), torch.zeros_like(y)
        for start in range(0, x.shape[-2], step):
            rows = slice(start, start + step)
            apart = x[..., rows, None, :] - y.unsqueeze(-3)
            lengths = root(apart.square().sum(-1))
            shares = grad[..., rows, :] / lengths.masked_fill(lengths == 0, math.inf)
            pulls = apart * shares.unsqueeze(-1)
            by_x[..., rows, :] = pulls.sum(-2)
            by_y = by_y - pulls.sum(-3).sum_to_size(y.shape)
        return by_x.sum_to_size(x.shape), by_y
