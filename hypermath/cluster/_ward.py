"""Ward's rule on Lorentzian centroids in O(n) memory, on float64 space coordinates at c = 1."""

import heapq
from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import Floats, Integers
from .._core.trees import from_merges, rising
from ..manifolds._unit_curvature import UNIT

Entry = tuple[float, int, int]  # the cost of merging a cluster with its partner

_BATCH = 32  # clusters that share a pass over all the others
_REMEMBERED = 24  # merges from one look
_FOLDS = 509  # whose minima bound those merges' costs; a prime, as rows often come in cycles
_GATHERED = 1 << 18  # coordinates at a time


def lorentz_ward_linkage(x: Tensor) -> Floats:
    """Equal points merge first and at no cost. In the search, each would rival all its copies."""
    _, firsts, groups, copies = np.unique(
        x.numpy(), axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    merges = [(first, leaf) for leaf, first in enumerate(firsts[groups.ravel()]) if leaf != first]
    costs, order = [0.0] * len(merges), firsts.argsort()
    leaves = dict(enumerate(firsts[order].tolist()))  # one of each cluster
    if len(leaves) > 1:
        queue = _MergeQueue(_ClusterSums(x.numpy()[firsts[order]], copies[order]))
        for (cost, a, b), union in queue.merges():
            merges.append((leaves[a], leaves.pop(b)))
            costs.append(cost)
            leaves[union] = leaves.pop(a)
    return from_merges(merges, rising(costs))


class _MergeQueue:
    """The merges, cheapest first.

    Ward's rule is not reducible here, so nearest-neighbour chains would not be exact. Instead each
    cluster remembers its cheapest merges among those that it saw when it last looked. That covers
    every pair, through whichever of the two looked later. An entry whose partner is gone is still a
    lower bound, so it is replaced only once it comes first: by the next one, or by a new look.

    Looks are far cheaper in batches. So the unions that head the queue are foreseen, and look at
    all clusters and at each other before they are formed. An unforeseen merge drops those left.
    """

    def __init__(self, sums: "_ClusterSums") -> None:
        size = sums.table.shape[1] - _BATCH
        self.sums, self.names = sums, count(size)
        self.nodes, self.slots = np.arange(size + _BATCH), {slot: slot for slot in range(size)}
        self.options: dict[int, Iterator[tuple[float, int]]] = {}
        self.foreseen: dict[frozenset[int], int] = {}  # the slot of each pair's union
        self.batch = _BATCH
        for start in range(0, size, _BATCH):
            among = min(start + _BATCH, size)
            self._look(np.arange(start, among), among)
        self.queue = sorted(map(self._entry, range(size)))

    def merges(self) -> Iterator[tuple[Entry, int]]:
        """Each merge in turn, with the name of its union."""
        while len(self.slots) > 2:
            entry = self._pop()
            if (pair := frozenset(entry[1:])) not in self.foreseen:
                self._foresee(entry)
            kept, gone = sorted(map(self.slots.pop, pair))
            union = self._move(self.foreseen.pop(pair), kept)
            if gone < len(self.slots):
                self._move(len(self.slots), gone)
            for node in pair:
                del self.options[node]
            heapq.heappush(self.queue, self._entry(union))
            yield entry, union
        yield self._pop(), next(self.names)

    def _move(self, source: int, slot: int) -> int:
        self.sums.table[:, slot] = self.sums.table[:, source]
        self.nodes[slot] = node = int(self.nodes[source])
        self.slots[node] = slot
        return node

    def _look(self, slots: Integers, among: int) -> None:
        found = self.sums.cheapest(slots, among)
        for node, (costs, partners) in zip(self.nodes[slots].tolist(), found, strict=True):
            self.options[node] = zip(costs, self.nodes[partners], strict=True)

    def _entry(self, node: int) -> Entry:
        while (option := next(self.options[node], None)) is None:
            self._look(np.array([self.slots[node]]), len(self.slots))
        return float(option[0]), node, int(option[1])

    def _pop(self) -> Entry:
        """The cheapest entry of two clusters that exist."""
        while True:
            _, node, partner = entry = heapq.heappop(self.queue)
            if node in self.slots:
                if partner in self.slots:
                    return entry
                heapq.heappush(self.queue, self._entry(node))

    def _foresee(self, first: Entry) -> None:
        size, used = len(self.slots), self.batch - len(self.foreseen)
        for slot in self.foreseen.values():
            del self.options[self.nodes[slot]]
        # Each cluster has one entry, so the queue does not run out.
        later = [self._pop() for _ in range(min(3 * used, _BATCH, size) - 1)]
        for entry in later:
            heapq.heappush(self.queue, entry)
        costs = {frozenset(pair): cost for cost, *pair in (first, *later)}
        spare = np.arange(size, size + len(costs))
        a, b = np.array([[self.slots[node] for node in pair] for pair in costs]).T
        self.sums.write_union(spare, a, b, np.array([*costs.values()]))
        self.nodes[spare] = [*islice(self.names, len(spare))]
        self.foreseen, self.batch = dict(zip(costs, spare.tolist(), strict=True)), len(spare)
        self._look(spare, size + len(spare))


class _ClusterSums:
    """A column a cluster: the ambient sum Σ of its points, ‖Σ‖², 1, and the Minkowski norm ‖Σ‖.

    Beyond the clusters lie ``_BATCH`` spare columns.
    """

    def __init__(self, x: Floats, copies: Integers) -> None:
        times = np.hypot(1, np.linalg.norm(x, axis=1))
        rows = [x.T * copies, times * copies, copies**2, np.ones(len(x)), copies]
        self.table = np.ascontiguousarray(np.pad(np.vstack(rows), ((0, 0), (0, _BATCH))))
        self.dimension, self.points = x.shape[1], copies.sum()
        self.rounding = (self.dimension + 4) * np.finfo(np.float64).eps
        self.farthest = times.max()  # no centroid lies further out
        self.scratch = np.empty(_BATCH * self.table.shape[1])

    def write_union(self, slots: Integers, a: Integers, b: Integers, costs: Floats) -> None:
        """Of the clusters a and b. Their cost gives its norm, which would cancel in the sum."""
        union = self.table[:, a] + self.table[:, b]
        union[-1] += costs / 2
        union[-3], union[-2] = union[-1] ** 2, 1
        self.table[:, slots] = union

    def cheapest(self, slots: Integers, among: int) -> Iterator[tuple[Floats, Integers]]:
        """Each slot's cheapest few merges with the first ``among``: rising costs, and partners."""
        few = min(_REMEMBERED, among - 1)
        rows, partners = self._rivals(slots, among, few)
        owners, step = slots[rows], max(1, _GATHERED // self.dimension)
        cuts = [slice(start, start + step) for start in range(0, len(rows), step)]
        costs = np.concatenate([self._costs(owners[cut], partners[cut]) for cut in cuts])
        # Among ties, neighbouring slots pair up, and not all with the first.
        order = np.lexsort([np.abs(partners - owners), costs, rows])
        for start in rows.searchsorted(range(len(slots))).tolist():
            yield costs[order[start : start + few]], partners[order[start : start + few]]

    def _rivals(self, slots: Integers, among: int, few: int) -> tuple[Integers, Integers]:
        """A merge costs 2 (‖Σa + Σb‖ - ‖Σa‖ - ‖Σb‖), and one matrix product gives that for all.

        It cancels far out, so it only rules out what lies beyond its rounding.
        """
        n, asking, norms = self.dimension, self.table[:, slots], self.table[-1, :among]
        weights = np.vstack([-2 * asking[:n], 2 * asking[n], asking[-2], asking[-3]]).T
        rises = self.scratch[: len(slots) * among].reshape(-1, among)
        np.matmul(weights, self.table[:-1, :among], out=rises)
        margins = self.rounding * (2 * asking[n] * self.farthest + self.points / 8)
        found = []
        for row, slot, margin in zip(rises, slots.tolist(), margins.tolist(), strict=True):
            np.sqrt(np.abs(row, out=row), out=row)
            row -= norms
            row[slot] = np.inf
            folded = row[: among - among % _FOLDS].reshape(-1, _FOLDS)
            enough = np.partition(folded.min(0) if len(folded) else row, few - 1)[few - 1]
            found.append((row <= enough + 4 * margin).nonzero()[0])
        return np.arange(len(slots)).repeat([*map(len, found)]), np.concatenate(found)

    def _costs(self, first: Integers, second: Integers) -> Floats:
        """From the distance between the centroids, in a conjugate form that does not cancel."""
        sums = self.table.take(np.stack([first, second]), 1)
        centroids, (a, b) = torch.from_numpy(sums[: self.dimension] / sums[-1]), sums[-1]
        excess = a * b * UNIT.lorentzian_dist2(*centroids.permute(1, 2, 0)).numpy()
        return 2 * excess / (np.sqrt((a + b) ** 2 + excess) + a + b)
