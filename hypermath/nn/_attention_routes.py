"""Lorentz attention by the fastest route that is exact enough."""

import math

import torch
from torch import Tensor

from .._core import modes
from .._core.devices import read_bounds
from .._core.dtypes import cast, result_dtype, widen, working_dtype
from ._attend import by_products, fused
from ._attention_reach import far, far_form, limit, longest, magnification, rounds_products
from ._attention_traced import can_branch, compiled
from ._attention_weights import (
    Options,
    allows_custom_backward,
    bias_of,
    draw_dropped,
    weights_of,
    without,
)

_WITHOUT_FUSED_DROPOUT = ("cpu",)
_SAFE_RANGE = 40.0  # of the logits. Within it, no weight that dropout leaves can underflow


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | Tensor | None,
    c: Tensor,
    timed: bool,
    exact: bool,
    need_weights: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The centroids, and the weights if they are needed, which takes quadratic memory."""
    dtype = working_dtype(result_dtype(q, k, v))
    q, k, v = (cast(x, dtype) for x in (q, k, v))
    if mask is not None:
        mask = torch.atleast_2d(cast(mask, dtype) if mask.is_floating_point() else mask)
    if is_causal and mask is not None:  # not all of torch's kernels take both
        mask, is_causal = bias_of(mask, True, q, k), False
    scale = 1 / math.sqrt(q.shape[-1] - int(timed)) if scale is None else scale
    options = Options(is_causal, scale, c, timed, dtype)
    if exact:
        with modes.without_autocast(q.device):
            return _exactly(options, q, k, v, mask, dropout_p, need_weights)
    options = options._replace(dropout_p=dropout_p)
    if not (need_weights or _is_plain(options, q, k, v)):
        return fused(options, q, k, v, mask), None
    return by_products(options, q, k, v, bias_of(mask, is_causal, q, k))[:2]


def _is_plain(options: Options, *points: Tensor) -> bool:
    return not (torch.compiler.is_compiling() or allows_custom_backward(options, *points))


def _exactly(
    options: Options,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    given: Tensor | None,
    dropout_p: float,
    need_weights: bool,
) -> tuple[Tensor, Tensor | None]:
    in_graph, bounds = can_branch(), [math.inf]
    if not in_graph:
        bounds = read_bounds(magnification(options, longest(options, q, k, v)))
    explicit = not in_graph and (need_weights or _is_plain(options, q, k, v))
    rounds, worst = rounds_products(q, k, v, given, not explicit), max(bounds)
    is_near = worst <= limit(q.dtype, q.dtype) and not rounds

    mask, own, dropped = given, options, None
    kernel_drops = q.device.type not in _WITHOUT_FUSED_DROPOUT and not explicit
    if is_near and kernel_drops and bounds[0] <= _SAFE_RANGE:
        own = options._replace(dropout_p=dropout_p)
    elif dropout_p:
        dropped, own = draw_dropped(dropout_p, q, k), options._replace(is_causal=False)
        mask = without(dropped, bias_of(given, options.is_causal, q, k))

    form, result = by_products if is_near else far_form(worst, q), None
    if in_graph:
        result = compiled(own, q, k, v, mask, rounds)
    elif not explicit:
        result = fused(own, q, k, v, mask) if is_near else far(form, own, q, k, v, mask)
    if result is not None and not need_weights:
        return result, None

    # A graph leaves all this out unless it uses the weights.
    dtype, (q, k, v) = q.dtype, (x if is_near else widen(x) for x in (q, k, v))
    centroids, weights, logits = form(own, q, k, v, bias_of(mask, own.is_causal, q, k))
    if dropped is not None and need_weights:  # as torch's, they keep their share of the total
        weights = weights_of(logits, bias_of(given, options.is_causal, q, k))
        weights = weights.masked_fill(dropped, 0) / (1 - dropout_p or 1)
    return cast(centroids, dtype) if result is None else result, weights
