"""Rule out all but a few points with one matrix product, whose rounding has a bound.

At c = 1, a point's score is cosh d - q0 = q0 (x0 - 1) - q·x. It cancels, but only by some
roundings of q0 (x0 - 1) + ‖q‖ ‖x‖ + (q0 - 1), and the error of ``cdist`` is within as many.
"""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from .._core import memory
from .._core.dtypes import widen
from .._core.modes import is_autocast
from ..manifolds import Euclidean, Manifold
from ..manifolds._unit_curvature import to_unit_space
from ..manifolds._zoom import zoom_for
from ._ranking import POINT_BLOCK, Neighbours, among_all, among_candidates, in_blocks

_SCORES = 1 << 21  # at a time, unless that leaves too few queries to share a pass over the keys
_FEWEST_QUERIES, _MOST_QUERIES = 12, 1024
_FOLD = 32  # scores whose minimum stands for them
_ROUNDINGS = 4  # for each term of the product, and 16 more terms for the chart and for cdist
_NARROW_KEYS = 1 << 22  # from so many numbers on, a search waits for the memory
_GATHERED_SHARE = 1 / 8  # of the keys. To pick more of them out is slower than to read all
_NARROW_RANGE, _WIDE_RANGE = 1e15, 1e150  # of a time, within which products do not overflow
_FLAT_SCORES = 1 << 22  # that a Euclidean search holds at once
_LONGEST_FLAT_LIST = 0.1  # of the points. Beyond it, to measure all is quicker

_Parts = tuple[Tensor, Tensor, Tensor]  # the space coordinates, their norm, and the time less 1


class _Shortlist(NamedTuple):
    """Of each query. A point can be among its nearest only if its floor is within the limit."""

    floors: Tensor
    limit: Tensor
    rows: Tensor  # of all such points, unless the query is crowded
    crowded: Tensor  # by duplicates, or by a group too tight for its radius

    def within(self) -> Tensor:
        """Whether each point can be among each query's nearest."""
        return self.floors <= self.limit


class Screen:
    """Keys for valid points of hyperbolic space, at the manifold's present c."""

    def __init__(self, points: Tensor, manifold: Manifold) -> None:
        self.points, self.manifold, self.c = points, manifold, manifold.c.detach().clone()
        count, n = len(points), points.shape[1] - manifold.store_time
        # A column a point: one query then reads them in half the time.
        self.keys = memory.empty((n + 2, count), points, torch.float64)
        for start in range(0, count, POINT_BLOCK):
            block = slice(start, start + POINT_BLOCK)
            self.keys[:, block] = torch.cat(self._parts(points[block]), 1).T
        self.narrow_keys: Tensor | None = None
        self.share_left = 0.0  # the share of the points that the narrow keys leave to a query

    def add_narrow_keys(self) -> None:
        """Keep the keys in float32 too, if they rule out most points for a sample of queries."""
        keys, count = self.keys, len(self.points)
        if not (keys.is_cpu and keys.numel() >= _NARROW_KEYS and keys[-1].max() < _NARROW_RANGE):
            return
        narrow = memory.empty(keys.shape, keys, torch.float32).copy_(keys)
        sample = self.points[[count * i // _FEWEST_QUERIES for i in range(_FEWEST_QUERIES)]]
        scores = memory.empty((len(sample) * count,), narrow)
        trial = _shortlist(self._parts(sample), min(10, count), narrow, scores)
        crowds = sorted(int(row.count_nonzero()) for row in trial.within() & trial.crowded[:, None])
        self.share_left = crowds[-2] / count  # one query may be unlucky
        if self.share_left <= _GATHERED_SHARE:
            self.narrow_keys = narrow
            # The wide keys are now mostly picked out, which is quick if each lies in one piece.
            self.keys = memory.empty(keys.T.shape, keys).copy_(keys.T).T

    def is_current(self) -> bool:
        return bool(self.c.cpu() == self.manifold.c.cpu())

    def search(self, queries: Tensor, k: int, dtype: torch.dtype) -> Neighbours:
        step = min(max(_SCORES // len(self.points), _FEWEST_QUERIES), _MOST_QUERIES)
        scores = memory.empty((min(step, len(queries)) * len(self.points),), self.keys)

        def search(rows: slice) -> Neighbours:
            return self._block(queries[rows].double(), k, scores)

        return in_blocks(search, queries, k, step, dtype)

    def _block(self, queries: Tensor, k: int, scores: Tensor) -> Neighbours:
        """Narrow keys, wide keys and ``cdist`` each decide among the points that the last left."""
        parts, keys, left = self._parts(queries), self.keys, None
        if self.narrow_keys is not None and self._narrow_keys_serve(parts):
            found = _shortlist(parts, k, self.narrow_keys, scores)
            if not found.crowded.any():
                return among_candidates(queries, self.points, self.manifold, k, found.rows)
            if len(rows := _in_any(found.within())) <= _GATHERED_SHARE * len(self.points):
                keys, left = keys.T.index_select(0, rows).T, rows

        def of_points(columns: Tensor) -> Tensor:
            return columns if left is None else left[columns]

        found, among = _shortlist(parts, k, keys, scores), (self.points, self.manifold, k)
        distances, rows = among_candidates(queries, *among, of_points(found.rows))
        if (crowded := found.crowded).any():
            rivals = of_points(_in_any(found.within()[crowded]))
            distances[crowded], rows[crowded] = among_all("Index", queries[crowded], *among, rivals)
        return distances, rows

    def _narrow_keys_serve(self, queries: _Parts) -> bool:
        rise = queries[2]
        few_are_left = len(rise) * self.share_left <= _GATHERED_SHARE
        return few_are_left and _products_keep_float32() and bool(rise.max() < _NARROW_RANGE)

    def _parts(self, x: Tensor) -> _Parts:
        space = to_unit_space(self.manifold, x).detach()
        square = space.square().sum(1, keepdim=True)
        if not (square < _WIDE_RANGE**2).all():
            raise ValueError(
                "a point of the search lies so far beyond the last radius that its distances "
                "overflow; pull it back with projx"
            )
        return space, square.sqrt(), square / (1 + (1 + square).sqrt())


def _shortlist(queries: _Parts, k: int, keys: Tensor, scores: Tensor) -> _Shortlist:
    """Among the columns of ``keys``. It writes over ``scores``."""
    (space, norm, rise), count, info = queries, keys.shape[1], torch.finfo(keys.dtype)
    rounding = _ROUNDINGS * (len(keys) + 16) * info.eps
    slack = rounding * norm, rounding * (1 + rise)
    weights = torch.cat([-space, -slack[0], 1 + rise - slack[1]], 1).to(keys.dtype)
    out = scores.view(keys.dtype)[: len(space) * count].view(-1, count)
    floors = torch.mm(weights, keys, out=out)  # no score is lower
    least, rows = _least(floors, min(2 * k + 16, count))
    margins = slack[0] * keys[-2][rows[:, :k]] + slack[1] * keys[-1][rows[:, :k]]
    ceilings = least[:, :k] + 2 * (margins + rounding * rise) + info.tiny**0.5  # for underflow
    limit = ceilings.amax(1, keepdim=True).to(keys.dtype)  # k points are certainly within it
    rivals = (least <= limit).sum(1)
    crowded = (rivals == rows.shape[1]) & (rivals < count)
    needed = int(rivals.masked_fill(crowded, k).max())
    return _Shortlist(floors, limit, rows[:, :needed], crowded)


def _in_any(marks: Tensor) -> Tensor:
    """The rising columns that some row marks."""
    return reduce(torch.logical_or, marks).nonzero()[:, 0]


def _products_keep_float32() -> bool:
    """Whether a product on the CPU keeps all of float32's bits. No setting touches float64."""
    precision = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
    return precision in ("none", "ieee") and not is_autocast(torch.device("cpu"))


def _least(scores: Tensor, k: int) -> Neighbours:
    """``topk`` of the least. They lie in the k folds with the least minima, which are quick."""
    folds = scores.shape[1] // _FOLD
    if folds < 4 * k:
        return scores.topk(k, largest=False)
    minima = scores[:, : _FOLD * folds].unflatten(1, (_FOLD, folds)).amin(1)
    chosen = minima.topk(k, largest=False, sorted=False).indices
    folded = (chosen[..., None] + folds * torch.arange(_FOLD, device=scores.device)).flatten(1)
    rest = torch.arange(_FOLD * folds, scores.shape[1], device=scores.device)
    places = torch.cat([folded, rest.expand(len(scores), -1)], 1)
    least, order = scores.gather(1, places).topk(k, largest=False)
    return least, places.gather(1, order)


def flat_search(
    queries: Tensor, points: Tensor, manifold: Euclidean, k: int, dtype: torch.dtype
) -> Neighbours:
    """The same in Euclidean space: a product draws up a short list, and differences rank it."""
    zoom = zoom_for(manifold, queries, points)
    queries, points = (widen(x) if zoom == 1 else widen(x) * zoom for x in (queries, points))
    bias, step = -points.square().sum(1) / 2, max(32, _FLAT_SCORES // len(points))
    held = points.new_empty(min(step, len(queries)), len(points))
    rounding = (points.shape[1] + 2) * torch.finfo(points.dtype).eps

    def search(part: slice) -> Neighbours:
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
                if length < _LONGEST_FLAT_LIST * len(points)
                else among_all("knn", block[unsure], points, manifold, k)
            )
        return distances / zoom, rows

    return in_blocks(search, queries, k, step, dtype)
