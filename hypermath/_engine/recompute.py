"""Gradients that run a formula again in the backward pass, so that only its inputs are kept."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import modes

Results = Tensor | Sequence[Tensor]


def gradients(
    formula: Callable[..., Results],
    inputs: Sequence[Tensor],
    needed: Sequence[bool],
    *grads: Tensor | None,
) -> list[Tensor | None]:
    """Autograd's gradients of ``formula``, which are differentiable if grad mode is on."""
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        inputs = [x.view_as(x) for x in inputs]  # partial, not total, derivatives
        results = formula(*inputs)
    pairs = zip([results] if isinstance(results, Tensor) else results, grads, strict=True)
    live = [(result, grad) for result, grad in pairs if result.requires_grad and grad is not None]
    if not live:
        return [None] * len(inputs)
    outputs, seeds = zip(*live, strict=True)
    wanted = [x for x, need in zip(inputs, needed, strict=True) if need]
    found = iter(
        torch.autograd.grad(outputs, wanted, seeds, create_graph=differentiable, allow_unused=True)
    )
    return [next(found) if need else None for need in needed]


def recomputed(formula: Callable[..., Sequence[Tensor]], *inputs: Tensor) -> Sequence[Tensor]:
    """``formula(*inputs)``, with none of its intermediate results saved.

    ``torch.utils.checkpoint`` does this too, but takes seconds to import its compiler.
    """
    if modes.allows_custom_backward(*inputs) and modes.needs_grad(*inputs):
        return _Recomputed.apply(formula, *inputs)
    return formula(*inputs)


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, formula: Callable[..., Sequence[Tensor]], *inputs: Tensor) -> Any:
        ctx.formula = formula
        ctx.save_for_backward(*inputs)
        ctx.set_materialize_grads(False)
        return formula(*inputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *gradients(ctx.formula, ctx.saved_tensors, ctx.needs_input_grad[1:], *grads)
