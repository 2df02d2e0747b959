"""The time term of a Lorentz layer with weights, with no full-size temporary in either pass."""

import math
from typing import Any

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, working_dtype
from . import _passes as passes
from ._channels import square_norm, without_autocast


def _as_map(x: Tensor, dim: int) -> Tensor:
    """As ``(N, C, L)``, with the channels that are on the axis ``dim < 0``."""
    return x.reshape(math.prod(x.shape[:dim]), x.shape[dim], math.prod(x.shape[dim:][1:]))


def with_squares(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor]:
    """x, for one product with the weights and for nothing else, and Σ x² along ``dim``."""
    if x.dtype == working_dtype(x.dtype) and modes.allows_custom_backward(x):
        return _WithSquares.apply(x, dim, dtype or x.dtype)
    return x, square_norm(cast(x, dtype or x.dtype), dim)


class _WithSquares(torch.autograd.Function):
    """The squares' gradient joins the product's in place, as nothing else holds that."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, dim: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(x)
        ctx.set_materialize_grads(False)
        return x.detach(), passes.square(x, dim, dtype)

    @staticmethod
    def backward(ctx: Any, by_x: Tensor | None, by_square: Tensor | None) -> tuple[Any, ...]:
        (x,) = ctx.saved_tensors
        if by_square is None:
            return by_x, None, None
        by_square = cast(by_square, x.dtype)
        if by_x is None:
            return x * (2 * by_square), None, None
        add = by_x.addcmul if modes.needs_plain_backward(by_square) else by_x.addcmul_
        return add(x, by_square, value=2), None, None


def add_time(product: Tensor, time: Tensor, weight: Tensor, dim: int) -> Tensor:
    """Add ``time`` to each channel on the axis ``dim < 0``, by its weight. It may overwrite."""
    product = cast(product, time.dtype)
    weight = cast(weight, time.dtype).view(-1, *[1] * (-1 - dim))
    # Selective checkpointing may keep the product, and refuses one that was written to.
    if modes.allows_custom_backward(product, time, weight) and not modes.has_saving_hooks():
        return _AddTime.apply(product, time, weight, dim)
    return product + time * weight


class _AddTime(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, product: Tensor, time: Tensor, weight: Tensor, dim: int) -> Tensor:
        ctx.dim = dim
        ctx.save_for_backward(time, weight)
        ctx.mark_dirty(product)
        return product.addcmul_(time, weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (time, weight), pixels = ctx.saved_tensors, _as_map(grad, ctx.dim)
        by_time = by_weight = None
        if pixels.shape[2] == 1:  # one product, and not one for each row
            pixels = pixels.permute(2, 1, 0)
        with without_autocast(grad.device):
            if ctx.needs_input_grad[1]:
                by_time = torch.bmm(weight.view(1, 1, -1).expand(len(pixels), 1, -1), pixels)
                by_time = by_time.view(time.shape)
            if ctx.needs_input_grad[2]:
                times = time.reshape(len(pixels), 1, pixels.shape[2])
                by_weight = torch.bmm(times, pixels.mT).sum(0).view(weight.shape)
        return grad, by_time, by_weight, None
