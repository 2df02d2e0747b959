"""Ward's rule on Lorentzian centroids in O(n) memory, on float64 space coordinates at c = 1."""

import heapq
from collections.abc import Iterator
from itertools import count, islice

import numpy as np
from torch import Tensor

from .._core.arrays import Floats, Integers
from .._core.trees import from_merges, rising
from ._sums import BATCH, Sums

Entry = tuple[float, int, int]  # the cost of merging a cluster with its partner


def lorentz_ward_linkage(x: Tensor) -> Floats:
    """Equal points merge first and at no cost. In the search, each would rival all its copies."""
    _, firsts, groups, copies = np.unique(
        x.numpy(), axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    merges = [(first, leaf) for leaf, first in enumerate(firsts[groups.ravel()]) if leaf != first]
    costs, order = [0.0] * len(merges), firsts.argsort()
    leaves = dict(enumerate(firsts[order].tolist()))  # one of each cluster
    if len(leaves) > 1:
        for (cost, a, b), union in _Search(Sums(x.numpy()[firsts[order]], copies[order])).merges():
            merges.append((leaves[a], leaves.pop(b)))
            costs.append(cost)
            leaves[union] = leaves.pop(a)
    return from_merges(merges, rising(costs))


class _Search:
    """Ward's rule is not reducible here, so nearest-neighbour chains would not be exact.

    Instead each cluster remembers its cheapest merges among those that it saw when it last looked.
    That covers every pair, through whichever of the two looked later. An entry whose partner is
    gone is still a lower bound, so it is replaced only once it comes first: by the next one, or by
    a new look.

    Looks are far cheaper in batches. So the unions that head the queue are foreseen, and look at
    all clusters and at each other before they are formed. An unforeseen merge drops those left.
    """

    def __init__(self, sums: Sums) -> None:
        size = sums.table.shape[1] - BATCH
        self.sums, self.names = sums, count(size)
        self.nodes, self.slots = np.arange(size + BATCH), {slot: slot for slot in range(size)}
        self.options: dict[int, Iterator[tuple[float, int]]] = {}
        self.foreseen: dict[frozenset[int], int] = {}  # the slot of each pair's union
        self.batch = BATCH
        for start in range(0, size, BATCH):
            among = min(start + BATCH, size)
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
        later = [self._pop() for _ in range(min(3 * used, BATCH, size) - 1)]
        for entry in later:
            heapq.heappush(self.queue, entry)
        costs = {frozenset(pair): cost for cost, *pair in (first, *later)}
        spare = np.arange(size, size + len(costs))
        a, b = np.array([[self.slots[node] for node in pair] for pair in costs]).T
        self.sums.write_union(spare, a, b, np.array([*costs.values()]))
        self.nodes[spare] = [*islice(self.names, len(spare))]
        self.foreseen, self.batch = dict(zip(costs, spare.tolist(), strict=True)), len(spare)
        self._look(spare, size + len(spare))
