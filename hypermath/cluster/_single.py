"""Exact single linkage in O(n) memory. Hyperbolic points are float64 space coordinates at c = 1."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import Floats, Integers, as_array
from .._core.trees import from_merges
from ..manifolds import RiemannianManifold
from ..manifolds._unit_curvature import UNIT
from ._edges import Depths, Distances


class _Edges(Protocol):
    """A ``table`` with a column a point, which ends in the weight of its lightest edge so far."""

    table: Floats

    def lighten(self, count: int) -> Integers:
        """Offer the first ``count`` columns an edge to the next one, and say which take it."""


class _ByDist:
    def __init__(self, x: Tensor, manifold: RiemannianManifold) -> None:
        self.manifold, self.like = manifold, x
        self.table = np.vstack([as_array(x).T, np.full(len(x), np.inf)])

    def lighten(self, count: int) -> Integers:
        points = torch.from_numpy(self.table[:-1, : count + 1].T).to(self.like)
        row = as_array(self.manifold.dist(points[count:], points[:count]))
        if np.isnan(row).any():
            name = type(self.manifold).__name__
            raise ValueError(f"linkage: {name}.dist gave NaN for valid points")
        closer = np.flatnonzero(row < self.table[-1, :count])
        self.table[-1, closer] = row[closer]
        return closer


def _spanning_tree(edges: _Edges) -> Integers:
    """The lightest one, by Prim's algorithm. The points not yet reached fill the first columns."""
    table, slot = edges.table, 0
    points = np.arange(table.shape[1])
    sources = np.zeros_like(points)
    for count in reversed(range(len(points))):
        table[:, slot], table[:, count] = table[:, count], table[:, slot].copy()
        points[slot], points[count] = points[count], points[slot]
        sources[slot], sources[count] = sources[count], sources[slot]
        if count:
            sources[edges.lighten(count)] = points[count]
            slot = int(table[-1, :count].argmin())
    return np.stack([sources, points], 1)[:-1]


def _from_edges(edges: Integers, heights: Tensor) -> Floats:
    order = heights.numpy().argsort(kind="stable")
    return from_merges(edges[order].tolist(), heights.numpy()[order])


def single_linkage(x: Tensor) -> Floats:
    edges = _spanning_tree(Distances(x.numpy()))
    return _from_edges(edges, UNIT.dist(x[edges[:, 0]], x[edges[:, 1]]))


def lca_linkage(x: Tensor) -> Floats:
    edges = _spanning_tree(Depths(x.numpy()))
    depths = UNIT.lca_depth(x[edges[:, 0]], x[edges[:, 1]])
    return _from_edges(edges, (UNIT.dist0(x).max() - depths).clamp_min(0))


def single_linkage_by_dist(x: Tensor, manifold: RiemannianManifold) -> Floats:
    """On any manifold."""
    edges = _spanning_tree(_ByDist(x, manifold))
    return _from_edges(edges, manifold.dist(x[edges[:, 0]], x[edges[:, 1]]).cpu().double())
