"""Rows of features, made quick to search for neighbours."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core.memory import joined
from ..._core.validation import require_finite
from ...manifolds import Euclidean
from ...manifolds._zoom import zoom_for

_WIDEST, _COMPONENTS = 100, 50  # wider rows are reduced to their principal components
_SPARE_AXES, _ROUNDS = 20, 4  # of the subspace iteration
_SAMPLE = 1024
_BLOCK_ELEMENTS = 1 << 22
_SPARSE = 0.1  # the share of entries under which sparse products are the quicker ones


class Reduction(NamedTuple):
    """A row becomes ``(row[columns] * scale - centre) @ axes``. Older pickles hold two fields."""

    centre: Tensor
    axes: Tensor | None  # the leading principal axes of a wide matrix
    columns: Tensor | None = None  # those that a wide matrix uses
    scale: float = 1.0
    cosine: bool = False  # whether rows are scaled to length 1, before the product and after it


def as_rows(x: Any) -> Any:
    """An array as it is, and a sparse matrix as a CSR array with sorted and distinct entries."""
    from scipy import sparse

    if not sparse.issparse(x):
        return x
    rows = sparse.csr_array(x, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    return rows


def reduced(x: Any, reduction: Reduction) -> Tensor:
    """A sparse product sums each row on its own, so equal rows stay equal in any batch."""
    if (axes := reduction.axes) is None:
        blocks = _centred(x, reduction, keep_sparse=False)
    else:
        blocks = (block @ axes.numpy() for block in _centred(x, reduction, keep_sparse=True))
    if reduction.cosine:  # a row of zeros gets an axis of its own, at a right angle to all others
        blocks = (np.column_stack([_directions(block), ~block.any(1)]) for block in blocks)
    return joined(([torch.from_numpy(block)] for block in blocks), x.shape[0])[0]


def fit_reduction(x: Any, generator: torch.Generator, cosine: bool = False) -> Reduction:
    count, width = x.shape
    sample = x[torch.randperm(count, generator=generator)[:_SAMPLE].numpy()]
    ends = np.stack([_dense(end).ravel() for end in (x.min(0), x.max(0))])
    scale, centre = 1.0, torch.zeros(width, dtype=torch.float64)
    if not cosine:
        scale = zoom_for(Euclidean(), torch.from_numpy(ends))
        centre = _medians(sample) * scale  # an outlier would move the mean
    if width <= _WIDEST:
        return Reduction(centre, None, None, scale, cosine)
    columns = torch.from_numpy(np.flatnonzero(ends.any(0) | (not ends.any())))
    reduction = Reduction(centre[columns], None, columns, scale, cosine)
    return reduction._replace(axes=_principal_axes(x, reduction, generator))


def _medians(x: Any) -> Tensor:
    """That of a column which is mostly zeros is 0, so such a column need never be dense."""
    medians = torch.zeros(x.shape[1], dtype=torch.float64)
    filled = np.flatnonzero(2 * (x != 0).sum(0) >= x.shape[0])
    medians[filled] = torch.from_numpy(_dense(x[:, filled])).median(0).values
    return medians


def _principal_axes(x: Any, reduction: Reduction, generator: torch.Generator) -> Tensor:
    """By QR, which unlike an SVD of the covariance keeps small axes beside a huge one."""
    count, width = x.shape[0], len(reduction.centre)
    entries = np.count_nonzero(x) if isinstance(x, np.ndarray) else x.count_nonzero()
    keep_sparse = entries < _SPARSE * count * width
    mean = np.zeros(width)  # angles are seen from the origin
    if not reduction.cosine:
        mean = sum(block.sum(0) for block in _centred(x, reduction, keep_sparse)) / count

    def projections(axes: Any) -> Iterator[tuple[Any, Any]]:
        for block in _centred(x, reduction, keep_sparse):
            yield block, block @ axes - mean @ axes

    axes = torch.randn(width, _COMPONENTS + _SPARE_AXES, generator=generator, dtype=torch.float64)
    for _ in range(_ROUNDS):
        image = sum(block.T @ along for block, along in projections(axes.numpy()))
        axes = torch.linalg.qr(torch.from_numpy(image)).Q
    triangle = axes[:0]
    for _, along in projections(axes.numpy()):
        triangle = torch.linalg.qr(torch.cat([triangle, torch.from_numpy(along)]), mode="r").R
    leading: Tensor = axes @ torch.linalg.svd(triangle).Vh[:_COMPONENTS].mT
    return leading


def require_finite_rows(operation: str, x: Any) -> None:
    ends = np.column_stack([_dense(end).ravel() for end in (x.min(1), x.max(1))])
    require_finite(operation, "x", torch.from_numpy(ends))


def _centred(x: Any, reduction: Reduction, keep_sparse: bool) -> Iterator[Any]:
    """Float64 copies of a few rows at a time, so that no second copy of x is made."""
    from scipy import sparse

    centre, used = reduction.centre.numpy(), reduction.columns
    columns = None if used is None or len(used) == x.shape[1] else used.numpy()
    held = x.shape[1] if isinstance(x, np.ndarray) else len(centre)
    if keep_sparse and not isinstance(x, np.ndarray):
        held = x.nnz // max(x.shape[0], 1) + np.count_nonzero(centre) + _COMPONENTS
    step, shift = max(1, _BLOCK_ELEMENTS // held), sparse.csr_array(centre[None])
    for start in range(0, max(x.shape[0], 1), step):
        rows = x[start : start + step]
        rows = rows if columns is None else rows[:, columns]
        if keep_sparse:
            rows = as_rows(sparse.csr_array(_dense(rows)) if isinstance(rows, np.ndarray) else rows)
            rows = rows * reduction.scale - shift[np.zeros(rows.shape[0], int)]
        else:
            rows = _dense(rows) * reduction.scale - centre
        yield _directions(rows) if reduction.cosine else rows


def _directions(rows: Any) -> Any:
    """Rows of length 1. To divide by the greatest entry first keeps any scale within range."""

    def over(rows: Any, sizes: Any) -> Any:
        sizes = np.where(sizes > 0, sizes, 1)
        if isinstance(rows, np.ndarray):
            return rows / sizes[:, None]
        values = rows.data / sizes.repeat(np.diff(rows.indptr))
        return type(rows)((values, rows.indices, rows.indptr), rows.shape)

    rows = over(rows, _dense(abs(rows).max(1)).ravel())
    return over(rows, np.sqrt((rows * rows).sum(1)))


def _dense(x: Any) -> Any:
    return np.ascontiguousarray(x if isinstance(x, np.ndarray) else x.toarray(), np.float64)
