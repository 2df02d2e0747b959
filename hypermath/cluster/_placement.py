"""How cheaply new leaves can join a tree."""

from typing import Any

import numpy as np

from .._core.trees import Tree

_BLOCK = 2**20  # similarities at a time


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
