"""Rule out all but a few points with one float64 matrix product, whose rounding has a bound.

At c = 1, a point's score is cosh d - q0 = q0 (x0 - 1) - q·x. It cancels, but only by some
roundings of q0 (x0 - 1) + ‖q‖ ‖x‖ + (q0 - 1), and the error of ``cdist`` is within as many. No
setting of torch lowers the precision of a float64 product.
"""

import math

import torch
from torch import Tensor

from .._core import memory
from ..manifolds import Manifold
from ..manifolds.internal import to_unit_space
from ._ranking import POINT_BLOCK, Found, among_all, among_candidates, in_blocks

_SCORES = 1 << 21  # at a time, unless that leaves too few queries to share a pass over the keys
_FEWEST_QUERIES, _MOST_QUERIES = 12, 1024
_FOLD = 32  # scores whose minimum stands for them
_FLOAT64 = torch.finfo(torch.float64)


class Screen:
    """Keys for valid points of hyperbolic space, at the manifold's present c."""

    def __init__(self, points: Tensor, manifold: Manifold) -> None:
        self.points, self.manifold, self.c = points, manifold, manifold.c.detach().clone()
        count, n = len(points), points.shape[1] - manifold.store_time
        self.rounding = 4 * (n + 16) * _FLOAT64.eps
        # A column a point: one query then reads them in half the time.
        self.keys = memory.empty((n + 2, -(-count // _FOLD) * _FOLD), points, torch.float64)
        self.keys[:, count:] = 0
        for start in range(0, count, POINT_BLOCK):
            block = points[start : start + POINT_BLOCK]
            self.keys[:, start : start + len(block)] = torch.cat(self._parts(block), 1).T

    def is_current(self) -> bool:
        return bool(self.c == self.manifold.c)

    def _parts(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The space coordinates, their norm, and the time less 1."""
        space = to_unit_space(self.manifold, x).detach()
        square = space.square().sum(1, keepdim=True)
        return space, square.sqrt(), square / (1 + (1 + square).sqrt())

    def search(self, queries: Tensor, k: int, dtype: torch.dtype) -> Found:
        width = self.keys.shape[1]
        step = min(max(_SCORES // width, _FEWEST_QUERIES), _MOST_QUERIES)
        scores = memory.empty((min(step, len(queries)), width), self.keys)
        return in_blocks(
            lambda rows: self._block(queries[rows], k, scores), queries, k, step, dtype
        )

    def _block(self, queries: Tensor, k: int, scores: Tensor) -> Found:
        count, queries = len(self.points), queries.double()
        space, norm, rise = self._parts(queries)
        slack = self.rounding * norm, self.rounding * (1 + rise)
        weights = torch.cat([-space, -slack[0], 1 + rise - slack[1]], 1)
        floors = torch.mm(weights, self.keys, out=scores[: len(queries)])  # no score is lower
        floors[:, count:] = math.inf
        least, rows = _least(floors, min(2 * k + 16, count))
        margins = slack[0] * self.keys[-2][rows[:, :k]] + slack[1] * self.keys[-1][rows[:, :k]]
        ceilings = least[:, :k] + 2 * (margins + self.rounding * rise) + _FLOAT64.tiny
        limit = ceilings.amax(1, keepdim=True)  # k points are certainly within it
        rivals = (~(least > limit)).sum(1)
        crowded = (rivals == rows.shape[1]) & (rivals < count)
        needed = int(rivals.masked_fill(crowded, k).max())
        distances, rows = among_candidates(queries, self.points, self.manifold, k, rows[:, :needed])
        if crowded.any():  # by duplicates, or by a group too tight for its radius
            spared = (floors[:, :count] > limit)[crowded].all(0)
            distances[crowded], rows[crowded] = among_all(
                "Index", queries[crowded], self.points, self.manifold, k, (~spared).nonzero()[:, 0]
            )
        return distances, rows


def _least(scores: Tensor, k: int) -> Found:
    """``topk`` of the least. They lie in the k folds with the least minima, which are quick."""
    folds = scores.shape[1] // _FOLD
    if folds < 4 * k:
        return scores.topk(k, largest=False)
    chosen = scores.view(-1, _FOLD, folds).amin(1).topk(k, largest=False, sorted=False).indices
    places = (chosen[..., None] + folds * torch.arange(_FOLD, device=scores.device)).flatten(1)
    least, order = scores.gather(1, places).topk(k, largest=False)
    return least, places.gather(1, order)
