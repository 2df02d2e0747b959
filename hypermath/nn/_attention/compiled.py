"""Attention in a compiled or exported graph, which must choose its route when it runs.

The graph always runs the fused kernels. For far points they get zeros, and the result comes from a
branch that otherwise does nothing. So near points cost what they would without that branch.
"""

from typing import Any

import torch
from torch import Tensor

from ..._core import modes, torch_private
from .bounds import longest_norms, magnification, magnification_limit
from .far import by_differences, far_centroids, far_form
from .products import fused_centroids
from .weights import Options


def can_branch() -> bool:
    """Whether such a graph is being made. Torch cannot save the branches of a strict export."""
    exported = torch_private.is_exporting() and not torch.compiler.is_dynamo_compiling()
    return exported or modes.is_merely_compiled()


def centroids_in_graph(
    options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, rounds: bool
) -> Tensor:
    """If a setting ``rounds`` float32 products, no points are near."""
    worst = magnification(options, longest_norms(options, q, k, v)).max()
    is_far = ~(worst <= (-1 if rounds else magnification_limit(q.dtype, q.dtype)))
    is_causal, scale, c, timed = options.is_causal, options.scale, options.c, options.timed
    scale = scale if isinstance(scale, Tensor) else torch.full_like(c, scale)
    if modes.is_exported():  # another runtime would not know our operator
        result = _exported(options, is_far, scale, c, q, k, v, mask)
    else:
        result = _far_operator(is_far, worst, is_causal, timed, scale, c, q, k, v, mask)
    if rounds:
        return result
    q, k, v = (x.masked_fill(is_far, 0) for x in (q, k, v))
    return torch.where(is_far, result, fused_centroids(options, q, k, v, mask))


def _zeros(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    batch = torch.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    return q.new_zeros(*batch, q.shape[-2], v.shape[-1])


def _exported(options: Options, is_far: Tensor, *tensors: Tensor | None) -> Tensor:
    """``torch.cond`` wants operands that share no memory, and branches of one layout."""
    is_causal, timed, dtype = options.is_causal, options.timed, options.dtype
    operands = [x.clone(memory_format=torch.contiguous_format) for x in tensors if x is not None]

    def branch(scale: Tensor, c: Tensor, q: Tensor, k: Tensor, v: Tensor, *mask: Tensor) -> Tensor:
        inner = Options(is_causal, scale, c, timed, dtype)
        return far_centroids(by_differences, inner, q, k, v, mask[0] if mask else None).flatten()

    def nothing(scale: Tensor, c: Tensor, q: Tensor, k: Tensor, v: Tensor, *mask: Tensor) -> Tensor:
        return _zeros(q, k, v).flatten()

    return torch.cond(is_far, branch, nothing, tuple(operands)).view_as(_zeros(*operands[2:5]))


# CUDA graphs must leave these two out, as they read on the host.
_TAGS = (torch.Tag.cudagraph_unsafe,)


@torch.library.custom_op("hypermath::far_attention", mutates_args=(), tags=_TAGS)
def _far_operator(
    is_far: Tensor,
    worst: Tensor,
    is_causal: bool,
    timed: bool,
    scale: Tensor,
    c: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
) -> Tensor:
    if not is_far:
        return _zeros(q, k, v)
    with torch.no_grad():
        return _far_outside_graph(worst, is_causal, timed, scale, c, q, k, v, mask).contiguous()


def _far_outside_graph(
    worst: Tensor, is_causal: bool, timed: bool, scale: Tensor, c: Tensor, q: Tensor, *rest: Any
) -> Tensor:
    with modes.without_autocast(q.device):
        return far_centroids(
            far_form(float(worst), q), Options(is_causal, scale, c, timed, q.dtype), q, *rest
        )


@torch.library.custom_op("hypermath::far_attention_backward", mutates_args=(), tags=_TAGS)
def _far_operator_backward(
    grad: Tensor,
    is_far: Tensor,
    worst: Tensor,
    is_causal: bool,
    timed: bool,
    inputs: list[Tensor | None],
    needed: list[bool],
) -> list[Tensor]:
    if not is_far:
        return _zero_gradients(grad, is_far, worst, is_causal, timed, inputs, needed)
    with modes.training_mode():  # autograd is off inside an operator
        leaves: list[Any] = [
            x if x is None else x.detach().requires_grad_(need)
            for x, need in zip(inputs, needed, strict=True)
        ]
        result = _far_outside_graph(worst, is_causal, timed, *leaves)
        wanted = [x for x, need in zip(leaves, needed, strict=True) if need]
        found = torch.autograd.grad(result, wanted, grad, materialize_grads=True)
    return [x.clone(memory_format=torch.contiguous_format) for x in found]


def _zero_gradients(*arguments: Any) -> list[Tensor]:
    *_, inputs, needed = arguments
    return [x.new_zeros(x.shape) for x, need in zip(inputs, needed, strict=True) if need]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.numbers = inputs[2:4]
    ctx.save_for_backward(*inputs[:2], *inputs[4:])


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    is_far, worst, *inputs = ctx.saved_tensors
    needed = list(ctx.needs_input_grad[4:])
    found = iter(_far_operator_backward(grad, is_far, worst, *ctx.numbers, inputs, needed))
    return *[None] * 4, *(next(found) if need else None for need in needed)


_far_operator.register_fake(lambda *arguments: _zeros(*arguments[6:9]))
_far_operator_backward.register_fake(_zero_gradients)
_far_operator.register_autograd(_backward, setup_context=_save)
