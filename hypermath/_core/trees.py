"""Read and build SciPy linkage matrices without recursion, and check lists of edges."""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .arrays import Data, Floats, Integers, as_array


class Tree(NamedTuple):
    """Nodes are numbered as in SciPy: the leaves, then one for each merge."""

    children: Integers  # (merges, 2)
    heights: Floats  # of every node
    sizes: Integers  # of every node

    @property
    def leaves(self) -> int:
        return len(self.children) + 1

    def starts(self) -> Integers:
        """The place of each node's first leaf in the order that a dendrogram draws them."""
        starts, sizes = [0] * len(self.sizes), self.sizes.tolist()
        for merge, (left, right) in reversed(list(enumerate(self.children.tolist()))):
            starts[left] = starts[self.leaves + merge]
            starts[right] = starts[left] + sizes[left]
        return np.array(starts)


def read_tree(operation: str, tree: Data) -> Tree:
    matrix = as_array(tree)
    if matrix.ndim != 2 or matrix.shape[1] != 4 or not len(matrix):
        raise ValueError(
            f"{operation}: tree must be a SciPy linkage matrix of shape (leaves - 1, 4), got "
            f"{matrix.shape}"
        )
    matrix, leaves = matrix.astype(np.float64), len(matrix) + 1
    once_each = np.array_equal(np.sort(matrix[:, :2], axis=None), np.arange(2 * leaves - 2))
    if not once_each or (matrix[:, :2].max(1) >= np.arange(leaves, 2 * leaves - 1)).any():
        raise ValueError(
            f"{operation}: tree is no valid linkage matrix: each node must be merged exactly once, "
            "after the row that forms it"
        )
    children, sizes = matrix[:, :2].astype(np.int64), [1] * leaves
    for left, right in children.tolist():
        sizes.append(sizes[left] + sizes[right])
    return Tree(children, np.concatenate([np.zeros(leaves), matrix[:, 2]]), np.array(sizes))


def from_merges(pairs: Iterable[tuple[int, int]], heights: Floats) -> Floats:
    """The linkage matrix that merges, in turn, the clusters that hold each pair of leaves."""
    from scipy.cluster.hierarchy import DisjointSet

    leaves = len(heights) + 1
    sets, nodes = DisjointSet(range(leaves)), list(range(leaves))
    rows = []
    for merge, (a, b) in enumerate(pairs):
        left, right = sorted((nodes[sets[a]], nodes[sets[b]]))
        sets.merge(a, b)
        nodes[sets[a]] = leaves + merge
        rows.append((left, right, heights[merge], sets.subset_size(a)))
    return np.array(rows, dtype=np.float64)


def rising(costs: Iterable[float]) -> Floats:
    """Heights for merges in this order: each cost, or just above the last height if it is no more.

    A running maximum would tie heights, and SciPy's ``fcluster`` cannot cut between tied merges.
    """
    return np.array(list(accumulate(costs, lambda last, cost: max(cost, last * (1 + 1e-12)))))


def check_edges(operation: str, count: int, edges: Data) -> Integers:
    """Check that the edges join these points, and return them as an ``(E, 2)`` array."""
    pairs = as_array(edges)
    pairs = pairs if pairs.size else np.empty((0, 2), dtype=np.int64)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise ValueError(
            f"{operation}: edges must be integers of shape (E, 2), got {pairs.dtype} {pairs.shape}"
        )
    if ((pairs < 0) | (pairs >= count)).any():
        raise ValueError(f"{operation}: edges must index the {count} points, from 0")
    return pairs.astype(np.int64)


def distinct_edges(pairs: Integers, count: int) -> Integers:
    """Sorted, without loops and repeats."""
    keys = np.sort((pairs[:, 0] * count + pairs[:, 1])[pairs[:, 0] != pairs[:, 1]])
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], count), 1)
