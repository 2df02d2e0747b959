"""Attention in a compiled or exported graph, which must choose its route when it runs.

The graph always runs the fused kernels. For far points they get zeros, and the result comes from a
branch that otherwise does nothing. So near points cost what they would without that branch.
"""

import torch
from torch import Tensor

from ..._core import modes, torch_private
from .bounds import longest_norms, magnification, magnification_limit
from .far import by_differences, far_centroids, far_form
from .far_operator import far_route, if_far, zero_result
from .products import fused_centroids
from .weights import Options


def can_branch() -> bool:
    """Whether such a graph is being made. Torch cannot save the branches of a strict export."""
    exported = torch_private.is_exporting() and not torch.compiler.is_dynamo_compiling()
    return exported or modes.is_merely_compiled()


def centroids_in_graph(
    options: Options, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, rounds: bool
) -> Tensor:
    """If a setting ``rounds`` float32 products, no points are near."""
    worst = magnification(options, longest_norms(options, q, k, v)).max()
    is_far = ~(worst <= (-1 if rounds else magnification_limit(q.dtype, q.dtype)))
    is_causal, scale, c, timed = options.is_causal, options.scale, options.c, options.timed
    scale = scale if isinstance(scale, Tensor) else torch.full_like(c, scale)
    if modes.is_exported():  # another runtime would not know our operator
        result = _exported(options, is_far, scale, c, q, k, v, mask)
    else:
        tensors = [q, k, v, c, scale, worst] + ([] if mask is None else [mask])
        result = if_far(is_far, "softmax", is_causal, timed, tensors)
    if rounds:
        return result
    q, k, v = (x.masked_fill(is_far, 0) for x in (q, k, v))
    return torch.where(is_far, result, fused_centroids(options, q, k, v, mask))


def _exported(options: Options, is_far: Tensor, *tensors: Tensor | None) -> Tensor:
    """``torch.cond`` wants operands that share no memory, and branches of one layout."""
    is_causal, timed, dtype = options.is_causal, options.timed, options.dtype
    operands = [x.clone(memory_format=torch.contiguous_format) for x in tensors if x is not None]

    def branch(scale: Tensor, c: Tensor, q: Tensor, k: Tensor, v: Tensor, *mask: Tensor) -> Tensor:
        inner = Options(is_causal, scale, c, timed, dtype)
        return far_centroids(by_differences, inner, q, k, v, mask[0] if mask else None).flatten()

    def nothing(scale: Tensor, c: Tensor, q: Tensor, k: Tensor, v: Tensor, *mask: Tensor) -> Tensor:
        return zero_result(q, k, v).flatten()

    return torch.cond(is_far, branch, nothing, tuple(operands)).view_as(zero_result(*operands[2:5]))


@far_route("softmax")
def _outside_graph(is_causal: bool, timed: bool, *tensors: Tensor) -> Tensor:
    q, k, v, c, scale, worst, *mask = tensors
    options = Options(is_causal, scale, c, timed, q.dtype)
    return far_centroids(far_form(float(worst), q), options, q, k, v, mask[0] if mask else None)
