"""Attention for far points: in the widest dtype, and from differences where products cancel."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..._core.dtypes import cast, wide_dtype, widen
from ..._core.products import wide_product
from ...manifolds._far_sums import all_distances
from ...manifolds._sums import centroids_of_means
from .bounds import magnification_limit
from .products import by_products, fused_centroids
from .weights import Options, allows_custom_backward, bias_of, space_part, weights_of

Form = Callable[[Options, Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
"""From q, k, v and a bias: the centroids, the weights and the logits."""

_BLOCK_PAIRS = 1 << 20


def by_differences(
    options: Options, q: Tensor, k: Tensor, v: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """What ``by_products`` gives, in a form that is right at any radius."""
    c, dtype, (q, k, v) = options.c, options.dtype, (space_part(options, x) for x in (q, k, v))
    logits = all_distances(q, k, c, dtype) * (-options.scale / c)
    weights = weights_of(logits, bias)
    mean = wide_product(weights, v, dtype)
    spread = (weights * all_distances(mean, v, c, dtype)).sum(-1, keepdim=True)
    centroids = centroids_of_means(("hyperboloid", options.timed), v.dtype, (mean, spread, c))
    return centroids, weights, logits


def far_form(worst: float, q: Tensor) -> Form:
    """The cheapest form that is exact enough in the widest dtype."""
    limit = magnification_limit(q.dtype, wide_dtype(q.device))
    return by_products if worst <= limit else by_differences


def far_centroids(
    form: Form, options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None
) -> Tensor:
    """The centroids by a form in the widest dtype. In eager mode its memory is linear."""
    dtype, (q, k, v) = q.dtype, (widen(x) for x in (q, k, v))
    if not allows_custom_backward(options, q, k, v, mask):
        return cast(_block(form, options, q, k, v, mask, 0), dtype)
    if form is by_products and q.is_cpu:  # no other device has fused kernels in float64
        mask = widen(mask) if mask is not None and mask.is_floating_point() else mask
        return cast(fused_centroids(options, q, k, v, mask), dtype)
    batch = math.prod(torch.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2]))
    rows = max(16, _BLOCK_PAIRS * (1 if q.is_cpu else 32) // max(1, batch * k.shape[-2]))
    if rows >= q.shape[-2]:
        return cast(_block(form, options, q, k, v, mask, 0), dtype)
    parts = q.split(rows, -2)
    masks = [mask] * len(parts) if mask is None or mask.shape[-2] == 1 else mask.split(rows, -2)
    run = partial(checkpoint, _block, form, options, use_reentrant=False, preserve_rng_state=False)
    blocks = [
        run(part, k, v, part_mask, place * rows)
        for place, (part, part_mask) in enumerate(zip(parts, masks, strict=True))
    ]
    return cast(torch.cat(blocks, -2), dtype)


def _block(
    form: Form, options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, first: int
) -> Tensor:
    return form(options, q, k, v, bias_of(mask, options.is_causal, q, k, first))[0]
