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
from .._core.dtypes import cast, product_dtype
from .._core.products import wide_product
from .._engine import recompute
from .._engine.formula import Formula
from .._geometry.hyperboloid import time_of
from .._geometry.means import time_excess
from ..manifolds.internal import centroids_of_sums, summands
from ._attention_weights import Options, bias_of, weights_of

_LARGE, _PARTS = 1 << 18, 8


def by_products(
    options: Options, q: Tensor, k: Tensor, v: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The centroids, and the weights and logits, which take quadratic memory."""
    sums, weights, logits = _sums(options, bias, *_with_times(options, q, k, v))
    return _centroids(options, sums, v), weights, logits


def fused(options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """The centroids alone. The kernels have no rule for forward mode or ``torch.func``."""
    return _in_parts(partial(_fused, options), q, k, v, mask)


def _with_times(options: Options, q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
    """Of one width, as the fused kernels want, which on a GPU is a multiple of 8."""
    c, timed, dtype = options.c, options.timed, product_dtype(q.dtype, q.device)
    width = max(q.shape[-1] + 1, v.shape[-1] + 2) - int(timed)
    width = int(width + (0 if q.is_cpu else -width % 8))
    return [
        _factor((timed, width, True), dtype, (q, c)),
        _factor((timed, width, False), dtype, (k, c)),
        summands(("hyperboloid", timed, width), dtype, (v, c)),
    ]


@Formula
def _factor(
    dtype: torch.dtype, timed: bool, width: int, is_query: bool, x: Tensor, c: Tensor
) -> Tensor:
    """A key's time is less the origin's. The softmax ignores that, and it saves digits."""
    space = x[..., 1:] if timed else x
    square = (space * space).sum(-1, True)
    row = torch.cat([space, -time_of(square, c) if is_query else time_excess(square, c)], -1)
    return nn.functional.pad(row, (0, width - row.shape[-1]))


def _centroids(options: Options, sums: Tensor, v: Tensor) -> Tensor:
    least = torch.finfo(sums.dtype).tiny ** 0.5  # dropout may leave less, whose slope overflows
    own = "hyperboloid", options.timed, int(v.shape[-1]) - options.timed, least
    return centroids_of_sums(own, v.dtype, (sums, options.c))


def _sums(
    options: Options, bias: Tensor, query: Tensor, key: Tensor, value: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    logits = wide_product(query, key.mT, options.dtype) * (2 * options.scale)
    weights, p = weights_of(logits, bias), options.dropout_p
    weights = nn.functional.dropout(weights, p) if p else weights
    return wide_product(cast(weights, value.dtype), value, options.dtype), weights, logits


def _fused(options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    extra = (1,) * (4 - q.dim()) if q.dim() == k.dim() == v.dim() else ()  # they want four axes
    inputs = [x.view(*extra, *x.shape) if extra else x for x in _with_times(options, q, k, v)]
    query, key, value = inputs
    is_causal, dropout_p = options.is_causal, options.dropout_p
    if mask is not None:
        mask = mask[(None,) * (query.dim() - mask.dim())]
    sums = nn.functional.scaled_dot_product_attention(
        query, key, value, mask, dropout_p, is_causal, scale=2 * options.scale
    )
    repeatable = not dropout_p and (mask is None or not mask.requires_grad)
    if repeatable and modes.allows_custom_backward(sums) and modes.needs_grad(sums):
        sums = _TwiceDifferentiable.apply(
            lambda q, k, v: _sums(options, bias_of(mask, is_causal, q, k), q, k, v)[0],
            sums,
            *inputs,
        )
    return _centroids(options, sums.view(sums.shape[len(extra) :]) if extra else sums, v)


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
