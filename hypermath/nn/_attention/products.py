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

from ..._core import modes
from ..._core.dtypes import cast, product_dtype
from ..._core.products import wide_product
from ..._engine import recompute
from ..._engine.formula import Formula
from ..._geometry import attention
from ...manifolds._sums import centroids_of_sums, summands
from .weights import Options, bias_of, weights_of

_LARGE, _PARTS = 1 << 19, 8


def by_products(
    options: Options, q: Tensor, k: Tensor, v: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The centroids, and the weights and logits, which take quadratic memory."""
    sums, weights, logits = _sums(options, bias, *_rows(options, q, k, v))
    return centroids_like(options, sums, v), weights, logits


def fused_centroids(
    options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None
) -> Tensor:
    """The centroids alone. The kernels have no rule for forward mode or ``torch.func``."""
    if any(isinstance(x, Tensor) and x.dim() for x in (options.scale, options.c)):
        return _fused_at_once(options, q, k, v, mask)
    return _in_parts(partial(_fused_at_once, options), q, k, v, mask)


def row_width(q: Tensor, v: Tensor, timed: bool) -> int:
    """One for all three factors, as the fused kernels want. On a GPU it is a multiple of 8."""
    width = max(q.shape[-1] + 1, v.shape[-1] + 2) - int(timed)
    return int(width + (0 if q.is_cpu else -width % 8))


def _rows(options: Options, q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
    """The factors of the two products: the points with their times as further columns."""
    c, timed, dtype = options.c, options.timed, product_dtype(q.dtype, q.device)
    width = row_width(q, v, timed)
    return [
        query_rows(options, q, width, dtype),
        _logit_rows((timed, width, False), dtype, (k, c)),
        summands(("hyperboloid", timed, width), dtype, (v, c)),
    ]


def query_rows(options: Options, q: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    """Their factor of the logits. It takes in a tensor scale, which torch's kernels refuse."""
    scales = [options.scale] if isinstance(options.scale, Tensor) else []
    return _logit_rows((options.timed, width, True), dtype, [q, options.c, *scales])


def _product_scale(options: Options) -> float:
    """What :func:`query_rows` leaves of the factor on the Minkowski product."""
    return 2.0 if isinstance(options.scale, Tensor) else 2 * options.scale


@Formula
def _logit_rows(
    dtype: torch.dtype,
    timed: bool,
    width: int,
    is_query: bool,
    x: Tensor,
    c: Tensor,
    scale: Tensor | None = None,
) -> Tensor:
    row = (attention.query_row if is_query else attention.key_row)(x[..., 1:] if timed else x, c)
    return nn.functional.pad(row if scale is None else row * scale, (0, width - row.shape[-1]))


def centroids_like(options: Options, sums: Tensor, v: Tensor) -> Tensor:
    least = torch.finfo(sums.dtype).tiny ** 0.5  # dropout may leave less, whose slope overflows
    layout = "hyperboloid", options.timed, int(v.shape[-1]) - int(options.timed), least
    return centroids_of_sums(layout, v.dtype, (sums, options.c))


def _sums(
    options: Options, bias: Tensor, query: Tensor, key: Tensor, value: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    logits = wide_product(query, key.mT, options.dtype) * _product_scale(options)
    weights, p = weights_of(logits, bias), options.dropout_p
    weights = nn.functional.dropout(weights, p) if p else weights
    return wide_product(cast(weights, value.dtype), value, options.dtype), weights, logits


def _fused_at_once(
    options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None
) -> Tensor:
    extra = (1,) * (4 - q.dim()) if q.dim() == k.dim() == v.dim() else ()  # they want four axes
    inputs = [x.view(*extra, *x.shape) if extra else x for x in _rows(options, q, k, v)]
    sums = fused_sums(options, *inputs, mask=mask)
    return centroids_like(options, sums.view(sums.shape[len(extra) :]) if extra else sums, v)


def fused_sums(options: Options, *factors: Tensor, mask: Tensor | None) -> Tensor:
    """The weighted sums, from the queries, keys and values with their times."""
    query, key, value = factors
    is_causal, dropout_p = options.is_causal, options.dropout_p
    if mask is not None:
        mask = mask[(None,) * (query.dim() - mask.dim())]
    sums = nn.functional.scaled_dot_product_attention(
        query, key, value, mask, dropout_p, is_causal, scale=_product_scale(options)
    )
    repeatable = not dropout_p and (mask is None or not mask.requires_grad)
    if repeatable and modes.allows_custom_backward(sums) and modes.needs_grad(sums):
        sums = _TwiceDifferentiable.apply(
            lambda q, k, v: _sums(options, bias_of(mask, is_causal, q, k), q, k, v)[0],
            sums,
            *factors,
        )
    return sums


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
