"""Exact search, once or prepared."""

from typing import Any

import torch
from torch import Tensor

from .._core.arrays import Data, beside
from .._core.dtypes import result_dtype, wide_dtype, widen
from .._core.memory import joined
from .._core.modes import is_reference, is_traced, needs_grad
from .._core.scalars import with_value
from ..manifolds import Euclidean, Manifold, RiemannianManifold
from ..manifolds._zoom import at_any_scale
from . import _ranking
from ._arguments import as_indexed_points, as_valid, check_sizes
from ._ranking import Neighbours, among_all, in_blocks
from ._screen import Screen, flat_search

# Keys repay their cost from so many queries a coordinate on, and so many points a neighbour.
_PAYING_QUERIES, _PAYING_POINTS = 8, 500
_PAYING_FLAT_QUERIES = 48  # for which a flat search repays its float64 copy of the points


def knn(queries: Data, points: Data, manifold: RiemannianManifold, k: int) -> tuple[Tensor, Tensor]:
    """The exact k nearest of ``points`` to each query, in memory that does not grow with both.

    To search the same points again and again, prepare an :class:`Index`.

    Args:
        queries: points of shape ``(..., n)``.
        points: the ``(count, n)`` points to search. A query that is among them finds itself.

    Returns:
        Distances, rising and differentiable, and indices into ``points``; both ``(..., k)``.

    >>> points = torch.tensor([[0.0, 0.0], [0.5, 0.0], [0.9, 0.0]])
    >>> hm.neighbors.knn(torch.tensor([0.71, 0.0]), points, hm.PoincareBall(), k=2)[1]
    tensor([1, 2])
    """
    queries = as_valid("knn", "queries", queries, manifold, points)
    points = as_valid("knn", "points", points, manifold, queries)
    k, flat = check_sizes("knn", queries, points, k), queries.reshape(-1, queries.shape[-1])
    plain, dtype = is_traced() or is_reference() or not points.is_cpu, result_dtype(queries, points)
    if not plain and isinstance(manifold, Manifold) and _keys_pay(flat, points, k):
        found = Screen(points.detach(), manifold).search(flat, k, dtype)
    elif not plain and type(manifold) is Euclidean and len(flat) >= _PAYING_FLAT_QUERIES:
        found = flat_search(flat.detach(), points.detach(), manifold, k, dtype)
    elif dtype.itemsize < 4 and not is_traced():

        def measure(rows: slice) -> Neighbours:  # distances in half precision would tie
            return among_all("knn", flat[rows].float(), points, manifold, k)

        found = in_blocks(measure, flat, k, _ranking.QUERY_BLOCK, dtype)
    else:
        with torch.no_grad():
            blocks = flat.split(_ranking.QUERY_BLOCK)
            parts = (among_all("knn", block, points, manifold, k) for block in blocks)
            distances, rows = joined(parts, len(flat))
            found = distances, rows
    return _as_result(found, queries, points, manifold)


def _keys_pay(queries: Tensor, points: Tensor, k: int) -> bool:
    return len(queries) >= _PAYING_QUERIES * points.shape[1] and len(points) >= _PAYING_POINTS * k


class Index:
    """Points that are prepared once for exact searches.

    A search ranks them as float64 ``cdist`` does, at any radius and whatever their dtype. In
    hyperbolic space, one matrix product rules out nearly all of them, and only the rest are
    measured. On other manifolds, all are. The index can be pickled.

    Args:
        points: the ``(count, n)`` points to search. The index keeps a copy, and in hyperbolic space
            up to 12 (n + 2) bytes more for each.
        manifold: theirs. If its c is learned, the next search prepares the points again.

    >>> points = torch.tensor([[0.0, 0.0], [0.5, 0.0], [0.9, 0.0]])
    >>> hm.neighbors.Index(points, hm.PoincareBall()).query(torch.tensor([0.71, 0.0]), k=2)
    (tensor([0.6758, 1.1701]), tensor([1, 2]))
    """

    def __init__(self, points: Data, manifold: RiemannianManifold) -> None:
        table = as_indexed_points("Index", points, manifold)
        self._manifold = manifold
        with torch.inference_mode(False):  # autograd cannot save a tensor that was made in it
            self._points = table.detach().clone(memory_format=torch.contiguous_format)
        self._screen = self._prepare()

    def _prepare(self) -> Screen | None:
        if isinstance(self._manifold, Manifold) and wide_dtype(self._points.device).itemsize == 8:
            screen = Screen(self._points, self._manifold)
            screen.add_narrow_keys()
            return screen
        return None

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        return f"Index({len(self):,} points, {self._manifold!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {"points": self._points, "manifold": self._manifold}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._points, self._manifold = state["points"], state["manifold"]
        self._screen = self._prepare()

    def query(self, queries: Data, k: int) -> tuple[Tensor, Tensor]:
        """The k nearest points to each of ``(..., n)`` queries, in memory that is bounded.

        Returns:
            Distances and indices, both ``(..., k)``. Distances rise, are rounded to the inputs'
            dtype, and are differentiable by the queries. Of equally near points, the first wins.
        """
        name, points, manifold = "Index.query", self._points, self._manifold
        if self._screen is not None and not self._screen.is_current():
            as_valid(name, "c has changed, and points", points, manifold)
            self._screen = self._prepare()
        queries = as_valid(name, "queries", queries, manifold, points)
        if queries.shape[-1] != points.shape[-1]:
            raise ValueError(
                f"{name}: queries must have {points.shape[-1]} coordinates on the last axis, as "
                f"the points do; got shape {tuple(queries.shape)}"
            )
        k, dtype = check_sizes(name, queries, points, k), result_dtype(queries, points)
        flat = beside(queries.detach(), points).reshape(-1, queries.shape[-1])

        def measure_all(rows: slice) -> Neighbours:
            return among_all(name, widen(flat[rows]), points, manifold, k)

        if self._screen is None:
            found = in_blocks(measure_all, flat, k, _ranking.QUERY_BLOCK, dtype)
        else:
            found = self._screen.search(flat, k, dtype)
        return _as_result(found, queries, points, manifold)


def _as_result(
    found: Neighbours, queries: Tensor, points: Tensor, manifold: RiemannianManifold
) -> Neighbours:
    """With the queries' leading axes, and with a gradient if one is needed."""
    distances, rows = (
        beside(part, queries).reshape(*queries.shape[:-1], part.shape[-1]) for part in found
    )
    if needs_grad(queries, points, *manifold.parameters()):
        nearest = beside(points[beside(rows, points)], queries)
        smooth = at_any_scale(manifold.dist, manifold, queries.unsqueeze(-2), nearest)
        distances = with_value(smooth, distances)
    return distances, rows
