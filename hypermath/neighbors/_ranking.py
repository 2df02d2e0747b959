"""Rank points by their ``cdist``, a block at a time. Of equal distances, the earlier row wins."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._core.dtypes import cast, widen
from .._core.modes import is_traced
from .._core.validation import require, validate
from ..manifolds import Manifold, RiemannianManifold
from ..manifolds._zoom import at_any_scale

Neighbours = tuple[Tensor, Tensor]  # distances and rows, both (queries, k)

QUERY_BLOCK, POINT_BLOCK = 1024, 8192
_GATHERED = 1 << 19  # coordinates of candidates at a time


def in_blocks(
    search: Callable[[slice], Neighbours], queries: Tensor, k: int, step: int, dtype: torch.dtype
) -> Neighbours:
    """Fill the results in place, so that nothing else grows with the number of queries."""
    distances = queries.new_empty(len(queries), k, dtype=dtype)
    rows = queries.new_empty(len(queries), k, dtype=torch.int64)
    with torch.no_grad(), validate(False):  # a widened time would fail a second check
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            distances[block], rows[block] = search(block)
    return distances, rows


def among_all(
    operation: str,
    queries: Tensor,
    points: Tensor,
    manifold: RiemannianManifold,
    k: int,
    rows: Tensor | None = None,
) -> Neighbours:
    """The nearest of the rising ``rows`` of points, or of all, in at least the queries' dtype."""
    rows = torch.arange(len(points), device=points.device) if rows is None else rows
    dtype = torch.promote_types(queries.dtype, points.dtype)
    distances: list[Tensor] = []
    kept: list[Tensor] = []
    for part in rows.split(POINT_BLOCK):
        others = cast(points.index_select(0, part), dtype)
        block = at_any_scale(manifold.cdist, manifold, queries, others)
        if not isinstance(manifold, Manifold) and not is_traced():  # topk would rank NaN last
            require(operation, f"{type(manifold).__name__}.dist", ~block.isnan().any(), "gave NaN")
        places = _first_least(block, min(k, len(part)))
        pools = [*distances, block.gather(1, places)], [*kept, part[places]]
        best = _best(torch.cat(pools[0], 1), torch.cat(pools[1], 1), k)
        distances, kept = [best[0]], [best[1]]
    return distances[0], kept[0]


def among_candidates(
    queries: Tensor, points: Tensor, manifold: RiemannianManifold, k: int, candidates: Tensor
) -> Neighbours:
    """The nearest of each query's own rows, in the widest dtype. The row -1 is infinitely far."""

    def search(block: slice) -> Neighbours:
        rows = candidates[block].sort().values
        both = widen(queries[block, None]), widen(points[rows])
        distances = at_any_scale(manifold.cdist, manifold, *both).squeeze(1)
        absent = rows < 0
        absent[:, 1:] |= rows[:, 1:] == rows[:, :-1]
        return _best(distances.masked_fill(absent, math.inf), rows.masked_fill(absent, -1), k)

    step = max(1, _GATHERED // (candidates.shape[1] * points.shape[1]))
    return in_blocks(search, queries, k, step, widen(queries[:0]).dtype)


def _best(distances: Tensor, rows: Tensor, k: int) -> Neighbours:
    distances, order = distances.sort(stable=True)
    return distances[:, :k], rows.gather(1, order[:, :k])


def _first_least(block: Tensor, k: int) -> Tensor:
    """The rising places of the k least. ``topk`` takes any of those that tie with the last."""
    values, places = block.topk(min(k + 1, block.shape[1]), largest=False)
    last = values[:, k - 1 : k]
    if not (is_traced() or block.is_meta) and (values[:, k:] == last).any():
        ranks = torch.arange(block.shape[1], dtype=torch.int32, device=block.device)
        ranks = torch.where(block == last, ranks, len(ranks)).masked_fill_(block < last, -1)
        places = ranks.topk(k, largest=False).indices
    return places[:, :k].sort().values
