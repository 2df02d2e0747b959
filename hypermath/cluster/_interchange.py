"""Lower Dasgupta's cost by exchanging neighbouring subtrees."""

from typing import Any

import numpy as np

from .._core.trees import Floats, Integers, from_merges, read_tree, rising


class _Search:
    """A tree that knows its leaves, and the similarity across each merge.

    Turning ((A, B), C) into ((A, C), B) saves |B| w(A, C) - |C| w(A, B), and changes nothing else.
    """

    def __init__(self, tree: Floats, pairs: Any) -> None:
        nodes = read_tree("HypHC", tree)
        self.leaves, self.matrix = nodes.leaves, pairs + pairs.T
        self.children = dict(enumerate(nodes.children.tolist(), nodes.leaves))
        self.sizes: list[int] = nodes.sizes.tolist()
        self.across = {node: self.similarity(*two) for node, two in self.children.items()}

    def members(self, node: int) -> Integers:
        found, pending = [], [node]
        while pending:
            node = pending.pop()
            if node < self.leaves:
                found.append(node)
            else:
                pending += self.children[node]
        return np.array(found)

    def similarity(self, a: int, b: int) -> float:
        rows, columns = sorted((self.members(a), self.members(b)), key=len)
        if isinstance(self.matrix, np.ndarray):
            return float(self.matrix[np.ix_(rows, columns)].sum(dtype=np.float64))
        return float(self.matrix[rows][:, columns].sum())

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
        return inner


def improve(tree: Floats, pairs: Any) -> Floats:
    """A tree that no single exchange makes cheaper."""
    search = _Search(tree, pairs)
    parents = {child: node for node, two in search.children.items() for child in two}
    pending = dict.fromkeys(reversed(search.children))
    while pending:
        node = pending.popitem()[0]
        if (inner := search.exchange(node)) is not None:
            parents.update({child: n for n in (node, inner) for child in search.children[n]})
            pending.update(dict.fromkeys([parents.get(node, node), node, inner]))
    return _as_linkage(search)


def _as_linkage(search: _Search) -> Floats:
    """A height is 1 less the mean similarity across the merge, as a share of the greatest one.

    Where no exchange saves anything, that mean falls towards the root, up to rounding.
    """
    children, sizes = search.children, search.sizes
    means = {node: search.across[node] / (sizes[a] * sizes[b]) for node, (a, b) in children.items()}
    greatest = max(means.values()) or 1.0
    heights, leaf = [0.0] * len(sizes), list(range(len(sizes)))
    for node in sorted(children, key=sizes.__getitem__):
        a, b = children[node]
        heights[node], leaf[node] = max(1 - means[node] / greatest, heights[a], heights[b]), leaf[a]
    order = sorted(children, key=lambda node: (heights[node], sizes[node]))
    merges = [(leaf[a], leaf[b]) for a, b in map(children.__getitem__, order)]
    return from_merges(merges, rising(heights[node] for node in order))
