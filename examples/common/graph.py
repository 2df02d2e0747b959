"""A graph of named nodes, and what is embedded and drawn of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph


class Graph(NamedTuple):
    names: list[str]
    edges: NDArray[np.int64]  # (count, 2): a node, then its parent, ancestor or neighbour

    @classmethod
    def of(cls, pairs: list[tuple[str, str]]) -> "Graph":
        """Sorted, so that the order of the pairs changes nothing. Loops and repeats are dropped."""
        names = sorted({str(name) for pair in pairs for name in pair})
        index = {name: i for i, name in enumerate(names)}
        edges = sorted({(index[a], index[b]) for a, b in pairs if a != b})
        return cls(names, np.array(edges, dtype=np.int64).reshape(-1, 2))


def roots_and_leaves(graph: Graph) -> list[np.ndarray]:
    return [np.setdiff1d(np.arange(len(graph.names)), side) for side in graph.edges.T]


def adjacency(graph: Graph, closure: bool, undirected: bool) -> sparse.csr_array:
    """Row u holds the nodes that should lie nearest u."""
    count = len(graph.names)
    links = sparse.csr_array(
        (np.ones(len(graph.edges), bool), tuple(graph.edges.T)), (count, count)
    )
    while closure and (wider := links + links @ links).nnz > links.nnz:
        links = wider
    links = links + links.T if undirected else links
    return sparse.csr_array(sparse.triu(links, 1) + sparse.tril(links, -1))


def has_cycle(graph: Graph) -> bool:
    links = adjacency(graph, closure=False, undirected=False)
    return bool(csgraph.connected_components(links, connection="strong")[0] < len(graph.names))


def skeleton(graph: Graph) -> np.ndarray:
    """The edges to draw: in a hierarchy, those that no path of two others implies."""
    if has_cycle(graph):
        return graph.edges
    links = adjacency(graph, closure=False, undirected=False)
    return np.stack((links > links @ links).nonzero(), 1)


def from_the_top(graph: Graph) -> np.ndarray:
    """The nodes, those first that have the most others within two edges below them."""
    children, parents = graph.edges.T
    below = np.bincount(parents, minlength=len(graph.names))
    return np.argsort(-below - np.bincount(parents, below[children], len(below)), kind="stable")
