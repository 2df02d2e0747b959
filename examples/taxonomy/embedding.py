"""The ranking loss of Nickel and Kiela (2017), and their reconstruction scores."""

import math

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csgraph
from torch import Tensor, nn

import hypermath as hm

from .edges import Graph

_CANDIDATES = 2048  # non-neighbours that a step looks at
_SHARPNESS = 2.0  # margins then need only half the radius, where points can still change branch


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


def ranking_loss(
    table: nn.Module, manifold: hm.Manifold, links: sparse.csr_array, nodes: Tensor
) -> Tensor:
    """Each neighbour should be nearer to its node than the non-neighbours are."""
    count, rows = links.shape[0], links[nodes.numpy()]
    candidates = (
        torch.arange(count) if count <= _CANDIDATES else torch.randint(count, (_CANDIDATES,))
    )
    owners, neighbours = (torch.from_numpy(index).long() for index in rows.nonzero())
    related = torch.from_numpy(rows[:, candidates.numpy()].toarray()) | (
        nodes[:, None] == candidates
    )
    device = next(table.parameters()).device
    points = table(torch.cat([nodes, candidates, neighbours]).to(device))
    anchors, others, near = points.split([len(nodes), len(candidates), len(neighbours)])
    sharpness = _SHARPNESS * manifold.c.sqrt()
    closeness = (-sharpness * manifold.cdist(anchors, others)).masked_fill(related.to(device), -1e9)
    crowd = closeness.logsumexp(1) + math.log(count / len(candidates))
    return nn.functional.softplus(
        sharpness * manifold.dist(anchors[owners], near) + crowd[owners]
    ).mean()


def reconstruction(
    points: Tensor, manifold: hm.Manifold, links: sparse.csr_array
) -> dict[str, float]:
    """Rank each node's neighbours among its non-neighbours. A tie counts against the neighbour."""
    ranks, precisions = [], []
    step = max(1, (1 << 22) // len(points))
    for start in range(0, len(points), step):
        for node, row in enumerate(
            manifold.cdist(points[start : start + step], points).numpy(), start
        ):
            neighbours = links.indices[links.indptr[node] : links.indptr[node + 1]]
            if not len(neighbours):
                continue
            own = np.sort(row[neighbours])
            row[neighbours] = row[node] = np.inf
            ahead = np.sort(row[row <= own[-1]]).searchsorted(own, side="right")
            found = np.arange(1, len(own) + 1)
            ranks.append(ahead + 1)
            precisions.append(np.mean(found / (found + ahead)))
    return {"map": float(np.mean(precisions)), "mean_rank": float(np.concatenate(ranks).mean())}


def skeleton(graph: Graph) -> np.ndarray:
    """The edges to draw: in a hierarchy, those that no path of two others implies."""
    links = adjacency(graph, closure=False, undirected=False)
    if csgraph.connected_components(links, connection="strong")[0] < links.shape[0]:
        return graph.edges
    return np.stack((links > links @ links).nonzero(), 1)


def from_the_top(graph: Graph) -> np.ndarray:
    """The nodes, those first that have the most others within two edges below them."""
    children, parents = graph.edges.T
    below = np.bincount(parents, minlength=len(graph.names))
    return np.argsort(-below - np.bincount(parents, below[children], len(below)), kind="stable")
