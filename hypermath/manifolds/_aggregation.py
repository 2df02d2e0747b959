"""Many centroids of the same points, from one product in the widest dtype."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._core.checks import check_broadcast, check_floating
from .._core.dtypes import cast, result_dtype, wide_dtype, widen
from .._engine.weighted import dense_sums, sparse_sums
from .._geometry.means import sum_norm, time_excess
from ._arguments import require_weights
from ._model import Model

Sums = Callable[[Tensor], tuple[Tensor, Tensor]]


def centroids(manifold: Model, x: Tensor, sums: Sums) -> Tensor:
    """``sums(rows)`` weighs one row a point, and says which sums have a negative weight."""
    dtype, c = result_dtype(x), manifold.c
    space = manifold._chart.lift(manifold._algebra(wide_dtype(x.device)), widen(x))
    excess = time_excess(_square(space), c)
    totals, negative = sums(torch.cat([space, excess, torch.ones_like(excess)], -1))
    size = totals[..., -1:].detach().masked_fill(negative, torch.nan)  # no square may underflow
    space, excess, total = (totals / size.masked_fill(size == 0, 1)).split(
        [space.shape[-1], 1, 1], -1
    )
    # A quotient's gradient would take more passes over the coordinates than a product's.
    space = space * sum_norm(_square(space), excess, total, c).reciprocal()
    return cast(manifold._chart.lower(manifold._algebra(dtype), space), dtype)


def _square(x: Tensor) -> Tensor:
    return (x * x).sum(-1, keepdim=True)


def aggregate(manifold: Model, weights: Tensor, x: Tensor) -> Tensor:
    check_floating("aggregate", "weights", weights, 2)
    check_floating("aggregate", "x", x, 2)
    manifold._check("aggregate", {"x": x})
    if weights.shape[-1] != x.shape[-2]:
        raise ValueError(
            "aggregate: weights (..., Q, K) need a column for each of the points (..., K, n); got "
            f"the shapes {tuple(weights.shape)} and {tuple(x.shape)}"
        )
    check_broadcast("aggregate", {"weights": weights, "x": x}, 2)
    if weights.layout == torch.strided:
        require_weights("aggregate", "weights", weights)
        return centroids(manifold, x, lambda rows: dense_sums(weights, rows))
    entries = weights.to_sparse_coo().coalesce()
    if entries.dense_dim():
        raise ValueError("aggregate: sparse weights must be sparse on every axis")
    require_weights("aggregate", "weights.values()", entries.values())
    return centroids(manifold, x, lambda rows: _batched_sums(entries, rows))


def _batched_sums(entries: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The weights' batch becomes the blocks of one matrix, and any other joins the columns."""
    *batch, height, width = entries.shape
    leading = torch.broadcast_shapes(tuple(batch), rows.shape[:-2])
    batch = [1] * (len(leading) - len(batch)) + batch
    shared = [axis for axis, size in enumerate(batch) if size == 1]
    ends = list(range(-len(shared), 0))
    rows = rows.expand(*leading, -1, -1).movedim(shared, ends)
    own, indices = len(leading) - len(shared), entries.indices()
    block = indices.new_zeros(indices.shape[1])
    for size, index in zip(entries.shape[:-2], indices):
        block = block * size + index
    places = torch.stack([block * height + indices[-2], block * width + indices[-1]])
    flat = rows.flatten(0, own).flatten(1)
    sums, negative = sparse_sums(places, entries.values(), flat, math.prod(batch) * height)
    sums = sums.view(*rows.shape[:own], height, *rows.shape[own + 1 :]).movedim(ends, shared)
    return sums, negative.view(*batch, height, 1)
