"""Read a matrix of distances, square or condensed."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._core.arrays import as_array, as_samples, negative_rounding
from .._core.memory import require_memory

_BYTES = 56  # for each entry of the square matrix, at the peak of a fit


def read_distances(operation: str, distances: Any) -> NDArray[np.floating[Any]]:
    """A square matrix in at least float32, which is symmetric and hollow up to rounding."""
    from scipy.spatial.distance import squareform

    given = _unwrapped(operation, distances)
    condensed = np.ndim(given) == 1
    if condensed and not len(given):
        raise ValueError(f"{operation}: distances must cover at least 2 items, got no entries")
    values = as_samples(operation, "distances", np.asarray(given)[None] if condensed else given)
    count = (1 + math.isqrt(1 + 8 * values.size)) // 2 if condensed else len(values)
    if values.shape != ((1, math.comb(count, 2)) if condensed else (count, count)):
        also = "" if np.isfinite(values).all() else ", with NaN or infinity too"
        raise ValueError(
            f"{operation}: distances must be a square matrix, or the n (n - 1) / 2 entries above "
            f"its diagonal; got shape {np.shape(given)}{also}. For points, pass "
            "scipy.spatial.distance.pdist(x)"
        )
    if count < 2:
        raise ValueError(f"{operation}: distances must cover at least 2 items, got 1 sample")
    require_memory(f"{operation} of {count:,} items", _BYTES * count * count, "embed a sample")
    values = values.astype(np.float64 if values.itemsize > 4 else np.float32, copy=False)
    matrix = squareform(values[0]) if condensed else values
    if fault := _first_fault(matrix):
        i, j, problem = fault
        place = f"[{count * i - math.comb(i + 2, 2) + j}], of the pair ({i}, {j}),"
        raise ValueError(
            f"{operation}: distances{place if condensed else [i, j]} is {matrix[i, j]!s}{problem}"
        )
    return matrix if matrix.min() >= 0 else matrix.clip(0)


def _unwrapped(operation: str, distances: Any) -> Any:
    """A tensor as an array, and a masked array with NaN for what it lacks."""
    if isinstance(distances, np.ma.MaskedArray):
        return np.where(distances.mask, np.nan, distances.data)
    if not isinstance(distances, Tensor):
        return distances
    if distances.layout != torch.strided:
        raise TypeError(f"{operation}: distances must be dense, got a sparse tensor")
    return as_array(distances)


def _first_fault(matrix: NDArray[np.floating[Any]]) -> tuple[int, int, str] | None:
    finite = np.isfinite(matrix)
    units = np.where(finite, matrix, 0)
    units /= np.abs(units).max() or 1
    mirrored = units.T.copy()
    np.fill_diagonal(mirrored, 0)
    # Distances from a matrix product are exact only in their squares.
    gaps, rounding = np.abs(units - mirrored), 100 * np.finfo(matrix.dtype).eps
    uneven = (gaps > 1e-6) & (gaps * (np.abs(units) + np.abs(mirrored)) > rounding)
    negative = units < -negative_rounding(getattr(torch, matrix.dtype.name))
    np.fill_diagonal(negative, negative.diagonal() & uneven.diagonal())
    sound = finite & ~negative
    faults = ~sound | (uneven & sound.T)
    if not faults.any():
        return None
    i, j = divmod(int(faults.argmax()), len(matrix))
    if not finite[i, j]:
        return i, j, "; no distance may be NaN or infinite. Drop the items that lack one"
    if negative[i, j]:
        return i, j, ". Negative values in data are no distances"
    if i == j:
        return i, j, ", but the diagonal must be 0. Set it to 0, unless these are similarities"
    advice = "the matrix must be symmetric. Pass (d + d.T) / 2, or d + d.T if one triangle is empty"
    return i, j, f", but distances[{j}, {i}] is {matrix[j, i]!s}; {advice}"
