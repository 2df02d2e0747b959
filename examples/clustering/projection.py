"""Bring any table to a few dense columns: rows, sparse or not, or distances to the fitted items."""

from typing import Any

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor

from .columns import Array, Rows, directions, squared_lengths
from .models import Scaler

_COMPONENTS, _SPARE, _PASSES = 64, 16, 4
_NOISE = 1e-6  # of the greatest singular value


class Projector(Scaler):
    """Scale the columns, and take the leading principal components of the rows.

    Each row keeps its whole distance from the mean. The components hold less of an unusual row than
    of a typical one, and all unusual rows would otherwise gather at the mean as neighbours.
    Distances give their principal coordinates, as in classical scaling.
    """

    centre: Tensor  # the mean of the scaled rows
    varying: Tensor  # the columns that ``basis`` has a row for
    basis: Tensor
    unit: float

    def __init__(self, metric: str) -> None:
        super().__init__()
        self.metric = metric

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.centre.shape)

    @property
    def width(self) -> int:
        return self.basis.shape[1]

    def fit_components(self, rows: Rows) -> None:
        """The scaling comes first. The result is the table's, whatever the seed."""
        matrix, offset = self._scaled(rows)
        mean = matrix.mean(0)
        if sparse.issparse(matrix):
            varying = np.unique(matrix.indices)
            varying, matrix = (
                (varying, matrix[:, varying]) if len(varying) else ([0], matrix[:, [0]])
            )
        else:
            varying = np.arange(matrix.shape[1])
        basis = _leading_axes(matrix, mean[varying], self.metric == "precomputed")
        self.centre, self.varying = (
            torch.from_numpy(mean + offset),
            torch.tensor(varying, device="cpu"),
        )
        self.basis, self.unit = torch.from_numpy(basis), 1.0
        found = self(rows).numpy()
        basis *= np.copysign(1, found[np.abs(found).argmax(0), range(self.width)])
        self.unit = float(np.sqrt(np.square(found).mean())) or 1.0

    def forward(self, inputs: Rows) -> Tensor:
        matrix, offset = self._scaled(inputs)
        centre, varying, basis = self.centre.numpy(), self.varying.numpy(), self.basis.numpy()
        offset = offset - centre
        found = matrix[:, varying] @ basis + offset[varying] @ basis
        if self.metric == "precomputed":
            whole = centre.mean() - 2 * matrix.mean(1)
        elif sparse.issparse(matrix):
            whole = squared_lengths(matrix) + 2 * (matrix @ offset) + offset @ offset
        else:
            whole = squared_lengths(matrix + offset)
        kept = squared_lengths(found)
        stretch = np.divide(whole, kept, out=np.ones_like(kept), where=(whole > kept) & (kept > 0))
        return torch.from_numpy(found * (np.sqrt(stretch) / self.unit)[:, None])

    def _scaled(self, rows: Rows) -> tuple[Rows, Array]:
        """The scaled rows, as a matrix and a row to add to it, so that a sparse one stays so."""
        rows = rows.numpy() if isinstance(rows, Tensor) else rows
        rows = directions(rows) if self.metric == "cosine" else rows
        assert self.statistics is not None
        means, units = self.statistics.numpy()
        if self.metric == "precomputed":
            return np.square(rows / units) / -2, np.zeros_like(means)

        def scale(values: Any, columns: Any = slice(None)) -> Array:
            scaled = (values - means[columns]) / units[columns]
            return scaled if self.shared else np.arcsinh(scaled)

        if not sparse.issparse(rows):
            return scale(rows), np.zeros_like(means)
        zeros = scale(0.0)
        values = scale(rows.data, rows.indices) - zeros[rows.indices]
        return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape), zeros

    def get_extra_state(self) -> dict[str, Any]:
        names = "statistics", "shared", "metric", "centre", "varying", "basis", "unit"
        return {name: getattr(self, name) for name in names}

    def set_extra_state(self, state: Any) -> None:
        vars(self).update(state)


def _leading_axes(matrix: Rows, mean: Array, is_gram: bool) -> Array:
    """What takes the rows of ``matrix - mean`` to their components, by subspace iteration."""

    def across(span: Array) -> Array:
        return matrix.T @ span - np.outer(mean, span.sum(0))

    size = min(_COMPONENTS + _SPARE, *matrix.shape)
    span = np.random.default_rng(0).standard_normal((matrix.shape[0], size))
    for _ in range(1 if size == min(matrix.shape) else _PASSES):
        axes = across(span)
        axes = axes - axes.mean(0) if is_gram else axes
        span = linalg.qr(matrix @ axes - mean @ axes, mode="economic")[0]
    axes = across(span)
    if is_gram:  # distances that no Euclidean rows have leave negative values, which are dropped
        span = span - span.mean(0)
        values, turn = linalg.eigh(span.T @ axes)
        values, axes = values[::-1], span @ turn[:, ::-1]
    else:
        axes, values, _ = linalg.svd(axes, full_matrices=False)
    count = min(_COMPONENTS, int((values > _NOISE * abs(values[0])).sum()))
    if count == 0:
        return np.zeros((len(axes), 1))
    return axes[:, :count] / (np.sqrt(values[:count]) if is_gram else 1)
