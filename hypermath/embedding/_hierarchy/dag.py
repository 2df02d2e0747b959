"""A hierarchy as arrays: who lies above whom, and a spanning forest to lay it out by."""

from collections.abc import Hashable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core.arrays import Integers
from ..._core.trees import distinct_edges

MOST_LINKS = 20_000_000
_STRAY = 0.2  # the share of indirect pairs that a list of direct edges may have
_BLOCK = 1 << 20  # implied pairs that are held at once
_SHOWN = 12  # names of a cycle
_BITS = 1 << 27  # that are held at once


class Hierarchy(NamedTuple):
    """Nodes are numbered depth first along a spanning forest, so a subtree is a run of numbers."""

    order: Integers  # the number that each node came with
    parent: Integers  # the deepest one; a root is its own
    depth: Integers
    size: Integers  # of the subtree
    edges: Integers  # (count, 2): the links that no others imply
    links: Integers  # (count, 2): a node and an ancestor to train on, sorted
    closed: bool  # whether the links are the closure of the given pairs, or just those pairs

    def is_leaf(self) -> NDArray[np.bool_]:
        return np.bincount(self.edges[:, 1], minlength=len(self.order)) == 0

    def link_starts(self) -> Integers:
        """Where each node's links begin, and then where the last one's end."""
        return np.searchsorted(self.links[:, 0], np.arange(len(self.order) + 1))

    def part(self, nodes: Integers) -> "Hierarchy":
        """That of these nodes, by the numbers they came with. They include their ancestors."""
        numbers = np.full(len(self.order), -1)
        numbers[nodes] = np.arange(len(nodes))
        pairs = numbers[self.order[self.edges if self.closed else self.links]]
        part = read_hierarchy("add", pairs[pairs[:, 0] >= 0], range(len(nodes)), self.closed)
        return part._replace(order=nodes[part.order])

    def with_ancestors(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        count = len(self.order)
        reached = _parents_from_the_top(self.edges, count, np.flatnonzero(chosen).tolist())
        return np.isin(np.arange(count), list(reached))

    def generations(self) -> list[Integers]:
        """The nodes of each depth, from the roots down."""
        return np.split(
            np.argsort(self.depth, kind="stable"), np.bincount(self.depth).cumsum()[:-1]
        )


def read_hierarchy(
    operation: str, pairs: Integers, names: Sequence[Hashable], closure: bool | None
) -> Hierarchy:
    """From pairs of a node's number and an ancestor's, in any order and with any repeats.

    With ``closure=None`` a part of a closure stays as it is, since the rest may be held out.
    """
    count = len(names)
    pairs = distinct_edges(pairs, count)
    above = _lists_above(pairs, count)
    try:
        downwards = list(TopologicalSorter(dict(enumerate(above))).static_order())
    except CycleError as error:
        cycle = [repr(names[node]) for node in reversed(error.args[1])]
        if len(cycle) > _SHOWN:
            cycle[_SHOWN - 2 : -2] = [f"({len(cycle) - _SHOWN} more)"]
        raise ValueError(
            f"{operation}: pairs hold a cycle, in which each lies under the next: "
            f"{' -> '.join(cycle)}; remove one of these pairs"
        ) from None
    parent, depth, size, place = _spanning_forest(above, downwards)
    edges = _without_shortcuts(pairs, parent, size, place)
    if closure is None:
        closure = not _is_part_of_closure(edges, pairs, count)
    links = _close(operation, edges, downwards, parent, depth, size) if closure else pairs
    order = np.argsort(place)
    edges, links = (distinct_edges(place[part], count) for part in (edges, links))
    parent, depth, size = place[parent[order]], depth[order], size[order]
    return Hierarchy(order, parent, depth, size, edges, links, closure)


def _lists_above(pairs: Integers, count: int) -> list[list[int]]:
    """What the sorted pairs put above each node."""
    ends, flat = np.bincount(pairs[:, 0], minlength=count).cumsum().tolist(), pairs[:, 1].tolist()
    return [flat[start:end] for start, end in pairwise([0, *ends])]


def _spanning_forest(above: list[list[int]], downwards: list[int]) -> Integers:
    """Each node's deepest parent, depth, size and place in depth-first order, as four rows."""
    count = len(above)
    parent, depth, size = list(range(count)), [0] * count, [1] * count
    for node in downwards:
        if above[node]:
            parent[node] = max(above[node], key=depth.__getitem__)
            depth[node] = depth[parent[node]] + 1
    by_depth = sorted(range(count), key=depth.__getitem__)  # the same for edges and their closure
    for node in reversed(by_depth):
        if depth[node]:
            size[parent[node]] += size[node]
    place, free, free_at_top = [0] * count, [0] * count, 0
    for node in by_depth:
        if depth[node]:
            place[node] = free[parent[node]]
            free[parent[node]] += size[node]
        else:
            place[node], free_at_top = free_at_top, free_at_top + size[node]
        free[node] = place[node] + 1
    return np.array([parent, depth, size, place])


def _without_shortcuts(
    pairs: Integers, parent: Integers, size: Integers, place: Integers
) -> Integers:
    """Drop the pairs that the forest implies, and then those that any other path does."""
    (lower, upper), count = pairs.T, len(parent)
    in_subtree = (place[upper] < place[lower]) & (place[lower] < place[upper] + size[upper])
    edges: Integers = pairs[(upper == parent[lower]) | ~in_subtree]
    doubtful = np.flatnonzero(edges[:, 1] != parent[edges[:, 0]])
    implied = lies_below(edges, count, edges[doubtful, 0], edges[doubtful, 1], indirectly=True)
    return np.delete(edges, doubtful[implied], 0)


def _is_part_of_closure(edges: Integers, pairs: Integers, count: int) -> bool:
    """Whether the pairs are more than direct edges, and yet less than all that these imply."""
    if len(edges) >= (1 - _STRAY) * len(pairs):
        return False
    given = as_matrix(pairs, count)
    rounds = np.diff(given.indptr)[edges[:, 1]].cumsum(dtype=np.int64) // max(_BLOCK, len(pairs))
    blocks = np.split(edges, np.flatnonzero(np.diff(rounds)) + 1)
    return any((as_matrix(block, count) @ given > given).nnz for block in blocks)


def as_matrix(pairs: Integers, count: int) -> Any:
    """A sparse array that is true at these pairs."""
    from scipy import sparse

    return sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))


def _close(
    operation: str,
    edges: Integers,
    downwards: list[int],
    parent: Integers,
    depth: Integers,
    size: Integers,
) -> Integers:
    """Every node with each of its ancestors."""
    above, total = _lists_above(edges, len(parent)), int(depth.sum())
    ancestors: list[list[int]] = [[]] * len(above)
    for node in downwards:
        if total > MOST_LINKS:
            raise ValueError(
                f"{operation}: pairs imply over {MOST_LINKS:,} pairs of a node and an ancestor; "
                "pass closure=False to train on the given ones alone"
            )
        found = set(above[node]).union(*(ancestors[other] for other in above[node]))
        ancestors[node] = list(found)
        if len(above[node]) > 1:  # its subtree inherits what further parents add, so count it now
            total += (len(found) - len(ancestors[parent[node]]) - 1) * int(size[node])
    owners = np.repeat(np.arange(len(above)), [len(row) for row in ancestors])
    others = np.fromiter((other for row in ancestors for other in row), np.int64, len(owners))
    return np.stack([owners, others], 1)


def lies_below(
    edges: Integers, count: int, lower: Integers, upper: Integers, indirectly: bool = False
) -> NDArray[np.bool_]:
    """Whether a path of the sorted edges leads up from each ``lower`` node to its ``upper`` one.

    The two broadcast. ``indirectly`` asks for a path of at least two edges. Each node inherits
    its parents' ancestors as the bits of one integer, for as many upper nodes at a time as fit.
    """
    asked = np.flatnonzero(np.bincount(lower.ravel(), minlength=count))
    parents = _parents_from_the_top(edges, count, asked.tolist())
    targets = np.intersect1d(upper, np.fromiter(parents, np.int64))
    places = np.full(count, -1)
    places[targets] = np.arange(len(targets))
    rows, columns = asked.searchsorted(lower), places[upper]
    found = np.zeros(np.broadcast_shapes(lower.shape, upper.shape), bool)
    step = max(64, _BITS // max(1, len(parents)))
    for start in range(0, len(targets), step):
        bit_of = {node: bit for bit, node in enumerate(targets[start : start + step].tolist())}
        above: dict[int, int] = {}
        answers: dict[int, int] = {}
        for node, its_parents in parents.items():
            inherited = own = 0
            for parent in its_parents:
                inherited |= above[parent]
                own |= 1 << bit_of[parent] if parent in bit_of else 0
            above[node] = inherited | own
            answers[node] = inherited if indirectly else above[node]
        width = len(bit_of) // 8 + 1
        packed = b"".join(answers[node].to_bytes(width, "little") for node in asked.tolist())
        table = np.frombuffer(packed, np.uint8).reshape(len(asked), width)
        # The bit after the last is never set, and answers for the nodes of other rounds.
        bits = np.where((start <= columns) & (columns < start + step), columns - start, len(bit_of))
        found |= (table[rows, bits // 8] & (1 << bits % 8).astype(np.uint8)) > 0
    return found


def _parents_from_the_top(
    edges: Integers, count: int, nodes: Iterable[int]
) -> dict[int, list[int]]:
    """The parents of these nodes and of their ancestors. Each node comes after its own."""
    starts = np.append(0, np.bincount(edges[:, 0], minlength=count).cumsum())
    done: dict[int, list[int]] = {}
    pending = list(nodes)
    while pending:
        if (node := pending.pop()) not in done:
            parents = edges[starts[node] : starts[node + 1], 1].tolist()
            if waiting := [parent for parent in parents if parent not in done]:
                pending += [node, *waiting]
            else:
                done[node] = parents
    return done
