"""Ward's rule on Lorentzian centroids in O(n) memory, on float64 space coordinates at c = 1."""

import heapq

import numpy as np
import torch
from torch import Tensor

from .._core.trees import Floats, Integers, from_merges, rising
from ..manifolds.internal import UNIT

_TRUSTED = 1e-9  # the relative error up to which a cost from the matrix product stands


class _Clusters:
    """A column a cluster: the ambient sum Σ of its points, ‖Σ‖², 1, and the Minkowski norm ‖Σ‖."""

    def __init__(self, x: Tensor, copies: Integers) -> None:
        times = UNIT.time(x).numpy()
        sums = [x.numpy().T * copies, times * copies]
        self.table = np.vstack([*sums, copies**2, np.ones(len(x)), copies]).copy()
        self.dimension, self.points = x.shape[1], copies.sum()
        self.rounding = (self.dimension + 4) * np.finfo(np.float64).eps
        self.farthest = times.max()  # no centroid lies further out

    def cheapest(self, slot: int, among: int) -> tuple[float, int]:
        """The cost and the partner of the cheapest merge with one of the first ``among``.

        A merge costs 2 (‖Σa + Σb‖ - ‖Σa‖ - ‖Σb‖). One matrix product gives that roughly for all.
        It cancels far out, so any that it cannot rule out are then found exactly.
        """
        n, own, norms = self.dimension, self.table[:, slot], self.table[-1, :among]
        weights = np.concatenate([-2 * own[:n], [2 * own[n], 1, own[n + 1]]])
        rises = weights @ self.table[:-1, :among]
        np.sqrt(np.abs(rises, out=rises), out=rises)
        rises -= norms
        rises[slot : slot + 1] = np.inf
        partner = int(rises.argmin())
        margin = self.rounding * (2 * own[n] * self.farthest + self.points / 8)
        rivals = np.flatnonzero(rises <= rises[partner] + 4 * margin)
        if len(rivals) == 1 and margin <= _TRUSTED * (rises[partner] - own[-1]):
            return 2 * float(rises[partner] - own[-1]), partner
        rivals = rivals[::-1]  # among ties, neighbouring slots pair up, and not all with the first
        a, b = own[-1], norms[rivals]
        excess = a * b * self._chords(own[: n + 1] / a, self.table[: n + 1, rivals] / b)
        costs = 2 * excess / (np.sqrt((a + b) ** 2 + excess) + a + b)  # the conjugate form
        return float(costs.min()), int(rivals[costs.argmin()])

    def _chords(self, x: Floats, others: Floats) -> Floats:
        """The squared Lorentzian distances from one ambient point to the columns of ``others``."""
        if self.rounding * self.farthest**2 > _TRUSTED:
            spaces = torch.from_numpy(x[:-1]), torch.from_numpy(others[:-1].T)
            return UNIT.lorentzian_dist2(*spaces).numpy()
        # Nearer the origin differences are exact enough, and spare the cost of tensor calls.
        step = others[:-1] - x[:-1, None]
        square = np.einsum("ij,ij->j", step, step)
        return square - np.square((2 * x[:-1] @ step + square) / (others[-1] + x[-1]))

    def merge(self, kept: int, gone: int, cost: float, last: int) -> None:
        """Merge two slots into the first, and move the last cluster into the other."""
        table = self.table
        table[:-3, kept] += table[:-3, gone]
        table[-1, kept] += table[-1, gone] + cost / 2
        table[-3, kept] = table[-1, kept] ** 2
        table[:, gone] = table[:, last]


def lorentz_ward_linkage(x: Tensor) -> Floats:
    """Equal points merge first and at no cost. In the search, each would rival all its copies."""
    _, firsts, groups, copies = np.unique(
        x.numpy(), axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    equal = [(first, leaf) for leaf, first in enumerate(firsts[groups.ravel()]) if leaf != first]
    order = firsts.argsort()
    merges, costs = _merges(_Clusters(x[firsts[order]], copies[order]), firsts[order].tolist())
    return from_merges(equal + merges, rising([0.0] * len(equal) + costs))


def _merges(clusters: _Clusters, leaves: list[int]) -> tuple[list[tuple[int, int]], list[float]]:
    """Ward's rule is not reducible here, so nearest-neighbour chains would not be exact.

    Instead each cluster remembers its cheapest merge among those alive when it last looked. That
    covers every pair, through whichever of the two looked later. An entry whose partner is gone is
    still a lower bound, so it is renewed only once it comes first.
    """
    count = len(leaves)
    nodes = list(range(count))  # by slot, as ``leaves`` has a leaf of each cluster
    slots = dict(enumerate(nodes))

    def entry(slot: int, among: int) -> tuple[float, int, int]:
        cost, partner = clusters.cheapest(slot, among)
        return cost, nodes[slot], nodes[partner]

    queue = sorted(entry(slot, slot) for slot in range(1, count))
    merges, costs = [], []
    while len(slots) > 1:
        cost, node, partner = heapq.heappop(queue)
        if node not in slots:
            continue
        if partner in slots:
            kept, gone = sorted((slots.pop(node), slots.pop(partner)))
            merges.append((leaves[kept], leaves[gone]))
            costs.append(cost)
            last, node = len(slots) + 1, count + len(merges)
            clusters.merge(kept, gone, cost, last)
            nodes[kept], slots[node] = node, kept
            if gone < last:
                nodes[gone], leaves[gone], slots[nodes[last]] = nodes[last], leaves[last], gone
        if len(slots) > 1:
            heapq.heappush(queue, entry(slots[node], len(slots)))
    return merges, costs
