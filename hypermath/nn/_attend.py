"""Lorentz attention on space coordinates, on torch's fused kernels.

Minus the squared Lorentzian distance is twice the Minkowski product and a constant, and a centroid
is a weighted sum over its norm. So it is dot-product attention with the times as further columns.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._core import modes
from .._core.dtypes import cast, result_dtype, working_dtype
from .._engine import recompute
from .._geometry.hyperboloid import time_of
from .._geometry.means import sum_norm, time_excess
from ._channels import square_norm, without_autocast

_LARGE, _PARTS = 1 << 18, 8


class _Options(NamedTuple):
    dropout_p: float
    is_causal: bool
    scale: float  # of the Minkowski product
    c: Tensor


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    c: Tensor,
    need_weights: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The centroids, and the weights if they are needed, which takes quadratic memory."""
    dtype = working_dtype(result_dtype(q, k, v))
    q, k, v = (cast(x, dtype) for x in (q, k, v))
    if mask is not None:
        mask = torch.atleast_2d(cast(mask, dtype) if mask.is_floating_point() else mask)
    if is_causal and mask is not None:  # not all of torch's kernels take both
        mask, is_causal = _bias(mask, True, q, k), False
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    options = _Options(dropout_p, is_causal, 2 * scale, c)
    # The fused kernels have no rule for forward mode or torch.func.
    plain = need_weights or not (
        torch.compiler.is_compiling() or modes.allows_custom_backward(q, k, v, c)
    )
    with without_autocast(q.device):
        if not plain:
            return _in_parts(partial(_fused, options), q, k, v, mask), None
        query, key, value = _with_times(q, k, v, c)
        weights = _weights(options, mask, query, key)
        return _centroids(weights @ value, v.shape[-1], c), weights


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


def _centroids(sums: Tensor, n: int, c: Tensor) -> Tensor:
    space, excess, total, _ = sums.split([n, 1, 1, sums.shape[-1] - n - 2], -1)
    return space * sum_norm(square_norm(space, -1), excess, total, c).reciprocal()


def _bias(mask: Tensor | None, is_causal: bool, q: Tensor, k: Tensor) -> Tensor:
    """What the masks add to the logits."""
    bias = q.new_zeros(q.shape[-2], k.shape[-2])
    if is_causal:
        bias = bias.masked_fill(torch.ones_like(bias, dtype=torch.bool).triu(1), -math.inf)
    if mask is None:
        return bias
    return bias + mask if mask.is_floating_point() else torch.where(mask, bias, -math.inf)


def _weights(options: _Options, mask: Tensor | None, query: Tensor, key: Tensor) -> Tensor:
    bias = _bias(mask, options.is_causal, query, key)
    blind = bias.isneginf().all(-1, keepdim=True)
    logits = query @ key.mT * options.scale + bias.masked_fill(blind, 0)
    weights = logits.softmax(-1).masked_fill(blind, 0)
    return nn.functional.dropout(weights, options.dropout_p) if options.dropout_p else weights


def _fused(options: _Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    extra = (1,) * (4 - q.dim()) if q.dim() == k.dim() == v.dim() else ()  # they want four axes
    inputs = [x.view(*extra, *x.shape) for x in _with_times(q, k, v, options.c)]
    query, key, value = inputs
    dropout_p, is_causal, scale, c = options
    sums = nn.functional.scaled_dot_product_attention(
        query, key, value, mask, dropout_p, is_causal, scale=scale
    )
    repeatable = not dropout_p and (mask is None or not mask.requires_grad)
    if repeatable and modes.allows_custom_backward(sums) and modes.needs_grad(sums):
        sums = _TwiceDifferentiable.apply(
            lambda q, k, v: _weights(options, mask, q, k) @ v, sums, *inputs
        )
    return _centroids(sums.view(sums.shape[len(extra) :]), v.shape[-1], c)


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
