"""Attention from matrix products, on torch's fused kernels where it can be.

Minus the squared Lorentzian distance is twice the Minkowski product and a constant, and a centroid
is a weighted sum over its norm. So it is dot-product attention with the times as further columns.
Both cancel: at the radius r, the result is off by about eps cosh² r.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._core import modes
from .._engine import recompute
from .._geometry.hyperboloid import time_of
from .._geometry.means import sum_norm, time_excess
from ._attention_weights import Options, bias_of, weights_of
from ._channels import square_norm

_LARGE, _PARTS = 1 << 18, 8


def by_products(
    options: Options, q: Tensor, k: Tensor, v: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The centroids, and the weights and logits, which take quadratic memory."""
    query, key, value = _with_times(q, k, v, options.c)
    weights, logits = _weights(options, bias, query, key)
    return _centroids(options, weights @ value, v.shape[-1]), weights, logits


def fused(options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """The centroids alone. The kernels have no rule for forward mode or ``torch.func``."""
    return _in_parts(partial(_fused, options), q, k, v, mask)


def _with_times(q: Tensor, k: Tensor, v: Tensor, c: Tensor) -> list[Tensor]:
    """Of one width, as the fused kernels want, which on a GPU is a multiple of 8.

    The keys' times are less the origin's. The softmax ignores that, and at a small c it saves
    digits. The values' column of ones sums the weights.
    """
    key_time, value_time = (time_excess(square_norm(x, -1), c) for x in (k, v))
    width = max(q.shape[-1] + 1, v.shape[-1] + 2)
    width += 0 if q.is_cpu else -width % 8

    def joined(*columns: Tensor) -> Tensor:
        missing = width - sum(x.shape[-1] for x in columns)
        return torch.cat([*columns, columns[0].new_zeros(*columns[0].shape[:-1], missing)], -1)

    return [
        joined(q, -time_of(square_norm(q, -1), c)),
        joined(k, key_time),
        joined(v, value_time, torch.ones_like(value_time)),
    ]


def _centroids(options: Options, sums: Tensor, n: int) -> Tensor:
    if options.dropout_p:  # what is left of the weights may be too little to square
        size = sums.detach()[..., n + 1 : n + 2]
        sums = sums / size.masked_fill(size < torch.finfo(size.dtype).tiny ** 0.5, math.inf)
    space, excess, total, _ = sums.split([n, 1, 1, sums.shape[-1] - n - 2], -1)
    return space * sum_norm(square_norm(space, -1), excess, total, options.c).reciprocal()


def _weights(options: Options, bias: Tensor, query: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
    logits = query @ key.mT * (2 * options.scale)
    weights, p = weights_of(logits, bias), options.dropout_p
    return nn.functional.dropout(weights, p) if p else weights, logits


def _fused(options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    extra = (1,) * (4 - q.dim()) if q.dim() == k.dim() == v.dim() else ()  # they want four axes
    inputs = [x.view(*extra, *x.shape) for x in _with_times(q, k, v, options.c)]
    query, key, value = inputs
    is_causal, scale, _, dropout_p = options
    if mask is not None:
        mask = mask[(None,) * (query.dim() - mask.dim())]
    sums = nn.functional.scaled_dot_product_attention(
        query, key, value, mask, dropout_p, is_causal, scale=2 * scale
    )
    repeatable = not dropout_p and (mask is None or not mask.requires_grad)
    if repeatable and modes.allows_custom_backward(sums) and modes.needs_grad(sums):
        sums = _TwiceDifferentiable.apply(
            lambda q, k, v: _weights(options, bias_of(mask, is_causal, q, k), q, k)[0] @ v,
            sums,
            *inputs,
        )
    return _centroids(options, sums.view(sums.shape[len(extra) :]), v.shape[-1])


class _TwiceDifferentiable(torch.autograd.Function):
    """Passes the fused kernel's result on. Its backward pass has no derivative, so where one is
    wanted, the gradient goes through the plain formula instead."""

    @staticmethod
    def forward(ctx: Any, formula: Callable[..., Tensor], sums: Tensor, *inputs: Tensor) -> Tensor:
        ctx.formula = formula
        ctx.save_for_backward(*inputs)
        return sums.view_as(sums)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if not modes.needs_plain_backward(grad):
            return None, grad, None, None, None
        needed = ctx.needs_input_grad[2:]
        return None, None, *recompute.gradients(ctx.formula, ctx.saved_tensors, needed, grad)


def _in_parts(
    function: Callable[..., Tensor], q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None
) -> Tensor:
    """On the CPU, a few heads or sequences at a time, but enough to keep every thread busy.

    The backward pass then frees one part's copies before it makes the next one's gradients.
    """
    alike = q.dim() > 2 and q.shape[:-2] == k.shape[:-2] == v.shape[:-2]
    if modes.is_traced() or not (alike and q.is_cpu and q.numel() >= _LARGE):
        return function(q, k, v, mask)
    axis = max(range(-q.dim(), -2), key=q.size)
    others = math.prod(q.shape[:-2]) // q.shape[axis]
    size = max(math.ceil(q.shape[axis] / _PARTS), math.ceil(torch.get_num_threads() / others))
    parts = [x.split(size, axis) for x in (q, k, v)]
    masks: Any = [mask] * len(parts[0])
    if mask is not None and mask.dim() >= -axis and mask.shape[axis] > 1:
        masks = mask.split(size, axis)
    return torch.cat([function(*part) for part in zip(*parts, masks, strict=True)], axis)
