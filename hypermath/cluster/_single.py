"""Exact single linkage in O(n) memory, by Prim's algorithm.

Hyperbolic points are float64 space coordinates at c = 1.
"""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import Floats, Integers, as_array
from .._core.trees import from_merges
from ..manifolds import RiemannianManifold
from ..manifolds._unit_curvature import UNIT

Ends = tuple[float, Floats] | Floats  # a number of each edge's two points

_NEAR = 1e-5  # under this versine, the product's rounding would pass 1e-11 of it
_FLOAT64 = np.finfo(np.float64)
_LEAST_SINH = _FLOAT64.tiny**0.25  # that coth r is taken of, so that squares stay finite


class _Edges(Protocol):
    """A ``table`` with a column a point, which ends in the weight of its lightest edge so far."""

    table: Floats

    def relax(self, count: int) -> Integers:
        """Offer the first ``count`` columns an edge to the next one, and say which take it."""


class _ManifoldEdges:
    def __init__(self, x: Tensor, manifold: RiemannianManifold) -> None:
        self.manifold, self.like = manifold, x
        self.table = np.vstack([as_array(x).T, np.full(len(x), np.inf)])

    def relax(self, count: int) -> Integers:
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
            sources[edges.relax(count)] = points[count]
            slot = int(table[-1, :count].argmin())
    return np.stack([sources, points], 1)[:-1]


def _from_edges(edges: Integers, heights: Tensor) -> Floats:
    order = heights.numpy().argsort(kind="stable")
    return from_merges(edges[order].tolist(), heights.numpy()[order])


def single_linkage(x: Tensor) -> Floats:
    edges = _spanning_tree(_DistanceEdges(x.numpy()))
    return _from_edges(edges, UNIT.dist(x[edges[:, 0]], x[edges[:, 1]]))


def lca_linkage(x: Tensor) -> Floats:
    edges = _spanning_tree(_DepthEdges(x.numpy()))
    depths = UNIT.lca_depth(x[edges[:, 0]], x[edges[:, 1]])
    return _from_edges(edges, (UNIT.dist0(x).max() - depths).clamp_min(0))


def single_linkage_by_dist(x: Tensor, manifold: RiemannianManifold) -> Floats:
    """On any manifold."""
    edges = _spanning_tree(_ManifoldEdges(x, manifold))
    return _from_edges(edges, manifold.dist(x[edges[:, 0]], x[edges[:, 1]]).cpu().double())


def _growth_of(sinh: Floats, cosh: Floats) -> Floats:
    """exp(r) - 1."""
    return sinh + sinh * sinh / (1 + cosh)


def _sinh2_half(sinh: Ends, growth: Ends, versines: Floats) -> Floats:
    """sinh²(d/2) = sinh²((r1 - r2) / 2) + sinh r1 sinh r2 (1 - cos θ) / 2."""
    radial = np.square(growth[1] - growth[0]) / (1 + growth[1]) / (4 * (1 + growth[0]))
    return radial + sinh[0] / 2 * sinh[1] * versines


def _near_versines(u: Floats, v: Floats) -> Floats:
    """1 - cos θ between columns, from their differences."""
    steps = v - u
    return np.einsum("ij,ij->j", steps, steps) / 2


class _ScreenedEdges(ABC):
    """Edges in hyperbolic space, of which few need to be weighed.

    An edge can only beat a point's lightest one if the cosine of their angle at the origin passes a
    limit. That limit is a short inner product, so two matrix products leave few edges. Those are
    weighed in NumPy: each point takes a step, and one call of ``dist`` costs as much as that step.

    A column holds a direction, three functions of the radius, the limit's three factors, and the
    weight. ``new`` is the radial part of the point that has just been reached.
    """

    def __init__(self, x: Floats) -> None:
        sinh, self.dimension = np.linalg.norm(x, axis=1), x.shape[1]
        self.rounding = 4 * (self.dimension + 16) * _FLOAT64.eps
        self.table = np.empty((self.dimension + 7, len(x)))
        self.directions, self.radial, self.limits, (self.weights,) = np.split(
            self.table, [-7, -4, -1]
        )
        self.directions[:] = x.T / np.where(sinh, sinh, 1)
        self.radial[:] = self._radial(sinh, np.hypot(1, sinh))
        self.limits[:], self.weights[:] = [[-np.inf], [0], [0]], np.inf

    def relax(self, count: int) -> Integers:
        direction, new = self.directions[:, count], self.radial[:, count].tolist()
        cosines = direction @ self.directions[:, :count]
        (rivals,) = (cosines >= self._factors(new) @ self.limits[:, :count]).nonzero()
        if not len(rivals):
            return rivals
        versines = 1 - cosines[rivals]
        if len(near := (versines < _NEAR).nonzero()[0]):
            versines[near] = _near_versines(direction[:, None], self.directions[:, rivals[near]])
        others = self.radial[:, rivals]
        weights = self._weigh(new, others, versines)
        (lighter,) = (weights < self.weights[rivals]).nonzero()
        if len(slots := rivals[lighter]):
            self.weights[slots] = weights = weights[lighter]
            self._set_limits(slots, others[:, lighter], weights)
        return slots

    @abstractmethod
    def _radial(self, sinh: Floats, cosh: Floats) -> list[Floats]:
        """The three functions of the radius that the other methods need."""

    @abstractmethod
    def _weigh(self, new: list[float], others: Floats, versines: Floats) -> Floats: ...

    @abstractmethod
    def _factors(self, new: list[float]) -> Floats:
        """The new point's side of the limit. The first is 1, so an infinity opens or shuts it."""

    @abstractmethod
    def _set_limits(self, slots: Integers, radial: Floats, weights: Floats) -> None:
        """The other side, lowered by more than any rounding."""


class _DistanceEdges(_ScreenedEdges):
    """The weight is sinh²(d/2). To be under w, cos θ must pass

    (cosh r1 cosh r2 - 1 - 2w) / (sinh r1 sinh r2).
    """

    def _radial(self, sinh: Floats, cosh: Floats) -> list[Floats]:
        return [sinh, cosh, _growth_of(sinh, cosh)]

    def _weigh(self, new: list[float], others: Floats, versines: Floats) -> Floats:
        return _sinh2_half((new[0], others[0]), (new[2], others[2]), versines)

    def _factors(self, new: list[float]) -> Floats:
        sinh = max(new[0], _LEAST_SINH)
        return np.array([1, new[1] / sinh, 1 / sinh])

    def _set_limits(self, slots: Integers, radial: Floats, weights: Floats) -> None:
        sinh = np.maximum(radial[0], _LEAST_SINH)
        self.limits[0, slots] = np.where(weights, -self.rounding, np.inf)  # nothing beats a copy
        self.limits[1, slots] = (1 - self.rounding) * radial[1] / sinh
        self.limits[2, slots] = -(1 + self.rounding) * (1 + 2 * weights) / sinh


class _DepthEdges(_ScreenedEdges):
    """The weight is -sinh² h. With k = coth r, a segment stays outside the radius h only if

    θ < acos(k1 tanh h) + acos(k2 tanh h), and so, as acos is concave,
    cos θ > tanh² h (k1 + k2)² / 2 - 1.
    """

    def _radial(self, sinh: Floats, cosh: Floats) -> list[Floats]:
        sinh = np.maximum(sinh, _LEAST_SINH)
        excess = 1 / (sinh * (sinh + cosh))
        return [1 + excess, excess, sinh * sinh]

    def _weigh(self, new: list[float], others: Floats, versines: Floats) -> Floats:
        difference = others[1] - new[1]
        at_an_end = versines * np.maximum(others[0], new[0]) <= np.abs(difference)
        versines[at_an_end] = 1  # and not 0, for the division
        divisor = difference * difference / versines + 2 * (new[1] + new[0] * others[1]) + versines
        return np.where(at_an_end, -np.minimum(others[2], new[2]), (versines - 2) / divisor)

    def _factors(self, new: list[float]) -> Floats:
        return np.array([1, new[0], new[0] * new[0]])

    def _set_limits(self, slots: Integers, radial: Floats, weights: Floats) -> None:
        tanh2 = (1 - self.rounding) * weights / (weights - 1)
        cross = tanh2 * radial[0]
        deepest = weights <= -radial[2]  # no LCA lies further out than the point itself
        self.limits[0, slots] = np.where(deepest, np.inf, cross * radial[0] / 2 - 1 - self.rounding)
        self.limits[1, slots], self.limits[2, slots] = cross, tanh2 / 2
