"""What torch is doing to the running code. Every private torch call lives here."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_traced() -> bool:
    """Whether values are out of reach: under compile, export, tracing or ``torch.func``."""
    return (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch.jit.is_tracing()
    )


def allows_custom_backward(*tensors: Tensor) -> bool:
    """Whether an ``autograd.Function`` without ``jvp`` or ``vmap`` rules gives right answers."""
    if is_traced():
        return False
    return forward_ad._current_level < 0 or all(
        forward_ad.unpack_dual(tensor).tangent is None for tensor in tensors
    )


def is_differentiable(tensor: Tensor) -> bool:
    """Whether derivatives of any kind may be taken through this tensor."""
    return tensor.requires_grad or not allows_custom_backward(tensor)


def needs_plain_backward(grad: Tensor) -> bool:
    """Whether this backward pass is itself differentiated or batched."""
    return (
        torch.is_grad_enabled()
        or not allows_custom_backward(grad)
        or torch._C._functorch.is_legacy_batchedtensor(grad)
    )


def plain_backward(
    formula: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor
) -> tuple[Tensor, ...]:
    """The gradients of ``formula``, themselves differentiable."""
    return tuple(torch.func.vjp(formula, *inputs)[1](grad))


def needs_grad(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(t.requires_grad for t in tensors)


def is_autocast(device: torch.device) -> bool:
    return device.type != "meta" and torch.is_autocast_enabled(device.type)


def version(tensor: Tensor) -> int:
    """A counter that every in-place change of the tensor raises."""
    return tensor._version
