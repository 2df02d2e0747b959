"""Exact scores of a tree."""

from typing import Any

import numpy as np

from .._core.arrays import Data, Floats, Integers, as_array
from .._core.trees import Tree, read_tree
from ._similarities import read_similarities

_BLOCK = 2**20  # similarities at a time


def dasgupta_cost(tree: Data, similarities: Any) -> float:
    r"""Dasgupta's cost, :math:`\sum_{i<j} w_{ij}` times the leaves under the pair's ancestor.

    ``similarities`` is a symmetric matrix: dense, SciPy sparse or torch sparse. Lower is better.

    >>> tree = [[0, 1, 1.0, 2], [2, 3, 2.0, 3]]
    >>> hm.cluster.dasgupta_cost(tree, [[0, 1, 0], [1, 0, 0.5], [0, 0.5, 0]])
    3.5
    """
    nodes = read_tree("dasgupta_cost", tree)
    pairs = read_similarities("dasgupta_cost", similarities)
    if pairs.shape[0] != nodes.leaves:
        raise ValueError(
            f"dasgupta_cost: the tree has {nodes.leaves} leaves, but similarities has the shape "
            f"{pairs.shape}"
        )
    # In the dendrogram's order, a pair's ancestor is the largest of the merges between them.
    starts = nodes.starts()
    places, seams = starts[: nodes.leaves], np.empty(nodes.leaves - 1, dtype=np.int64)
    seams[starts[nodes.children[:, 1]] - 1] = nodes.sizes[nodes.leaves :]
    if isinstance(pairs, np.ndarray):
        return _dense_cost(pairs, places, seams)
    entries = pairs.tocoo()
    ends = np.sort([places[entries.row], places[entries.col]], axis=0)
    return float(entries.data @ _range_maxima(seams, ends[0], ends[1]))


def _dense_cost(pairs: Floats, places: Integers, seams: Integers) -> float:
    total = 0.0
    for row, place in zip(pairs, places, strict=True):
        before = np.maximum.accumulate(seams[:place][::-1])[::-1]
        sizes = np.concatenate([before, [0.0], np.maximum.accumulate(seams[place:])])
        total += float(row @ sizes[places])
    return total


def _range_maxima(values: Integers, starts: Integers, ends: Integers) -> Integers:
    """``values[start:end].max()`` for each range, as two overlapping windows of length 2^level."""
    levels = np.log2(ends - starts).astype(np.int64)
    maxima = np.empty_like(starts)
    for level in range(levels.max(initial=-1) + 1):
        width, chosen = 1 << level, levels == level
        maxima[chosen] = np.maximum(values[starts[chosen]], values[ends[chosen] - width])
        values = np.maximum(values[:-width], values[width:])
    return maxima


def dendrogram_purity(tree: Data, labels: Data) -> float:
    """The mean, over distinct pairs of one class, of that class's share under their ancestor.

    It lies in [0, 1], and is 1 if every class is a subtree. Labels may be numbers or text.

    >>> hm.cluster.dendrogram_purity([[0, 1, 1.0, 2], [2, 3, 2.0, 3]], ["a", "b", "a"])
    0.6666666666666666
    """
    nodes, names = read_tree("dendrogram_purity", tree), as_array(labels)
    if names.shape != (nodes.leaves,):
        raise ValueError(
            f"dendrogram_purity: labels must have the shape ({nodes.leaves},), one for each leaf; "
            f"got {names.shape}"
        )
    if (names != names).any():
        raise ValueError(f"dendrogram_purity: labels[{(names != names).argmax()}] is NaN")
    counts = {leaf: {name: 1} for leaf, name in enumerate(names.tolist())}
    total, pairs = 0.0, 0
    for node, (left, right) in enumerate(nodes.children.tolist(), nodes.leaves):
        small, large = sorted((counts.pop(left), counts.pop(right)), key=len)
        for name, here in small.items():
            there = large.get(name, 0)
            large[name] = here + there
            pairs += here * there
            total += here * there * (here + there) / int(nodes.sizes[node])
        counts[node] = large
    if not pairs:
        raise ValueError(
            "dendrogram_purity: no two leaves share a label, so there is no pair to score"
        )
    return total / pairs


def placement_score(tree: Tree, rows: Any) -> float:
    """``HypHC.score`` of the similarities ``(new leaves, leaves)``, dense or sparse.

    A pair costs the number of leaves under its ancestor. So with each step down from the root, a
    new leaf saves the drop in size times its similarity to the subtree that it enters.
    """
    from scipy import sparse

    count, starts = tree.leaves, tree.starts()
    nodes = tree.children.ravel()
    drops = tree.sizes[count:].repeat(2) - tree.sizes[nodes]
    # In the dendrogram's order a subtree is a range, so running sums give both the similarity to
    # it and, from +1 and -1 at its ends, what all the subtrees above a leaf save.
    first, last = starts[nodes], starts[nodes] + tree.sizes[nodes]
    places = np.concatenate([first, last]), np.tile(np.arange(len(nodes)), 2)
    ends = sparse.csr_array((np.concatenate([drops, -drops]), places), (count + 1, len(nodes)))
    order, step = starts[:count].argsort(), max(1, _BLOCK // count)
    saved = total = 0.0
    for start in range(0, rows.shape[0], step):
        block = rows[start : start + step]
        block = block.toarray() if sparse.issparse(block) else block
        sums = np.pad(block.T[order], ((1, 0), (0, 0))).cumsum(0, dtype=np.float64)
        saved += (ends @ (sums[last] - sums[first])).cumsum(0)[:count].max(0).sum()
        total += sums[-1].sum()
    return float(saved / (total * (count - 1))) if total else 0.0
