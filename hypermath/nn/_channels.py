"""Products along the channels of a feature map, with few full-size temporaries."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, working_dtype
from ._passes import square


def is_channels_last(x: Tensor) -> bool:
    return x.dim() > 2 and x.stride(1) < x.stride(-1)


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    return (
        torch.autocast(device.type, enabled=False) if modes.is_autocast(device) else nullcontext()
    )


def square_norm(x: Tensor, dim: int) -> Tensor:
    """Σ x² along ``dim``, which is kept, in at least float32."""
    x = cast(x, working_dtype(x.dtype))
    if modes.allows_custom_backward(x) and modes.needs_grad(x):
        return _SquareNorm.apply(x, dim)
    return (x * x).sum(dim, keepdim=True)


class _SquareNorm(torch.autograd.Function):
    """Its backward pass is one product, where autograd's takes three full-size temporaries."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, dim: int) -> Tensor:
        ctx.save_for_backward(x)
        return square(x, dim)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * (2 * grad), None
