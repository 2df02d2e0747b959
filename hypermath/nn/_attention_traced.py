"""Attention in a compiled or exported graph, which must choose its route when it runs.

The graph always runs the fused kernels. For far points they get zeros, and the result comes from a
branch that otherwise does nothing. So near points cost what they would without that branch.
"""

from typing import Any

import torch
from torch import Tensor

from .._core import modes, torch_private
from ._attend import fused
from ._attention_reach import by_differences, far, far_form, limit, magnification
from ._attention_weights import Options


def can_branch() -> bool:
    """Whether such a graph is being made. Torch cannot save the branches of a strict export."""
    exported = torch_private.is_exporting() and not torch.compiler.is_dynamo_compiling()
    return exported or modes.is_merely_compiled()


def compiled(
    options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, rounds: bool
) -> Tensor:
    """If a setting ``rounds`` float32 products, no points are near."""
    worst = magnification(options, q, k, v).max()
    is_far = ~(worst <= (-1 if rounds else limit(q.dtype, q.dtype)))
    is_causal, scale, c, timed = options.is_causal, options.scale, options.c, options.timed
    if modes.is_exported():  # another runtime would not know our operator
        result = _exported(options, is_far, q, k, v, mask)
    else:
        result = _far(is_far, worst, is_causal, timed, scale, c, q, k, v, mask)
    if rounds:
        return result
    q, k, v = (x.masked_fill(is_far, 0) for x in (q, k, v))
    return torch.where(is_far, result, fused(options, q, k, v, mask))


def _zeros(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    batch = torch.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    return q.new_zeros(*batch, q.shape[-2], v.shape[-1])


def _exported(
    options: Options, is_far: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None
) -> Tensor:
    """``torch.cond`` wants operands that share no memory, and branches of one layout."""
    is_causal, scale, c, timed, dtype, _ = options
    operands = [
        x.clone(memory_format=torch.contiguous_format) for x in (c, q, k, v, mask) if x is not None
    ]

    def branch(c: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
        own = Options(is_causal, scale, c, timed, dtype)
        return far(by_differences, own, q, k, v, mask).flatten()

    def nothing(c: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
        return _zeros(q, k, v).flatten()

    return torch.cond(is_far, branch, nothing, tuple(operands)).view_as(_zeros(q, k, v))


# CUDA graphs must leave these two out, as they read on the host.
_TAGS = (torch.Tag.cudagraph_unsafe,)


@torch.library.custom_op("hypermath::far_attention", mutates_args=(), tags=_TAGS)
def _far(
    is_far: Tensor,
    worst: Tensor,
    is_causal: bool,
    timed: bool,
    scale: float,
    c: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
) -> Tensor:
    if not is_far:
        return _zeros(q, k, v)
    with torch.no_grad():
        return _run(worst, is_causal, timed, scale, c, q, k, v, mask).contiguous()


def _run(
    worst: Tensor, is_causal: bool, timed: bool, scale: float, c: Tensor, q: Tensor, *rest: Any
) -> Tensor:
    with modes.without_autocast(q.device):
        return far(
            far_form(float(worst), q), Options(is_causal, scale, c, timed, q.dtype), q, *rest
        )


@torch.library.custom_op("hypermath::far_attention_backward", mutates_args=(), tags=_TAGS)
def _far_backward(
    grad: Tensor,
    is_far: Tensor,
    worst: Tensor,
    is_causal: bool,
    timed: bool,
    scale: float,
    inputs: list[Tensor | None],
    needed: list[bool],
) -> list[Tensor]:
    if not is_far:
        return _zero_gradients(grad, is_far, worst, is_causal, timed, scale, inputs, needed)
    with modes.training_mode():  # autograd is off inside an operator
        leaves: list[Any] = [
            x if x is None else x.detach().requires_grad_(need)
            for x, need in zip(inputs, needed, strict=True)
        ]
        result = _run(worst, is_causal, timed, scale, *leaves)
        wanted = [x for x, need in zip(leaves, needed, strict=True) if need]
        found = torch.autograd.grad(result, wanted, grad, materialize_grads=True)
    return [x.clone(memory_format=torch.contiguous_format) for x in found]


def _zero_gradients(*arguments: Any) -> list[Tensor]:
    *_, inputs, needed = arguments
    return [x.new_zeros(x.shape) for x, need in zip(inputs, needed, strict=True) if need]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.numbers = inputs[2:5]
    ctx.save_for_backward(*inputs[:2], *inputs[5:])


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    is_far, worst, *inputs = ctx.saved_tensors
    needed = list(ctx.needs_input_grad[5:])
    found = iter(_far_backward(grad, is_far, worst, *ctx.numbers, inputs, needed))
    return *[None] * 5, *(next(found) if need else None for need in needed)


_far.register_fake(lambda *arguments: _zeros(*arguments[6:9]))
_far_backward.register_fake(_zero_gradients)
_far.register_autograd(_backward, setup_context=_save)
