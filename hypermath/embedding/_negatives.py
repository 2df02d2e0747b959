"""The non-ancestors that each node is trained against."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .._core.trees import Integers
from ._dag import Hierarchy

KEPT = 8  # negatives a node
_BLOCK = 16384  # nodes whose candidates are held at once

Farness = Callable[[Tensor, Tensor], Tensor]


class Negatives:
    """Tables ``(nodes, KEPT)`` of non-ancestors. A node fills spare places with itself."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy, self.count = hierarchy, len(hierarchy.order)
        self.keys = hierarchy.links[:, 0] * self.count + hierarchy.links[:, 1]
        self.link_starts = hierarchy.link_starts()
        inner = np.flatnonzero(~hierarchy.is_leaf())
        self.inner = inner[np.argsort(hierarchy.parent[inner], kind="stable")]
        self.inner_starts = np.searchsorted(hierarchy.parent[self.inner], np.arange(self.count + 1))

    def none(self) -> Integers:
        return np.arange(self.count)[:, None].repeat(KEPT, 1)

    def at_random(self, rng: np.random.Generator) -> Integers:
        """Half are any nodes with children, and half are drawn as often as they are linked to."""
        shape = self.count, KEPT // 2
        drawn = rng.choice(self.inner, shape), rng.choice(self.hierarchy.links[:, 1], shape)
        return self._without_links(np.arange(self.count)[:, None], np.concatenate(drawn, 1))

    def nearer(self, known: Integers, farness: Farness, rng: np.random.Generator) -> Integers:
        """The nearest among the known negatives and some new candidates."""
        found = []
        for start in range(0, self.count, _BLOCK):
            nodes = np.arange(start, min(start + _BLOCK, self.count))[:, None]
            candidates = self._without_links(nodes, self._candidates(nodes, known, rng))
            pairs = np.broadcast_to(nodes, candidates.shape).flatten(), candidates.ravel()
            far = farness(*map(torch.from_numpy, pairs)).numpy().reshape(candidates.shape)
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
