"""Matrix products with twice float32's digits, on cards that are slow at float64 too."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor

from . import modes
from .dtypes import working_dtype

_BITS = 50
_MOST_PRODUCTS = 28  # where float64 runs at a 32nd or a 64th of the pace
_FAST_AT_FLOAT64 = (6, 0), (7, 0), (8, 0), (9, 0), (10, 0)  # the cards made for computing


def wide_product(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """``a @ b`` on the way to a result of ``dtype``, which may be narrower than they are."""
    has_spare = a.dtype == torch.float64 != dtype
    if a.is_cpu or not (has_spare and modes.allows_custom_backward(a, b)):
        return a @ b
    return SlicedProduct.apply(a, b) if _is_slow_at_float64(a.device) else a @ b


def wide_linear(rows: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
    """:func:`wide_product` with ``weight.mT``, for a formula whose gradient does not cancel.

    The two products of the backward pass are then taken as a result of ``dtype`` would have them.
    """
    is_wider = rows.dtype != working_dtype(dtype)
    if is_wider and modes.allows_custom_backward(rows, weight) and modes.needs_grad(rows, weight):
        return _WideLinear.apply(rows, weight, dtype)
    return wide_product(rows, weight.mT, dtype)


class _WideLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return wide_product(rows, weight.mT, dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (rows, weight), (for_rows, for_weight, _) = ctx.saved_tensors, ctx.needs_input_grad
        if not (modes.needs_plain_backward(grad) or modes.is_autocast(grad.device)):
            grad, rows, weight = grad.float(), rows.float(), weight.float()
        return grad @ weight if for_rows else None, grad.mT @ rows if for_weight else None, None


@cache
def _is_slow_at_float64(device: torch.device) -> bool:
    if device.type != "cuda" or not (torch.version.cuda and torch.cuda.is_available()):
        return False
    return torch.cuda.get_device_capability(device) not in _FAST_AT_FLOAT64


class SlicedProduct(torch.autograd.Function):
    """A float64 product from float32 ones (Ozaki et al., 2012).

    The factors are cut into slices of so few bits that float32 multiplies and adds them exactly.
    Only the products of what is left over round, 50 bits below each row's and column's largest.
    """

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        bits = min(11, (24 - (a.shape[-1] - 1).bit_length()) // 2)  # TF32 keeps 11
        rounded = 11 if torch.backends.cuda.matmul.fp32_precision == "tf32" else 24
        count = math.ceil((_BITS - rounded) / max(1, bits))
        if (count + 1) * (count + 2) // 2 > _MOST_PRODUCTS or not (a.numel() and b.numel()):
            return a @ b
        a_scale, a_slices, a_rests = _sliced(a, -1, bits, count)
        b_scale, b_slices, b_rests = _sliced(b, -2, bits, count)
        with torch.autocast(a.device.type, enabled=False):
            left_over = torch.cat([*a_slices, a_rests[-1]], -1) @ torch.cat(b_rests[::-1], -2)
            total = left_over.double()
            for i, own in enumerate(a_slices):
                for other in b_slices[: count - i]:
                    total += own @ other
        return total.mul_(a_scale).mul_(b_scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (a, b), (for_a, for_b) = ctx.saved_tensors, ctx.needs_input_grad
        product = torch.matmul if modes.needs_plain_backward(grad) else SlicedProduct.apply
        return (
            product(grad, b.mT).sum_to_size(a.shape) if for_a else None,
            product(a.mT, grad).sum_to_size(b.shape) if for_b else None,
        )


def _sliced(
    x: Tensor, axis: int, bits: int, count: int
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """A power of two, the slices of x over it, and what is left before each and after the last."""
    scale = x.abs().amax(axis, True).clamp_min(1e-300).log2().ceil().exp2()
    slices, rests = [], [x / scale]
    for k in range(1, count + 1):
        slices.append((rests[-1] * 2.0 ** (k * bits)).round() * 2.0 ** (-k * bits))
        rests.append(rests[-1] - slices[-1])
    return scale, [own.float() for own in slices], [own.float() for own in rests]
