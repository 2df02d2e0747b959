"""Gradients that run a formula again in the backward pass, so that only its inputs are kept."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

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
