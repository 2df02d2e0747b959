"""Hierarchies of several kinds, and plain ways to judge their embeddings."""

import numpy as np
import torch

import hypermath as hm


def random_tree(count, seed=0, roots=1, window=None):
    """Each node hangs under an earlier one. A short window makes the tree deep."""
    rng = np.random.default_rng(seed)
    below = [(i, int(rng.integers(max(0, i - (window or i)), i))) for i in range(roots, count)]
    return [(i, i) for i in range(roots)] + below


def truth(pairs):
    """Whether the column is an ancestor of the row, for nodes numbered from the top."""
    above = np.zeros((np.max(pairs) + 1,) * 2, bool)
    for child, parent in sorted(pairs):
        above[child] |= above[parent]
        above[child, parent] = child != parent
    return above


def answers(model):
    """Those of the points alone."""
    names = np.sort(model.nodes_)
    return (model.entailment(names[:, None], names) < model.threshold_) & (names[:, None] != names)


def f1(found, expected):
    return 2 * (found & expected).sum() / (found.sum() + expected.sum())


def crossings(points, edges, manifold):
    """Pairs of edges that cross. In Klein's model they are straight."""
    klein = hm.convert(torch.as_tensor(points).double(), manifold, hm.Klein(manifold.c)).numpy()
    start, stop = (klein[:, 0] + 1j * klein[:, 1])[edges.T]
    way = (stop - start).conj()[:, None]
    sides = [(way * (end - start[:, None])).imag for end in (start, stop)]
    parts = sides[0] * sides[1] < 0
    shared = (edges[:, None, :, None] == edges[None, :, None, :]).any((2, 3))
    return int((parts & parts.T & ~shared).sum()) // 2
