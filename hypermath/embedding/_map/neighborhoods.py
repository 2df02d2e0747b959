"""What a map is to keep of its data: who is near whom, and how far it is along the data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

_GAP = 3.0  # times the length of a long edge


class Items(NamedTuple):
    """The nearest others of each distinct item. One that has too few ends in infinite distances."""

    distances: Tensor
    neighbors: Tensor
    direct: Callable[[Tensor], Tensor]  # the distances from these items to all, to bridge any gaps


class Links(NamedTuple):
    """Each pair of neighbours in both directions. A point's weights sum to 1 on average."""

    heads: Tensor
    tails: Tensor
    weights: Tensor
    lengths: Tensor  # as shares of the distance to the farthest neighbour


class Paths(NamedTuple):
    """The ``(landmarks, count)`` shortest paths in the graph of neighbours, with a mean of 1."""

    landmarks: Tensor
    lengths: Tensor


def links_of(items: Items, count: int) -> Links:
    """A point's farthest neighbour weighs 1/e of its nearest, however dense the data is there."""
    distances, neighbors = items.distances[:, :count], items.neighbors[:, :count]
    farthest = distances.nan_to_num(posinf=0).amax(1, keepdim=True)
    shares = distances / farthest.masked_fill(farthest == 0, 1)
    span = 1 - shares[:, :1].square()
    excess = (shares.square() - shares[:, :1].square()) / span.masked_fill(span == 0, 1)
    weights, lengths = _graph((-excess).softmax(1), neighbors), _graph(shares, neighbors)
    both = ((weights + weights.T) / 2).tocoo()
    heads, tails = (torch.from_numpy(ends).long() for ends in both.coords)
    found = lengths.maximum(lengths.T)[both.coords] if both.nnz else both.data
    return Links(heads, tails, *(torch.from_numpy(part).float() for part in (both.data, found)))


def paths_from(landmarks: Tensor, items: Items) -> Paths:
    from scipy.sparse import csgraph

    distances, neighbors, direct = items
    # SciPy's sums of graphs drop an edge of no length.
    graph = _graph(distances.double().clamp_min(torch.finfo(torch.float64).tiny), neighbors)
    longest = _GAP * np.quantile(graph.data, 0.95) if graph.nnz else np.inf
    count, parts = csgraph.connected_components(graph, directed=False)
    if count > 1:
        graph = graph + _bridges(parts, landmarks.numpy(), direct(landmarks).double().numpy())
    # An outlier, or a void between groups, is not to take up the whole map.
    gaps = graph.data > longest
    graph.data[gaps] = longest * (1 + np.log(graph.data[gaps]) - np.log(longest))
    lengths = csgraph.dijkstra(graph, directed=False, indices=landmarks.numpy())
    return Paths(landmarks, torch.from_numpy(lengths / lengths.mean()).float())


def _graph(values: Tensor, neighbors: Tensor) -> Any:
    """Of the finite values."""
    from scipy import sparse

    known = values.isfinite()
    places = known.nonzero()[:, 0].int().numpy(), neighbors[known].int().numpy()
    return sparse.csr_array((values[known].numpy(), places), (len(values),) * 2)


def _bridges(parts: Any, landmarks: Any, direct: Any) -> Any:
    """The shortest edge from the landmarks of each connected part to each other part."""
    from scipy import sparse

    starts, ends = [], []
    for part in np.unique(parts[landmarks]):
        own = np.flatnonzero(parts[landmarks] == part)
        nearest = own[direct[own].argmin(0)]
        order = direct[own].min(0).argsort()
        firsts = order[np.unique(parts[order], return_index=True)[1]]
        ends.append(firsts[parts[firsts] != part])
        starts.append(nearest[ends[-1]])
    start, end = np.concatenate(starts), np.concatenate(ends)
    places = landmarks[start].astype(np.int32), end.astype(np.int32)
    return sparse.csr_array((direct[start, end], places), (len(parts),) * 2)
