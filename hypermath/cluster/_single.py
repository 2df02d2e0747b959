"""Exact single linkage in O(n) memory. Hyperbolic points are float64 space coordinates at c = 1."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import as_array
from .._core.trees import Floats, Integers, from_merges
from .._engine.algebra import Algebra, Tile
from .._geometry import pair_depths, pair_distances
from ..manifolds import RiemannianManifold
from ..manifolds.internal import UNIT

_NEAR = 1e-5  # under this versine, the product's rounding would pass 1e-11 of it


class _Pool:
    """Points packed for one-against-all queries. Removing one moves the last into its slot."""

    def __init__(self, features: Sequence[Tensor]) -> None:
        self.table = torch.cat([feature.mT for feature in features]).contiguous()
        self.columns = self.table.numpy()  # the same memory, cheaper to index
        self.dimension, self.size = features[0].shape[-1], len(features[0])

    def query(self, slot: int, count: int) -> tuple[Tile, Tensor]:
        """The features of one point and of the first ``count``, and the versines between them."""
        n, columns = self.dimension, self.columns
        own, others = self.table[:, slot : slot + 1], self.table[:, :count]
        versine = torch.addmm(_ONE, own[:n].mT, others[:n], alpha=-1)
        values = versine.numpy()[0]
        near = np.flatnonzero(values < _NEAR)
        values[near] = np.square(columns[:n, near] - columns[:n, slot, None]).sum(0) / 2
        sizes = [n] + [1] * (len(columns) - n)
        return Tile(own.mT.split(sizes, 1), others.mT.split(sizes, 1), own.dtype), versine

    def swap_out(self, slot: int, *arrays: Floats | Integers) -> None:
        """Exchange ``slot`` with the last, here and in ``arrays``, and leave it past the end."""
        self.size -= 1
        for array in (self.columns.T, *arrays):
            array[slot], array[self.size] = array[self.size].copy(), array[slot].copy()


_ONE = torch.ones((), dtype=torch.float64, device="cpu")


def _sinh2_halves(pool: _Pool, slot: int, count: int) -> Floats:
    return pair_distances.sinh2_half_from_versine(*pool.query(slot, count)).numpy()[0]


def _shallowness(pool: _Pool, slot: int, count: int) -> Floats:
    tile, versine = pool.query(slot, count)
    return pair_depths.sinh2_depth_from_versine(tile, versine, 2 - versine).neg_().numpy()[0]


def _spanning_edges(pool: _Pool, weights: Callable[[_Pool, int, int], Floats]) -> Integers:
    """The minimum spanning tree, by Prim's algorithm. The pool holds the points not yet reached."""
    points = np.arange(pool.size)
    best, source = np.full(pool.size, np.inf), np.zeros_like(points)
    slot = 0
    while True:
        pool.swap_out(slot, points, best, source)
        if not (count := pool.size):
            return np.stack([source, points], 1)[:-1]
        row = weights(pool, count, count)
        closer = np.flatnonzero(row < best[:count])
        best[closer], source[closer] = row[closer], points[count]
        slot = int(best[:count].argmin())


def _from_edges(edges: Integers, heights: Tensor) -> Floats:
    order = heights.numpy().argsort(kind="stable")
    return from_merges(edges[order].tolist(), heights.numpy()[order])


def single_linkage(x: Tensor) -> Floats:
    edges = _spanning_edges(
        _Pool(pair_distances.features(Algebra(_ONE, x.dtype), x, False)[:4]), _sinh2_halves
    )
    return _from_edges(edges, UNIT.dist(x[edges[:, 0]], x[edges[:, 1]]))


def lca_linkage(x: Tensor) -> Floats:
    edges = _spanning_edges(
        _Pool(pair_depths.features(Algebra(_ONE, x.dtype), x, False)[:3]), _shallowness
    )
    depths = UNIT.lca_depth(x[edges[:, 0]], x[edges[:, 1]])
    return _from_edges(edges, (UNIT.dist0(x).max() - depths).clamp_min(0))


def single_linkage_by_dist(x: Tensor, manifold: RiemannianManifold) -> Floats:
    """On any manifold."""

    def distances(pool: _Pool, slot: int, count: int) -> Floats:
        points = pool.table.mT.to(x.device)
        row = as_array(manifold.dist(points[slot : slot + 1], points[:count]))
        if np.isnan(row).any():
            raise ValueError(f"linkage: {type(manifold).__name__}.dist gave NaN for valid points")
        return row

    edges = _spanning_edges(_Pool([x.cpu()]), distances)
    return _from_edges(edges, manifold.dist(x[edges[:, 0]], x[edges[:, 1]]).cpu().double())
