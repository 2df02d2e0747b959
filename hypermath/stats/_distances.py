"""Statistics of distances: how much a map changes them, and how far they are from a tree's."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._core.arrays import (
    Data,
    RandomState,
    as_array,
    as_generator,
    as_tensor_beside,
    negative_rounding,
)
from .._core.checks import check_count, check_floating
from .._core.dtypes import result_dtype, wide_dtype, working_dtype
from .._core.validation import require

_BLOCK = 1 << 17  # entries at a time


def _as_distances(operation: str, name: str, distances: Data, other: object = None) -> Tensor:
    values = as_tensor_beside(operation, name, distances, other)
    values = values if values.is_floating_point() else values.to(wide_dtype(values.device))
    check_floating(operation, name, values)
    problem = "is negative, NaN or infinite; distances must be finite, so keep to one component"
    require(operation, name, values.isfinite(), problem)
    if values.is_meta or not (values < 0).any():
        return values
    require(operation, name, values >= -negative_rounding(values.dtype) * values.max(), problem)
    return values.clamp_min(0)


def distortion(d_before: Data, d_after: Data) -> Tensor:
    r"""The mean over pairs of :math:`|d_\text{after} - d_\text{before}| / d_\text{before}`.

    Both are square distance matrices or lists of distances. Diagonals are left out, as are pairs
    that coincide before and after; pulling coincident points apart gives infinity.

    >>> hm.stats.distortion(torch.tensor([1.0, 2.0]), torch.tensor([1.0, 1.0]))
    tensor(0.2500)
    """
    before = _as_distances("distortion", "d_before", d_before, d_after)
    after = _as_distances("distortion", "d_after", d_after, d_before)
    if before.shape != after.shape or before.shape[1:] not in ((), before.shape[:1]):
        raise ValueError(
            "distortion: d_before and d_after must be square matrices or vectors of one shape, got "
            f"{tuple(before.shape)} and {tuple(after.shape)}"
        )
    counted = (before > 0) | (after > 0)
    if counted.dim() == 2:
        counted.fill_diagonal_(False)
    changes = (after - before).abs().masked_fill(~counted, 0) / before.masked_fill(~counted, 1)
    total = changes.sum(dtype=wide_dtype(changes.device))
    return (total / torch.count_nonzero(counted).clamp_min(1)).to(result_dtype(before, after))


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
            a lower bound. Without it the result is exact, in time that grows with the square of the
            points at best, and with their cube at worst.

    >>> cycle = [[0, 1, 2, 1], [1, 0, 1, 2], [2, 1, 0, 1], [1, 2, 1, 0]]
    >>> hm.stats.delta_hyperbolicity(cycle)
    1.0
    """
    name = "delta_hyperbolicity"
    matrix = _as_distances(name, "distances", distances).detach()
    count = len(matrix)
    if matrix.shape != (count, count) or count == 0:
        raise ValueError(f"{name}: distances must be a square matrix, got {tuple(matrix.shape)}")
    if check_count(name, "base", base, least=-count) >= count:
        raise ValueError(f"{name}: base must index the {count} points, got {base}")
    generator = as_generator(name, random_state)
    if sample_size is not None and check_count(name, "sample_size", sample_size, 4) < count:
        others = generator.choice(count - 1, sample_size - 1, replace=False) + base + 1
        chosen = torch.tensor([base, *others.tolist()], device=matrix.device) % count
        matrix, base = matrix[chosen[:, None], chosen], 0
    matrix = matrix.to(working_dtype(matrix.dtype))
    diameter = float(matrix.max())
    if float((matrix - matrix.mT).abs_().max()) > 1e-3 * diameter:
        raise ValueError(f"{name}: distances must be symmetric; pass cdist(x), not the points x")
    if float(matrix.diagonal().max()) > 0.01 * diameter:
        raise ValueError(f"{name}: distances must have a zero diagonal; are they similarities?")
    delta = _largest_defect((matrix[base] + matrix[base, :, None]).sub_(matrix).div_(2))
    return 2 * delta / diameter if relative and diameter else delta


def _largest_defect(products: Tensor) -> float:
    """The largest entry of the max-min square of a symmetric matrix, less the matrix.

    The rows with the highest bounds come first, and a pair whose bound is already met is skipped.
    """
    bounds = _defect_bounds(products)
    highest = bounds.max(1)
    delta = float((products.amax(1) - products.diagonal()).max())  # for a metric, 0
    for i in np.argsort(-highest).tolist():
        if highest[i] <= delta:
            break
        if len(rivals := np.flatnonzero(bounds[i] > delta)):
            ends = torch.from_numpy(rivals).to(products.device)
            delta = max(delta, _row_defect(products, products[i], ends, delta))
        bounds[:, i] = 0
    return delta


def _row_defect(products: Tensor, row: Tensor, ends: Tensor, known: float) -> float:
    """The largest min(G_ik, G_kj) - G_ij over the ``ends`` j, if it is more than ``known``.

    It reads the rows of those j or of the k that could pass it, whichever are fewer.
    """
    direct, step = row[ends], max(1, _BLOCK // len(row))
    middles = (row - direct.min() > known).nonzero()[:, 0]
    if len(ends) <= len(middles):
        blocks = (products.index_select(0, j).clamp_max_(row).amax(1) for j in ends.split(step))
        return float((torch.cat(list(blocks)) - direct).max())
    best = row.clone()
    for k in middles.split(step) if len(middles) else ():
        best.clamp_min_(products.index_select(0, k).clamp_max_(row[k, None]).amax(0))
    return float((best - row).max())


def _defect_bounds(products: Tensor) -> NDArray[Any]:
    """A chain of any length does at least as well as two links, and single linkage finds it."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    if len(products) < 3:
        return np.zeros(products.shape)
    gaps = squareform(as_array(products), checks=False).astype(np.float64)
    np.subtract(gaps.max(), gaps, out=gaps)
    gaps -= hierarchy.cophenet(hierarchy.linkage(gaps, "single"))
    bounds: NDArray[Any] = squareform(gaps.astype(as_array(products[:0]).dtype))
    return bounds
