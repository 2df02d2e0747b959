"""Many centroids of the same points, from one product in the widest dtype."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .._core.checks import check_broadcast, check_floating
from .._core.devices import largest, read_bounds
from .._core.dtypes import result_dtype, wide_dtype
from .._core.validation import is_validating
from .._engine.weighted import dense_sums, sparse_sums
from ._arguments import as_column, require_weights
from ._far_sums import all_distances, paired_distances
from ._model import Model
from ._sums import centroids_of_means, centroids_of_sums, summands

SumRows = Callable[[Tensor], tuple[Tensor, Tensor]]
SumDistances = Callable[[Tensor, Tensor, Tensor], Tensor]

_NEAR = 2.0**10  # the sinh² r up to which sums alone serve points of the widest dtype


def centroids(manifold: Model, x: Tensor, sums: SumRows, spreads: SumDistances) -> Tensor:
    """``sums(rows)`` weighs one row a point, and says which sums have a negative weight.

    ``spreads(c, means, points)`` weighs the points' distances to each mean.
    """
    dtype, n = result_dtype(x), manifold._dimension(x.shape[-1])
    model = manifold._chart.name, manifold.store_time
    c = manifold._algebra_at(x, "aggregate", 2).c
    rows = summands((*model, n + 2), wide_dtype(x.device), (x, c))
    totals, negative = sums(rows)
    if x.dtype != rows.dtype or _are_near(rows[..., n : n + 1], c):
        return centroids_of_sums((*model, n, 0.0), dtype, (totals, c, negative))
    total = totals[..., -1:]
    total = total.masked_fill(total == 0, 1).masked_fill(negative, torch.nan)
    mean = totals[..., :n] / total
    return centroids_of_means(model, dtype, (mean, spreads(c, mean, rows[..., :n]) / total, c))


def _are_near(time_excess: Tensor, c: Tensor) -> bool:
    return max(read_bounds(largest(time_excess * c.sqrt()))) <= math.sqrt(1 + _NEAR) - 1


def edge_spreads(
    places: Tensor, weights: Tensor, c: Tensor, means: Tensor, points: Tensor
) -> Tensor:
    """For weights at the ``(2, E)`` places of a matrix, with its rows and columns on axis 0."""
    distances = paired_distances(means[places[0]], points[places[1]], c)
    terms = distances * weights.view(-1, *[1] * (distances.dim() - 1))
    return torch.zeros_like(means[..., :1]).index_add(0, places[0], terms)


def _dense_spreads(weights: Tensor, c: Tensor, means: Tensor, points: Tensor) -> Tensor:
    return (weights * all_distances(means, points, c, points.dtype)).sum(-1, keepdim=True)


def aggregate(manifold: Model, weights: Tensor, x: Tensor) -> Tensor:
    check_floating("aggregate", "weights", weights, 2)
    manifold._check_shapes("aggregate", {"x": x}, trailing=2)
    if is_validating():
        manifold._require_c("aggregate")
        manifold._require_points("aggregate", "x", x, 2)
    if weights.shape[-1] != x.shape[-2]:
        raise ValueError(
            "aggregate: weights (..., Q, K) need a column for each of the points (..., K, n); got "
            f"the shapes {tuple(weights.shape)} and {tuple(x.shape)}"
        )
    check_broadcast("aggregate", {"weights": weights, "x": x}, 2)
    if manifold._has_many_c():  # one for each set of points
        c = as_column("aggregate", manifold._c_beside(x), {"weights": weights, "x": x}, 2)
        x = torch.broadcast_tensors(x, c)[0]
    if weights.layout == torch.strided:
        require_weights("aggregate", "weights", weights)
        sums = partial(dense_sums, weights, dtype=x.dtype)
        return centroids(manifold, x, sums, partial(_dense_spreads, weights))
    entries = weights.to_sparse_coo().coalesce()
    if entries.dense_dim():
        raise ValueError("aggregate: sparse weights must be sparse on every axis")
    require_weights("aggregate", "weights.values()", entries.values())
    blocks = _BlockDiagonal(entries, x)
    return centroids(manifold, x, blocks.sums, blocks.spreads)


class _BlockDiagonal:
    """The weights' batch becomes the blocks of one matrix, and any other joins the columns."""

    def __init__(self, entries: Tensor, x: Tensor) -> None:
        *batch, self.height, width = entries.shape
        self.leading = torch.broadcast_shapes(tuple(batch), x.shape[:-2])
        self.batch = [1] * (len(self.leading) - len(batch)) + batch
        self.batch_axes = [axis for axis, size in enumerate(self.batch) if size != 1]
        self.front = list(range(len(self.batch_axes) + 1))
        indices, self.weights = entries.indices(), entries.values()
        block = indices.new_zeros(indices.shape[1])
        for size, index in zip(batch, indices):
            block = block * size + index
        self.places = torch.stack([block * self.height + indices[-2], block * width + indices[-1]])

    def sums(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        flat, count = self._flat(rows), math.prod(self.batch) * self.height
        sums, negative = sparse_sums(self.places, self.weights, flat.flatten(1), count)
        sums = sums.view(count, *flat.shape[1:])
        return self._batched(sums), negative.view(*self.batch, self.height, 1)

    def spreads(self, c: Tensor, means: Tensor, points: Tensor) -> Tensor:
        if c.dim():
            c = self._flat(c.expand(*means.shape[:-1], 1))[self.places[0]]
        flat = map(self._flat, (means, points))
        return self._batched(edge_spreads(self.places, self.weights, c, *flat))

    def _flat(self, rows: Tensor) -> Tensor:
        rows = rows.expand(*self.leading, -1, -1).movedim([*self.batch_axes, -2], self.front)
        return rows.flatten(0, len(self.batch_axes))

    def _batched(self, flat: Tensor) -> Tensor:
        sizes = *(self.batch[axis] for axis in self.batch_axes), self.height
        return flat.unflatten(0, sizes).movedim(self.front, [*self.batch_axes, -2])
