"""Exact search in Euclidean space: one product draws up a short list, and differences rank it."""

import torch
from torch import Tensor

from .._core.dtypes import widen
from ..manifolds import Euclidean
from ..manifolds._zoom import zoom_for
from ._ranking import Found, among_all, among_candidates, in_blocks

_SCORES = 1 << 22  # that are held at once
_LONGEST_LIST = 0.1  # of the points. Beyond it, to measure all is quicker


def flat_search(
    queries: Tensor, points: Tensor, manifold: Euclidean, k: int, dtype: torch.dtype
) -> Found:
    zoom = zoom_for(manifold, queries, points)
    queries, points = (widen(x) if zoom == 1 else widen(x) * zoom for x in (queries, points))
    bias, step = -points.square().sum(1) / 2, max(32, _SCORES // len(points))
    held = points.new_empty(min(step, len(queries)), len(points))
    rounding = (points.shape[1] + 2) * torch.finfo(points.dtype).eps

    def search(part: slice) -> Found:
        block = queries[part]
        scores = torch.addmm(bias, block, points.mT, out=held[: len(block)])
        best, listed = scores.topk(min(k + 1, len(points)))
        distances, rows = among_candidates(block, points, manifold, k, listed)
        # No point that is as near as the last can score under this floor.
        floor = best[:, k - 1] - rounding * (2 * block.norm(dim=1) + distances[:, -1]) ** 2
        if (unsure := ~(best[:, -1] < floor)).any():
            scores = scores[unsure]
            length = int((~(scores < floor[unsure, None])).sum(1).max())
            distances[unsure], rows[unsure] = (
                among_candidates(block[unsure], points, manifold, k, scores.topk(length).indices)
                if length < _LONGEST_LIST * len(points)
                else among_all("knn", block[unsure], points, manifold, k)
            )
        return distances / zoom, rows

    return in_blocks(search, queries, k, step, dtype)
