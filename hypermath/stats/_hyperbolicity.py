"""Gromov's delta: how far a metric is from that of a tree."""

import torch
from torch import Tensor

from .._core.arrays import Data, RandomState, as_generator
from .._core.checks import check_count
from .._core.dtypes import working_dtype
from ._distortion import as_distances

_NAME = "delta_hyperbolicity"
_TILE = 512


def delta_hyperbolicity(
    distances: Data,
    relative: bool = False,
    base: int = 0,
    sample_size: int | None = None,
    random_state: RandomState = None,
) -> float:
    r"""Gromov's :math:`\delta` of a square distance matrix, at the point ``base``. A tree has 0.

    .. math:: \delta = \max_{i, j, k} \min(G_{ik}, G_{kj}) - G_{ij}, \qquad
        G_{ij} = (d_{bi} + d_{bj} - d_{ij}) / 2

    Args:
        relative: return :math:`2 \delta` over the diameter of the points used, from 0 to 1.
        sample_size: use the base and this many points in all, drawn by ``random_state``. That gives
            a lower bound. Without it the result is exact, in time that grows with the cube of the
            points.

    >>> cycle = [[0, 1, 2, 1], [1, 0, 1, 2], [2, 1, 0, 1], [1, 2, 1, 0]]
    >>> hm.stats.delta_hyperbolicity(cycle)
    1.0
    """
    matrix = as_distances(_NAME, "distances", distances).detach()
    count = len(matrix)
    if matrix.shape != (count, count) or count == 0:
        raise ValueError(f"{_NAME}: distances must be a square matrix, got {tuple(matrix.shape)}")
    if check_count(_NAME, "base", base, least=-count) >= count:
        raise ValueError(f"{_NAME}: base must index the {count} points, got {base}")
    generator = as_generator(_NAME, random_state)
    if sample_size is not None and check_count(_NAME, "sample_size", sample_size, 4) < count:
        others = generator.choice(count - 1, sample_size - 1, replace=False) + base + 1
        chosen = torch.tensor([base, *others.tolist()], device=matrix.device) % count
        matrix, base = matrix[chosen[:, None], chosen], 0
    matrix = matrix.to(working_dtype(matrix.dtype))
    diameter = float(matrix.max())
    if float((matrix - matrix.mT).abs_().max()) > 1e-3 * diameter:
        raise ValueError(f"{_NAME}: distances must be symmetric; pass cdist(x), not the points x")
    if float(matrix.diagonal().max()) > 0.01 * diameter:
        raise ValueError(f"{_NAME}: distances must have a zero diagonal; are they similarities?")
    delta = _largest_defect((matrix[base] + matrix[base, :, None]).sub_(matrix).div_(2))
    return 2 * delta / diameter if relative and diameter else delta


def _largest_defect(products: Tensor) -> float:
    """The largest entry of the max-min square of a symmetric matrix, less the matrix."""
    delta = 0.0
    for top in range(0, len(products), _TILE):
        for left in range(top, len(products), _TILE):
            rows, columns = products[:, top : top + _TILE], products[:, left : left + _TILE]
            tile = columns[top : top + _TILE]
            best, scratch = tile.clone(), torch.empty_like(tile)
            for row, column in zip(rows.unsqueeze(-1), columns, strict=True):
                torch.maximum(best, torch.minimum(row, column, out=scratch), out=best)
            delta = max(delta, float((best - tile).max()))
    return delta
