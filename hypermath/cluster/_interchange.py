"""Lower Dasgupta's cost by exchanging neighbouring subtrees (nearest-neighbour interchange)."""

from typing import Any

import numpy as np

from .._core.arrays import Floats, Integers
from .._core.trees import from_merges, read_tree, rising

Children = dict[int, list[int]]

_DENSIFIED = 3000  # up to so many leaves, filling a sparse matrix in takes under 0.3 GB


class _DenseSimilarities:
    """Keeps each subtree's leaves, and its summed similarity to every leaf."""

    def __init__(self, matrix: Any, children: Children) -> None:
        self.rows = dict(enumerate(matrix))
        self.members = {leaf: np.array([leaf]) for leaf in self.rows}
        for node, two in children.items():
            self.join(node, *two)

    def join(self, node: int, a: int, b: int) -> None:
        self.rows[node] = np.add(self.rows[a], self.rows[b], dtype=np.float64)
        self.members[node] = np.concatenate([self.members[a], self.members[b]])

    def between(self, small: int, large: int) -> float:
        if len(members := self.members[small]) == 1:
            return float(self.rows[large][small])
        return float(self.rows[large].take(members).sum())


class _SparseSimilarities:
    """Keeps nothing that grows with the square of the leaves."""

    def __init__(self, matrix: Any, children: Children) -> None:
        self.matrix, self.children, self.leaves = matrix, children, matrix.shape[0]

    def join(self, node: int, a: int, b: int) -> None:
        """The tree's own ``children`` say all that is needed."""

    def between(self, small: int, large: int) -> float:
        return float(self.matrix[self.members(small)][:, self.members(large)].sum())

    def members(self, node: int) -> Integers:
        found, pending = [], [node]
        while pending:
            node = pending.pop()
            if node < self.leaves:
                found.append(node)
            else:
                pending += self.children[node]
        return np.array(found)


class _MutableTree:
    """A tree that knows the similarity across each merge.

    Turning ((A, B), C) into ((A, C), B) saves |B| w(A, C) - |C| w(A, B), and changes nothing else.
    """

    def __init__(self, tree: Floats, pairs: Any) -> None:
        start = read_tree("HypHC", tree)
        self.leaves = start.leaves
        self.children = dict(enumerate(start.children.tolist(), start.leaves))
        self.sizes: list[int] = start.sizes.tolist()
        if not isinstance(pairs, np.ndarray) and start.leaves <= _DENSIFIED:
            pairs = pairs.toarray()
        kind = _DenseSimilarities if isinstance(pairs, np.ndarray) else _SparseSimilarities
        self.similarities = kind(pairs + pairs.T, self.children)
        self.across = {node: self.similarity(*two) for node, two in self.children.items()}

    def similarity(self, a: int, b: int) -> float:
        if self.sizes[a] > self.sizes[b]:
            a, b = b, a
        return self.similarities.between(a, b)

    def exchange(self, node: int) -> int | None:
        """Make the best exchange under ``node``, and return the child that it changed."""
        options = []
        for inner, c in (self.children[node], self.children[node][::-1]):
            if inner >= self.leaves:
                a, b = sorted(self.children[inner], key=self.sizes.__getitem__)
                with_a = self.similarity(a, c)
                before = self.sizes[c] * self.across[inner]
                for near, far, weight in ((a, b, with_a), (b, a, self.across[node] - with_a)):
                    saving = self.sizes[far] * weight - before
                    if saving > 1e-9 * self.sizes[node] * (self.across[node] + self.across[inner]):
                        options.append((saving, inner, near, far, c))
        if not options:
            return None
        _, inner, near, far, c = max(options)
        # Summed anew: a difference could round below 0, and exchanges would then never end.
        weight = self.similarity(near, c)
        self.across[node] = self.across[inner] + self.similarity(far, c)
        self.children[node], self.children[inner] = [inner, far], [near, c]
        self.across[inner], self.sizes[inner] = weight, self.sizes[near] + self.sizes[c]
        self.similarities.join(inner, near, c)
        return inner


def improve(start: Floats, pairs: Any) -> Floats:
    """A tree that no single exchange makes cheaper."""
    tree = _MutableTree(start, pairs)
    parents = {child: node for node, two in tree.children.items() for child in two}
    pending = dict.fromkeys(reversed(tree.children))
    while pending:
        node = pending.popitem()[0]
        if (inner := tree.exchange(node)) is not None:
            parents.update({child: n for n in (node, inner) for child in tree.children[n]})
            pending.update(dict.fromkeys([parents.get(node, node), node, inner]))
    return _as_linkage(tree)


def _as_linkage(tree: _MutableTree) -> Floats:
    """A height is 1 less the mean similarity across the merge, as a share of the greatest one.

    Where no exchange saves anything, that mean falls towards the root, up to rounding.
    """
    children, sizes = tree.children, tree.sizes
    means = {node: tree.across[node] / (sizes[a] * sizes[b]) for node, (a, b) in children.items()}
    greatest = max(means.values()) or 1.0
    heights, leaf = [0.0] * len(sizes), list(range(len(sizes)))
    for node in sorted(children, key=sizes.__getitem__):
        a, b = children[node]
        heights[node], leaf[node] = max(1 - means[node] / greatest, heights[a], heights[b]), leaf[a]
    order = sorted(children, key=lambda node: (heights[node], sizes[node]))
    merges = [(leaf[a], leaf[b]) for a, b in map(children.__getitem__, order)]
    return from_merges(merges, rising(heights[node] for node in order))
