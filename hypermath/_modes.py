"""What torch is doing to the running code. Every private torch call lives here."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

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
) -> Sequence[Tensor | None]:
    """The gradients of ``formula``, themselves differentiable."""
    if not has_saving_hooks():  # which torch.func refuses
        return tuple(torch.func.vjp(formula, *inputs)[1](grad))
    with torch.enable_grad():
        inputs = [x.view_as(x) for x in inputs]  # partial, not total, derivatives
        result = formula(*inputs)
    wanted = [x for x in inputs if x.requires_grad]
    found = iter(torch.autograd.grad(result, wanted, grad, create_graph=True, allow_unused=True))
    return [next(found) if x.requires_grad else None for x in inputs]


def below_autograd() -> AbstractContextManager[None]:
    """Like ``no_grad``, but calls skip autograd's layer, which is felt on small tensors."""
    return torch._C._AutoDispatchBelowADInplaceOrView()


def has_saving_hooks() -> bool:
    """Whether something, such as checkpointing, manages the tensors saved for the backward pass."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def needs_grad(*tensors: Tensor) -> bool:
    recording = torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
    return recording and any(t.requires_grad for t in tensors)


def is_autocast(device: torch.device) -> bool:
    return device.type != "meta" and torch.is_autocast_enabled(device.type)


def version(tensor: Tensor) -> int:
    """A counter that every in-place change of the tensor raises."""
    return tensor._version
