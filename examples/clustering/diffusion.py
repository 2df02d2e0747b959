"""The distances that a table's points are taught: how differently walks from two rows spread."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

import hypermath as hm

from .graph import nearest_neighbours, step_chances

_WALKERS, _CELLS, _STEPS, _COMPONENTS = 2000, 256, (8, 32, 128), 64
_DIRECT = 0.2  # the weight of the rows' own squared distances, which order what no walk joins
_FAR = 0.95  # the share of the pairs that are at most 1 apart


def diffusion_coordinates(features: Tensor, neighbours: int) -> Tensor:
    """Rows whose distances are Hellinger's between lazy walks on the graph of neighbours.

    Walks stay within a group long after they have filled it, so its members end up close however
    large or long it is. They run on a sample of a large table, to cross it in as many steps as a
    small one. Nothing here depends on the seed, which keeps the top of the tree steady.
    """
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(features)))
    walkers = features[order[:_WALKERS]]
    spread = _spread(walkers, min(neighbours, len(walkers) - 1))[_nearest(features, walkers)]
    layout = torch.cat([_unit(spread), _DIRECT**0.5 * _unit(features)], 1)
    return layout / (float(torch.pdist(layout[order[:_CELLS]]).quantile(_FAR)) or 1.0)


def _spread(walkers: Tensor, neighbours: int) -> Tensor:
    """The principal components of the root chances that a walk is in each cell, at each time."""
    count, centres = len(walkers), walkers[:_CELLS]
    ends = nearest_neighbours(walkers, neighbours, by_angle=False)
    weights, starts = step_chances(walkers, ends), np.arange(count + 1) * neighbours
    links = sparse.csr_array(
        (weights.numpy().ravel(), ends.numpy().ravel(), starts), (count, count)
    )
    links = links + links.T
    step = sparse.diags_array(1 / links.sum(1)) @ links
    chances, times = np.eye(len(centres), dtype=np.float32)[_nearest(walkers, centres).numpy()], []
    for time in range(1, max(_STEPS) + 1):
        chances = (chances + step @ chances) / 2
        if time in _STEPS:
            times.append(np.sqrt(chances))
    whole = _unit(torch.from_numpy(np.hstack(times)))
    return whole @ torch.linalg.eigh((whole.mT @ whole).double())[1][:, -_COMPONENTS:].float()


def _nearest(rows: Tensor, others: Tensor) -> Tensor:
    return hm.neighbors.knn(rows, others, hm.Euclidean(), 1)[1][:, 0]


def _unit(rows: Tensor) -> Tensor:
    """Centred, and with a mean square length of 1 unless all are equal."""
    rows = rows - rows.mean(0)
    return rows / (float(rows.square().sum(1).mean()) ** 0.5 or 1.0)
