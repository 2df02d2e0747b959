"""How well the distances between points give a graph back."""

from collections.abc import Iterator
from typing import Literal, overload

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import Data, Floats, Integers, as_array, where_float64_is
from .._core.extras import progress
from .._core.trees import check_edges, distinct_edges
from .._core.validation import require
from ..manifolds import Manifold, RiemannianManifold
from ..manifolds._checks import as_data
from ..manifolds._unit_curvature import UNIT, to_unit_space
from ..manifolds._zoom import zoom_for, zoomed

_NAME = "mean_average_precision"
_BLOCK = 1 << 20  # pairs that are held at once


@overload
def mean_average_precision(
    x: Data,
    edges: Data,
    manifold: RiemannianManifold,
    *,
    return_ranks: Literal[False] = False,
    verbose: bool = False,
) -> float: ...
@overload
def mean_average_precision(
    x: Data,
    edges: Data,
    manifold: RiemannianManifold,
    *,
    return_ranks: Literal[True],
    verbose: bool = False,
) -> tuple[float, Integers]: ...
def mean_average_precision(
    x: Data,
    edges: Data,
    manifold: RiemannianManifold,
    *,
    return_ranks: bool = False,
    verbose: bool = False,
) -> float | tuple[float, Integers]:
    """How nearly each node's neighbours are its nearest points: 1 at best (Nickel and Kiela, 2017).

    A node ranks all other points by distance, and a tie counts against the neighbour. Its average
    precision is the mean, over its neighbours, of the share of neighbours among the points up to
    that one. The result is the mean over the nodes that have a neighbour. Distances are compared
    in float64, and memory does not grow with the square of the number of points.

    Args:
        x: ``(count, n)`` points.
        edges: ``(E, 2)`` indices: a node, then its neighbour. Loops and repeats count for nothing.
            For a hierarchy give every pair of a node and an ancestor, and for an undirected graph
            both directions.
        return_ranks: also return each distinct edge's rank among its node's non-neighbours, from
            1, in the order of the sorted edges.
        verbose: whether to show a progress bar.

    >>> x = torch.tensor([[0.0], [0.1], [0.2], [0.3]])
    >>> hm.stats.mean_average_precision(x, [[0, 1], [0, 3]], hm.PoincareBall(), return_ranks=True)
    (0.833..., array([1, 2]))
    """
    points = where_float64_is(as_data(_NAME, "x", x, manifold, RiemannianManifold))
    owners, neighbours = distinct_edges(check_edges(_NAME, len(points), edges), len(points)).T
    if not len(owners):
        raise ValueError(f"{_NAME}: edges must hold a pair of two different nodes")
    nodes, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    ahead = np.empty(len(owners), np.int64)
    with torch.no_grad():
        ranking = _Ranking(zoomed(manifold, points, zoom_for(manifold, points)), manifold)
        rows = ranking.rows(nodes, verbose)
        for row, node, start, stop in zip(rows, nodes, starts, starts + counts, strict=True):
            ahead[start:stop] = ranking.ahead(row, node, neighbours[start:stop])
    found = np.arange(1, len(owners) + 1) - starts.repeat(counts)
    in_order = ahead[np.lexsort((ahead, owners))]
    result = float((np.add.reduceat(found / (found + in_order), starts) / counts).mean())
    return (result, ahead + 1) if return_ranks else result


class _Ranking:
    """In hyperbolic space one matrix product orders the points, and distances settle its doubts."""

    def __init__(self, points: Tensor, manifold: RiemannianManifold) -> None:
        self.manifold, self.points, self.errors = manifold, points.double(), np.zeros(len(points))
        if isinstance(manifold, Manifold):
            self.points = to_unit_space(manifold, points).double()
            time = (1 + self.points.square().sum(1, keepdim=True)).sqrt()
            self.left, self.right = (torch.cat([time, s * self.points], 1) for s in (1, -1))
            rounding = 4 * (points.shape[1] + 2) * torch.finfo(torch.float64).eps
            self.errors = as_array(rounding * time * time.max())[:, 0]

    def rows(self, nodes: Integers, verbose: bool) -> Iterator[Floats]:
        """For each node, numbers that rise with the distance to each point."""
        size = max(1, _BLOCK // len(self.points))
        # One block for all: fresh ones, between small results, fragment the heap without bound.
        out = self.points.new_empty(min(size, len(nodes)), len(self.points))
        for block in progress(torch.from_numpy(nodes).split(size), _NAME, verbose):
            if isinstance(self.manifold, Manifold):
                yield from as_array(torch.mm(self.left[block], self.right.T, out=out[: len(block)]))
            else:
                distances = self.manifold.cdist(self.points[block], self.points)
                # A node's distance to itself is never read, and may be NaN.
                distances[torch.arange(len(block), device="cpu"), block] = 0
                name = f"{type(self.manifold).__name__}.dist"
                require(_NAME, name, ~distances.isnan().any(), "gave NaN")
                yield from as_array(distances)

    def ahead(self, row: Floats, node: int, neighbours: Integers) -> Integers:
        """How many non-neighbours are at most as far as each neighbour."""
        near, error = row[neighbours], self.errors[node]
        row[neighbours] = row[node] = np.inf
        rivals = np.flatnonzero(row <= near.max() + error)
        ordered = np.sort(row[rivals])
        least, most = ordered.searchsorted([near - error, near + error], side="right")
        if np.array_equal(least, most):
            return np.asarray(most)
        others = self.points[torch.from_numpy(np.concatenate([neighbours, rivals]))]
        near, far = np.split(as_array(UNIT.dist(self.points[node], others)), [len(neighbours)])
        return np.sort(far).searchsorted(near, side="right")
