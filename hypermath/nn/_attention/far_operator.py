"""The operator by which a compiled graph leaves far points to eager code, and else does nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core import modes

Route = Callable[..., Tensor]
"""From ``is_causal``, whether points have a time, and the tensors, which begin with q, k and v."""

_ROUTES: dict[str, Route] = {}
_TAGS = (torch.Tag.cudagraph_unsafe,)  # both operators read on the host


def far_route(name: str) -> Callable[[Route], Route]:
    """An operator takes no function, so it finds the route by this name."""
    return lambda route: _ROUTES.setdefault(name, route)


def zero_result(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    batch = torch.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    return q.new_zeros(*batch, q.shape[-2], v.shape[-1])


@torch.library.custom_op("hypermath::if_far", mutates_args=(), tags=_TAGS)
def if_far(
    is_far: Tensor, route: str, is_causal: bool, timed: bool, tensors: list[Tensor]
) -> Tensor:
    """The route's result, which must have the dtype of q, or else zeros."""
    if not is_far:
        return zero_result(*tensors[:3])
    with torch.no_grad(), modes.without_autocast(is_far.device):
        return _ROUTES[route](is_causal, timed, *tensors).contiguous()


@torch.library.custom_op("hypermath::if_far_backward", mutates_args=(), tags=_TAGS)
def _if_far_backward(
    grad: Tensor,
    is_far: Tensor,
    route: str,
    is_causal: bool,
    timed: bool,
    tensors: list[Tensor],
    needed: list[bool],
) -> list[Tensor]:
    if not is_far:
        return _zero_gradients(tensors, needed)
    # Autograd is off inside an operator.
    with modes.training_mode(), modes.without_autocast(is_far.device):
        leaves = [x.detach().requires_grad_(need) for x, need in zip(tensors, needed, strict=True)]
        result = _ROUTES[route](is_causal, timed, *leaves)
        wanted = [x for x in leaves if x.requires_grad]
        found = torch.autograd.grad(result, wanted, grad, materialize_grads=True)
    return [x.clone(memory_format=torch.contiguous_format) for x in found]


def _zero_gradients(tensors: Sequence[Tensor], needed: Sequence[bool]) -> list[Tensor]:
    return [x.new_zeros(x.shape) for x, need in zip(tensors, needed, strict=True) if need]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    is_far, *ctx.options, tensors = inputs
    ctx.needed = [x.requires_grad for x in tensors]
    ctx.save_for_backward(is_far, *tensors)


def _backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    is_far, *tensors = ctx.saved_tensors
    found = iter(_if_far_backward(grad, is_far, *ctx.options, tensors, ctx.needed))
    return None, None, None, None, [next(found) if need else None for need in ctx.needed]


if_far.register_fake(lambda *arguments: zero_result(*arguments[-1][:3]))
_if_far_backward.register_fake(lambda *arguments: _zero_gradients(*arguments[-2:]))
if_far.register_autograd(_backward, setup_context=_save)
