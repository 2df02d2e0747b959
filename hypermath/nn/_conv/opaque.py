"""A convolution that ``torch.compile`` leaves as it is.

On the CPU, the compiler gives every convolution its channels last, and then copies each image back
for our kernels and forth again. Those copies take longer than the convolution.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core import modes
from .windows import Size, per_axis

_library = torch.library.Library("hypermath", "FRAGMENT")
_library.define("conv2d(Tensor x, Tensor weight, Tensor? bias, int[] window) -> Tensor")
_library.define(
    "conv2d_backward(Tensor grad, Tensor x, Tensor weight, int[] window, bool for_x) -> Tensor[]"
)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    groups: int,
    stride: Size,
    padding: Size | str,
    dilation: Size,
) -> Tensor:
    """``torch.conv2d``."""
    if modes.is_merely_compiled() and x.is_cpu and x.dim() == 4 and x.is_contiguous():
        is_plain = not modes.is_autocast(x.device) and modes.records_kernels(x, weight)
        if is_plain and not isinstance(padding, str):
            window = [*per_axis(stride, 2), *per_axis(padding, 2), *per_axis(dilation, 2), groups]
            return torch.ops.hypermath.conv2d(x, weight, bias, window)
    return torch.conv2d(x, weight, bias, stride, padding, dilation, groups)


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None, window: Sequence[int]) -> Tensor:
    result = torch.conv2d(x, weight, bias, window[:2], window[2:4], window[4:6], window[6])
    return _in_order(result)


def _backward(
    grad: Tensor, x: Tensor, weight: Tensor, window: Sequence[int], for_x: bool
) -> list[Tensor]:
    options = window[:2], window[2:4], window[4:6], False, [0, 0], window[6], [for_x, True, False]
    by_x, by_weight, _ = torch.ops.aten.convolution_backward(grad, x, weight, None, *options)
    return [_in_order(own) for own in ([by_weight, by_x] if for_x else [by_weight])]


def _in_order(x: Tensor) -> Tensor:
    """With the strides that the compiler is promised, on axes of size 1 too."""
    return x.contiguous().view(-1).view(x.shape).detach()


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    x, weight, _, ctx.window = inputs
    ctx.save_for_backward(x, weight)


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    for_x, _, for_bias, _ = ctx.needs_input_grad
    found = torch.ops.hypermath.conv2d_backward(grad, *ctx.saved_tensors, ctx.window, for_x)
    return found[1] if for_x else None, found[0], grad.sum((0, 2, 3)) if for_bias else None, None


for _name, _function in (("conv2d", _forward), ("conv2d_backward", _backward)):
    _library.impl(_name, _function, "CPU")
    torch.library.register_fake(f"hypermath::{_name}", _function, lib=_library)
torch.library.register_autograd(
    "hypermath::conv2d", _differentiate, setup_context=_save, lib=_library
)
