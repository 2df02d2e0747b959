"""Read a matrix of similarities, dense or sparse."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import as_array, as_samples, negative_rounding


def read_similarities(operation: str, similarities: Any) -> Any:
    """A float64 SciPy CSR array of the pairs i < j, or a dense array whose upper triangle has them.

    The matrix may be symmetric, or give each pair on one side of the diagonal only.
    """
    from scipy import sparse

    similarities = _without_torch(similarities)
    is_sparse = sparse.issparse(similarities)
    matrix = sparse.csr_array(similarities) if is_sparse else as_array(similarities)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{operation}: similarities must be a square matrix of numbers, got {matrix.dtype} of "
            f"shape {matrix.shape}"
        )
    matrix = matrix if matrix.dtype.kind == "f" else matrix.astype(np.float64)
    _require_finite(operation, matrix)
    triu = sparse.triu if is_sparse else np.triu
    upper, lower = triu(matrix, 1), triu(matrix.T, 1)
    upper_size, lower_size = abs(upper).max(), abs(lower).max()
    if upper_size and lower_size and abs(upper - lower).max() > 1e-4 * upper_size:
        raise ValueError(
            f"{operation}: similarities must be symmetric; for a neighbour graph w, pass "
            "(w + w.T) / 2"
        )
    pairs = upper if upper_size else lower
    return sparse.csr_array(pairs, dtype=np.float64) if is_sparse else pairs


def as_matrix(similarities: Any) -> Any:
    """Finite floats, as an array or a SciPy CSR array."""
    from scipy import sparse

    matrix = as_samples("HypHC", "similarities", _without_torch(similarities), sparse=True)
    if not matrix.shape[0]:
        raise ValueError(f"HypHC: similarities have no rows; got shape {matrix.shape}")
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
    _require_finite("HypHC", matrix)
    return matrix


def _require_finite(operation: str, matrix: Any) -> None:
    if not np.isfinite(matrix if isinstance(matrix, np.ndarray) else matrix.data).all():
        raise ValueError(f"{operation}: similarities hold NaN or infinity")


def without_negative(matrix: Any) -> Any:
    """What rounding took under 0 is 0, and anything lower is refused."""
    if (least := matrix.min()) >= 0:
        return matrix
    dtype = torch.float64 if matrix.dtype.itemsize > 4 else torch.float32
    if -least > negative_rounding(dtype) * matrix.max():
        raise ValueError(
            "HypHC: Negative values in data; similarities must be at least 0. For cosines, pass "
            "(1 + cosine) / 2"
        )
    return matrix.clip(0) if isinstance(matrix, np.ndarray) else matrix.maximum(0)


def _without_torch(similarities: Any) -> Any:
    """A tensor as an array, or as SciPy's if it is sparse."""
    from scipy import sparse

    if not isinstance(similarities, Tensor):
        return similarities
    if similarities.layout == torch.strided:
        return as_array(similarities)
    entries = similarities.detach().to_sparse_coo().coalesce()
    parts = as_array(entries.values()), tuple(as_array(entries.indices()))
    return sparse.coo_array(parts, shape=entries.shape)
