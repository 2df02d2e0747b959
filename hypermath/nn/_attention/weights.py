"""What every form of attention shares: its options, its masks, and the softmax."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core import modes

_VANISHING = -745.0  # the exponential of anything less is 0, even in float64


class Options(NamedTuple):
    is_causal: bool
    scale: float | Tensor  # of the squared Lorentzian distance
    c: Tensor  # like a tensor scale, it is one number, or has the shape (..., 1, 1)
    timed: bool  # whether the points, and so the results, have a time
    dtype: torch.dtype  # what the results are rounded to in the end
    dropout_p: float = 0.0  # of the weights themselves, as torch's kernels drop them


def allows_custom_backward(options: Options, *tensors: Tensor | None) -> bool:
    """For these tensors, and those among the options."""
    given = *tensors, options.scale, options.c
    return modes.allows_custom_backward(*[x for x in given if isinstance(x, Tensor)])


def space_part(options: Options, x: Tensor) -> Tensor:
    return x[..., 1:] if options.timed else x


def causal_offset(owner: str, mask: Tensor | None, queries: int, keys: int) -> int | None:
    """For torch's ``CausalBias``, the place of the first query among the keys.

    It is known by its attributes, since its module imports the whole compiler.
    """
    bias: Any = mask
    if not hasattr(bias, "seq_len_kv"):
        return None
    if (bias.seq_len_q, bias.seq_len_kv) != (queries, keys):
        raise ValueError(
            f"{owner}: attn_mask is causal for {bias.seq_len_q} queries and {bias.seq_len_kv} "
            f"keys, and there are {queries} and {keys}"
        )
    return keys - queries if bias.variant.name == "LOWER_RIGHT" else 0


def for_each_head(x: Tensor, heads: int) -> Tensor:
    """Grouped keys or values, repeated for the heads of queries that share them."""
    return x if x.shape[-3] == heads else x.repeat_interleave(heads // x.shape[-3], -3)


def bias_of(mask: Tensor | None, is_causal: bool, q: Tensor, k: Tensor, first: int = 0) -> Tensor:
    """What the masks add to the logits, for queries that start at the place ``first``."""
    bias = q.new_zeros(q.shape[-2], k.shape[-2])
    if is_causal:
        bias = bias.masked_fill(torch.ones_like(bias, dtype=torch.bool).triu(1 + first), -math.inf)
    if mask is None:
        return bias
    return bias + mask if mask.is_floating_point() else torch.where(mask, bias, -math.inf)


def weights_of(logits: Tensor, bias: Tensor) -> Tensor:
    """The softmax, with zeros for a query that may look nowhere."""
    blind = bias.isneginf().all(-1, keepdim=True)
    return (logits + bias.masked_fill(blind, 0)).softmax(-1).masked_fill(blind, 0)


def draw_dropped(p: float, q: Tensor, k: Tensor) -> Tensor:
    """The pairs that dropout leaves out. One seed gives the same ones in every dtype."""
    shape = *torch.broadcast_shapes(q.shape[:-2], k.shape[:-2]), q.shape[-2], k.shape[-2]
    return torch.rand(shape, dtype=torch.float32, device=q.device) < p


def with_dropout(dropped: Tensor, bias: Tensor) -> Tensor:
    """Dropout as a mask. A centroid ignores its weights' total, and so these cannot underflow.

    A key behind a finite mask such as -1e9 stays hidden when all the others are dropped.
    """
    if bias.shape[-1]:
        bias = bias.masked_fill(bias - bias.amax(-1, keepdim=True) < _VANISHING, -math.inf)
    return torch.where(dropped, -math.inf, bias)
