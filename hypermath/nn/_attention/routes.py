"""Lorentz attention by the fastest route that is exact enough."""

import math

import torch
from torch import Tensor

from ..._core import modes
from ..._core.devices import read_bounds
from ..._core.dtypes import cast, result_dtype, widen, working_dtype
from .bounds import longest_norms, magnification, magnification_limit, rounds_products
from .compiled import can_branch, centroids_in_graph
from .far import far_centroids, far_form
from .products import by_products, fused_centroids
from .weights import (
    Options,
    allows_custom_backward,
    bias_of,
    draw_dropped,
    weights_of,
    with_dropout,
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
    if not (need_weights or _needs_plain_code(options, q, k, v)):
        return fused_centroids(options, q, k, v, mask), None
    return by_products(options, q, k, v, bias_of(mask, is_causal, q, k))[:2]


def _needs_plain_code(options: Options, *points: Tensor) -> bool:
    return not (torch.compiler.is_compiling() or allows_custom_backward(options, *points))


def _exactly(
    options: Options,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    given_mask: Tensor | None,
    dropout_p: float,
    need_weights: bool,
) -> tuple[Tensor, Tensor | None]:
    in_graph, bounds = can_branch(), [math.inf]
    if not in_graph:
        bounds = read_bounds(magnification(options, longest_norms(options, q, k, v)))
    is_unfused = not in_graph and (need_weights or _needs_plain_code(options, q, k, v))
    rounds, worst = rounds_products(q, k, v, given_mask, not is_unfused), max(bounds)
    is_near = worst <= magnification_limit(q.dtype, q.dtype) and not rounds

    # Dropout is left to the kernels where that is safe, and else becomes a part of the mask.
    mask, actual, dropped = given_mask, options, None
    kernel_drops = q.device.type not in _WITHOUT_FUSED_DROPOUT and not is_unfused
    if is_near and kernel_drops and bounds[0] <= _SAFE_RANGE:
        actual = options._replace(dropout_p=dropout_p)
    elif dropout_p:
        dropped, actual = draw_dropped(dropout_p, q, k), options._replace(is_causal=False)
        mask = with_dropout(dropped, bias_of(given_mask, options.is_causal, q, k))

    form, result = by_products if is_near else far_form(worst, q), None
    if in_graph:
        result = centroids_in_graph(actual, q, k, v, mask, rounds)
    elif is_near and not is_unfused:
        result = fused_centroids(actual, q, k, v, mask)
    elif not is_unfused:
        result = far_centroids(form, actual, q, k, v, mask)
    if result is not None and not need_weights:
        return result, None

    # A graph leaves all this out unless it uses the weights.
    dtype, (q, k, v) = q.dtype, (x if is_near else widen(x) for x in (q, k, v))
    centroids, weights, logits = form(actual, q, k, v, bias_of(mask, actual.is_causal, q, k))
    if dropped is not None and need_weights:  # as torch's, they keep their share of the total
        weights = weights_of(logits, bias_of(given_mask, options.is_causal, q, k))
        weights = weights.masked_fill(dropped, 0) / (1 - dropout_p or 1)
    return cast(centroids, dtype) if result is None else result, weights
