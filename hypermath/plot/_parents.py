"""Whether edges form a hierarchy, and which end of each is the parent."""

import numpy as np

from .._core.arrays import Floats, Integers
from .._core.trees import distinct_edges

_OUTWARDS = 0.9  # the share of the edges that must lead outwards, where nothing else tells


def child_first(pairs: Integers, radii: Floats) -> Integers | None:
    """The same edges as rows of a child and its parent, or None if they are no hierarchy.

    Either column may hold the parents. The reading that gives each point one parent wins, then
    that with one root, then that whose parents lie nearer to the origin.
    """
    from scipy.sparse import csgraph, csr_array

    count, edges = len(radii), distinct_edges(pairs, len(radii))
    if not len(edges):
        return None
    links = csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), (count, count))
    if csgraph.connected_components(links, connection="strong")[0] == count:  # there is no cycle
        given, flipped = _evidence(edges, radii), _evidence(edges[:, ::-1], radii)
        one_parent, one_root, outwards = max(given, flipped)
        if one_parent or one_root or outwards >= _OUTWARDS:
            return pairs if given >= flipped else pairs[:, ::-1]
    parts, part = csgraph.connected_components(links, directed=False)
    if (links + links.T).nnz != 2 * (count - parts):
        return None
    # Trees whose edges have no direction hang from their innermost points.
    order = radii.argsort(kind="stable")
    roots = order[np.unique(part[order], return_index=True)[1]]
    depths = csgraph.dijkstra(links, directed=False, indices=roots, min_only=True)
    return np.where((depths[pairs[:, 0]] > depths[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])


def _evidence(edges: Integers, radii: Floats) -> tuple[bool, bool, float]:
    children, parents = edges.T
    above = np.bincount(children, minlength=len(radii))
    roots = np.unique(parents[above[parents] == 0])
    return above.max() == 1, len(roots) == 1, float(np.mean(radii[parents] < radii[children]))
