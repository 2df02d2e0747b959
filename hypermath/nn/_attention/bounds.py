"""Whether attention from matrix products is exact enough for given points."""

import torch
from torch import Tensor

from ..._core import torch_private
from ..._core.devices import largest
from ..._core.dtypes import wide_dtype
from ..._engine.formula import Formula
from ..._geometry import attention
from .weights import Options, space_part

# The greatest magnification of a product's rounding, by the dtypes of the points and the product.
# Gradients feel its square.
_LIMITS = {
    (torch.float32, torch.float32): 2.0**7,  # up to the radius 3.1
    (torch.float32, torch.float64): 2.0**18,  # 6.9
    (torch.float64, torch.float64): 2.0**10,  # 4.2
}


def longest_norms(options: Options, *points: Tensor) -> Tensor:
    """For each tensor, the greatest norm of its space coordinates."""
    norms = [torch.linalg.vector_norm(space_part(options, x.detach()), dim=-1) for x in points]
    return torch.stack([largest(part) for part in norms])


def magnification(options: Options, lengths: Tensor) -> Tensor:
    """Two bounds on how far products magnify their rounding: the logits' range, and cosh² r.

    They follow from the :func:`longest_norms` of the queries, the keys and the values.
    """
    c, scale = options.c.detach(), options.scale
    scale = scale.detach() if isinstance(scale, Tensor) else torch.full_like(c, scale)
    ranges = _magnifications((), wide_dtype(lengths.device), (lengths, c, scale))
    return ranges if ranges.dim() == 1 else torch.stack([largest(x) for x in ranges.unbind(-1)])


@Formula
def _magnifications(dtype: torch.dtype, lengths: Tensor, c: Tensor, scale: Tensor) -> Tensor:
    q, k, v = lengths.split(1, -1)
    bounds = attention.logit_range(q, k, scale, c), 1 + c * v * v
    return torch.cat(torch.broadcast_tensors(*bounds), -1)


def magnification_limit(points: torch.dtype, products: torch.dtype) -> float:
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
