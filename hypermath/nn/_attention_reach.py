"""Which form of attention is exact enough for given points, and the routes for far ones."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .._core import torch_private
from .._core.devices import largest
from .._core.dtypes import cast, wide_dtype, widen
from .._core.products import wide_product
from .._engine.formula import Formula
from ..manifolds._far_sums import all_distances
from ..manifolds._sums import centroids_of_means
from ._attend import by_products, fused
from ._attention_weights import Options, allows_custom_backward, bias_of, space, weights_of

Form = Callable[[Options, Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]

# The greatest magnification of a product's rounding, by the dtypes of the points and the product.
# Gradients feel its square.
_LIMITS = {
    (torch.float32, torch.float32): 2.0**7,  # up to the radius 3.1
    (torch.float32, torch.float64): 2.0**18,  # 6.9
    (torch.float64, torch.float64): 2.0**10,  # 4.2
}
_BLOCK_PAIRS = 1 << 20


def longest(options: Options, *points: Tensor) -> Tensor:
    """For each tensor, the greatest norm of its space coordinates."""
    norms = [torch.linalg.vector_norm(space(options, x.detach()), dim=-1) for x in points]
    return torch.stack([largest(own) for own in norms])


def magnification(options: Options, lengths: Tensor) -> Tensor:
    """Two bounds on how far products magnify their rounding: the logits' range, and cosh² r.

    They follow from the :func:`longest` query, key and value.
    """
    c, scale = options.c.detach(), options.scale
    scale = scale.detach() if isinstance(scale, Tensor) else torch.full_like(c, scale)
    ranges = _ranges((), wide_dtype(lengths.device), (lengths, c, scale))
    return ranges if ranges.dim() == 1 else torch.stack([largest(x) for x in ranges.unbind(-1)])


@Formula
def _ranges(dtype: torch.dtype, lengths: Tensor, c: Tensor, scale: Tensor) -> Tensor:
    q, k, v = lengths.split(1, -1)
    q_cosh, k_cosh = (1 + c * q * q).sqrt(), (1 + c * k * k).sqrt()
    logits = 2 * scale.abs() * k * (2 * q + k * q_cosh / (1 + k_cosh))
    return torch.cat(torch.broadcast_tensors(logits, 1 + c * v * v), -1)


def limit(points: torch.dtype, products: torch.dtype) -> float:
    return _LIMITS[points, products]


def rounds_products(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, may_be_fused: bool
) -> bool:
    """Whether a setting such as TF32 would round the factors of these products."""
    alike = q.dim() <= 4 and q.shape[:-2] == k.shape[:-2] == v.shape[:-2]
    is_fused = may_be_fused and alike and not (q.is_cpu and mask is not None and mask.requires_grad)
    return q.dtype == torch.float32 and _is_rounding(q.device.type, is_fused)


@torch_private.run_while_tracing
def _is_rounding(device: str, is_fused: bool) -> bool:
    cuda = torch.backends.cuda
    on_cpu = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
    if is_fused and device == "cuda" and cuda.mem_efficient_sdp_enabled():
        return False  # that kernel follows no setting
    if is_fused and device == "cpu" and cuda.flash_sdp_enabled():
        return on_cpu == "bf16" or (on_cpu == "tf32" and torch_private.cpu_has_tf32())
    return cuda.matmul.fp32_precision == "tf32" or on_cpu in ("tf32", "bf16")


def by_differences(
    options: Options, q: Tensor, k: Tensor, v: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """What ``by_products`` gives, in a form that is right at any radius."""
    c, dtype, (q, k, v) = options.c, options.dtype, (space(options, x) for x in (q, k, v))
    logits = all_distances(q, k, c, dtype) * (-options.scale / c)
    weights = weights_of(logits, bias)
    mean = wide_product(weights, v, dtype)
    spread = (weights * all_distances(mean, v, c, dtype)).sum(-1, keepdim=True)
    centroids = centroids_of_means(("hyperboloid", options.timed), v.dtype, (mean, spread, c))
    return centroids, weights, logits


def far_form(worst: float, q: Tensor) -> Form:
    """The cheapest form that is exact enough in the widest dtype."""
    return by_products if worst <= limit(q.dtype, wide_dtype(q.device)) else by_differences


def far(
    form: Form, options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None
) -> Tensor:
    """The centroids by a form in the widest dtype. In eager mode its memory is linear."""
    dtype, (q, k, v) = q.dtype, (widen(x) for x in (q, k, v))
    if not allows_custom_backward(options, q, k, v, mask):
        return cast(_block(form, options, q, k, v, mask, 0), dtype)
    if form is by_products and q.is_cpu:  # no other device has fused kernels in float64
        mask = widen(mask) if mask is not None and mask.is_floating_point() else mask
        return cast(fused(options, q, k, v, mask), dtype)
    batch = math.prod(torch.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2]))
    rows = max(16, _BLOCK_PAIRS * (1 if q.is_cpu else 32) // max(1, batch * k.shape[-2]))
    if rows >= q.shape[-2]:
        return cast(_block(form, options, q, k, v, mask, 0), dtype)
    parts = q.split(rows, -2)
    masks = [mask] * len(parts) if mask is None or mask.shape[-2] == 1 else mask.split(rows, -2)
    run = partial(checkpoint, _block, form, options, use_reentrant=False, preserve_rng_state=False)
    blocks = [
        run(part, k, v, own, place * rows)
        for place, (part, own) in enumerate(zip(parts, masks, strict=True))
    ]
    return cast(torch.cat(blocks, -2), dtype)


def _block(
    form: Form, options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, first: int
) -> Tensor:
    return form(options, q, k, v, bias_of(mask, options.is_causal, q, k, first))[0]
