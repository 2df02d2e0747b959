"""The non-ancestors that each node is trained against."""

import numpy as np
import torch
from torch import Tensor

from ..._core.arrays import Floats, Integers
from .dag import Hierarchy
from .objectives import Objective

KEPT = 8  # negatives a node
_BLOCK = 16384  # nodes whose candidates are held at once
_WELL_INSIDE = -0.25  # the farness in a cone that could shrink by a fifth


class Negatives:
    """Tables ``(nodes, KEPT)`` of unlinked nodes. A node fills spare places with itself."""

    def __init__(self, hierarchy: Hierarchy, objective: Objective) -> None:
        self.hierarchy, self.objective, self.count = hierarchy, objective, len(hierarchy.order)
        self.keys = hierarchy.links[:, 0] * self.count + hierarchy.links[:, 1]
        self.link_starts = hierarchy.link_starts()
        inner = np.flatnonzero(~hierarchy.is_leaf())
        self.inner = inner[np.argsort(hierarchy.parent[inner], kind="stable")]
        self.inner_starts = np.searchsorted(hierarchy.parent[self.inner], np.arange(self.count + 1))

    def none(self) -> Integers:
        return np.arange(self.count)[:, None].repeat(KEPT, 1)

    def nearer(
        self, known: Integers, direction: Tensor, level: Tensor, rng: np.random.Generator
    ) -> Integers:
        """The nearest among the known negatives and some new candidates."""

        def farness(nodes: Integers, others: Integers) -> Floats:
            pairs = (
                torch.from_numpy(nodes.repeat(others.shape[1])),
                torch.from_numpy(others.ravel()),
            )
            return self.objective.farness(direction, level, *pairs).numpy().reshape(others.shape)

        found, edges = [], self.hierarchy.edges
        for start in range(0, self.count, _BLOCK):
            nodes = np.arange(start, min(start + _BLOCK, self.count))[:, None]
            candidates = self._without_links(nodes, self._candidates(nodes, known, rng))
            if self.objective.transitive and not self.hierarchy.closed:
                # A cone that holds the parent well inside is an ancestor's, or the parent's fault.
                children, parents = edges[(start <= edges[:, 0]) & (edges[:, 0] < start + _BLOCK)].T
                rows = children - start
                held, columns = np.nonzero(farness(parents, candidates[rows]) < _WELL_INSIDE)
                candidates[rows[held], columns] = children[held]
            far = farness(nodes, candidates)
            far[candidates == nodes] = np.inf
            nearest = torch.from_numpy(far).topk(KEPT, largest=False, sorted=False).indices
            found.append(np.take_along_axis(candidates, nearest.numpy(), 1))
        return np.concatenate(found)

    def _candidates(self, nodes: Integers, known: Integers, rng: np.random.Generator) -> Integers:
        """What lies near a node is mostly its kin, or near its kin, or near what lies near it."""
        parent, size = self.hierarchy.parent, self.hierarchy.size

        def among(items: Integers, starts: Integers, of: Integers, draws: int) -> Integers:
            offsets = rng.random((len(of), draws)) * (starts[of + 1] - starts[of])
            return items.take(starts[of] + offsets.astype(np.int64), mode="clip")

        def inner_child(of: Integers) -> Integers:
            return among(self.inner, self.inner_starts, of, of.shape[1])

        def below(of: Integers) -> Integers:
            return of + rng.integers(size[of])

        def negative(of: Integers, draws: int = 1) -> Integers:
            return known[of, rng.integers(KEPT, size=(len(of), draws))]

        ancestors = among(self.hierarchy.links[:, 1], self.link_starts, nodes, 3)
        relative = below(parent[nodes])
        kin = inner_child(ancestors), inner_child(nodes), relative, below(nodes)
        near_kin = negative(parent[nodes], 2), negative(relative, 2)
        near = inner_child(negative(nodes)), parent[negative(nodes)], negative(negative(nodes), 2)
        anywhere = rng.choice(self.inner, nodes.shape)
        return np.concatenate([known[nodes[:, 0]], *kin, *near_kin, *near, anywhere], 1)

    def _without_links(self, nodes: Integers, candidates: Integers) -> Integers:
        """The node itself takes the place of its ancestors and of repeats."""
        candidates = np.sort(candidates, 1)
        keys = nodes * self.count + candidates
        refused = self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys
        refused[:, 1:] |= candidates[:, 1:] == candidates[:, :-1]
        return np.where(refused, nodes, candidates)
