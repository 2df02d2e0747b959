"""Nearest neighbours by geodesic distance."""

import torch
from torch import Tensor

from ._core.arrays import Data
from ._core.checks import check_count
from ._core.modes import is_traced, needs_grad
from ._core.scalars import with_value
from ._core.validation import require
from .manifolds import Manifold, RiemannianManifold
from .manifolds.internal import as_points

__all__ = ["knn"]

_QUERY_BLOCK, _POINT_BLOCK = 1024, 8192


def knn(queries: Data, points: Data, manifold: RiemannianManifold, k: int) -> tuple[Tensor, Tensor]:
    """The exact k nearest of ``points`` to each query, in memory that does not grow with both.

    Args:
        queries: points of shape ``(..., n)``.
        points: the ``(count, n)`` points to search. A query that is among them finds itself.

    Returns:
        Distances, rising and differentiable, and indices into ``points``; both ``(..., k)``.

    >>> points = torch.tensor([[0.0, 0.0], [0.5, 0.0], [0.9, 0.0]])
    >>> hm.neighbors.knn(torch.tensor([0.71, 0.0]), points, hm.PoincareBall(), k=2)[1]
    tensor([1, 2])
    """
    queries = as_points("knn", "queries", queries, manifold, RiemannianManifold)
    points = as_points("knn", "points", points, manifold, RiemannianManifold)
    if points.dim() != 2 or points.shape[-1] != queries.shape[-1]:
        raise ValueError(
            f"knn: points must have the shape (count, {queries.shape[-1]}) to match queries, got "
            f"{tuple(points.shape)}"
        )
    if check_count("knn", "k", k) > len(points):
        raise ValueError(f"knn: k must be at most the number of points, {len(points)}; got {k}")
    with torch.no_grad():
        blocks = queries.reshape(-1, queries.shape[-1]).split(_QUERY_BLOCK)
        found = zip(*(_search(block, points, manifold, k) for block in blocks), strict=True)
        distances, indices = (torch.cat(part).reshape(*queries.shape[:-1], k) for part in found)
    if needs_grad(queries, points, *manifold.parameters()):
        smooth = manifold.dist(queries.unsqueeze(-2), points[indices])
        distances = with_value(smooth, distances)
    return distances, indices


def _search(
    queries: Tensor, points: Tensor, manifold: RiemannianManifold, k: int
) -> tuple[Tensor, Tensor]:
    distances: list[Tensor] = []
    indices: list[Tensor] = []
    for start in range(0, len(points), _POINT_BLOCK):
        block = manifold.cdist(queries, points[start : start + _POINT_BLOCK])
        if not isinstance(manifold, Manifold) and not is_traced():  # topk would rank NaN last
            require("knn", f"{type(manifold).__name__}.dist", ~block.isnan().any(), "gave NaN")
        nearest = block.topk(min(k, block.shape[1]), largest=False)
        pool = torch.cat([*distances, nearest.values], 1)
        best = pool.topk(min(k, pool.shape[1]), largest=False)
        distances = [best.values]
        indices = [torch.cat([*indices, nearest.indices + start], 1).gather(1, best.indices)]
    return distances[0], indices[0]
