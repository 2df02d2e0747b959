"""Bring any table to a few dense columns: rows, sparse or not, or distances to the fitted items."""

from typing import Any

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor

from .columns import Array, Rows, directions, moments, squared_lengths
from .models import Scaler

_COMPONENTS, _SPARE, _PASSES = 100, 20, 4
_ROUNDING = 1e-6  # of the greatest singular value


class Projector(Scaler):
    """Scale the columns, and take the leading principal components of the rows.

    What the other components hold counts as noise. Its variance is taken off each leading one, and
    comes back in every row's length: the components hold little of an unusual row, and all of those
    would otherwise gather at the mean as neighbours. Distances give their principal coordinates,
    as in classical scaling.
    """

    centre: Tensor  # the mean of the scaled rows
    varying: Tensor  # the columns that ``basis`` has a row for
    basis: Tensor
    noise: float  # the mean squared length that the components leave out
    unit: float

    def __init__(self, metric: str, weights: Tensor | None = None) -> None:
        """``weights`` multiply the columns before the cosine takes each row's direction."""
        super().__init__()
        self.metric, self.weights = metric, weights

    @property
    def kind(self) -> str:
        return super().kind if self.weights is None else "tf-idf"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.centre.shape)

    @property
    def width(self) -> int:
        return self.basis.shape[1]

    def compared(self, rows: Rows) -> Rows:
        """The rows as the metric sees them, which the scaling is fitted to."""
        if self.weights is not None:
            rows = rows @ sparse.diags_array(self.weights.numpy())
        return directions(rows) if self.metric == "cosine" else rows

    def fit_components(self, rows: Rows) -> None:
        """The scaling comes first. The result is the table's, whatever the seed."""
        (matrix, offset), is_gram = self._scaled(rows), self.metric == "precomputed"
        mean, deviations = moments(matrix)
        varying = np.flatnonzero((deviations > 0) | is_gram | ~deviations.any())
        basis, kept = _leading_axes(matrix[:, varying], mean[varying], is_gram)
        whole = -mean.mean() if is_gram else deviations @ deviations
        self.centre, self.varying = torch.from_numpy(mean + offset), torch.from_numpy(varying)
        self.basis, self.noise, self.unit = torch.from_numpy(basis), max(float(whole - kept), 0), 1
        found = self(rows).numpy()
        basis *= np.copysign(1, found[np.abs(found).argmax(0), range(self.width)])
        self.unit = float(np.sqrt(np.square(found).mean())) or 1.0

    def forward(self, inputs: Rows) -> Tensor:
        matrix, offset = self._scaled(inputs)
        centre, varying, basis = self.centre.numpy(), self.varying.numpy(), self.basis.numpy()
        found = matrix[:, varying] @ basis + (offset - centre)[varying] @ basis
        lengths = squared_lengths(found)
        stretch = np.sqrt(1 + self.noise / np.where(lengths > 0, lengths, np.inf))
        return torch.from_numpy(found * (stretch / self.unit)[:, None])

    def _scaled(self, rows: Rows) -> tuple[Rows, Array]:
        """The scaled rows, as a matrix and a row to add to it, so that a sparse one stays so."""
        rows = self.compared(rows.numpy() if isinstance(rows, Tensor) else rows)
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
        names = "statistics shared metric weights centre varying basis noise unit"
        return {name: getattr(self, name) for name in names.split()}

    def set_extra_state(self, state: Any) -> None:
        vars(self).update(state)


def _leading_axes(matrix: Rows, mean: Array, is_gram: bool) -> tuple[Array, float]:
    """What takes the rows of ``matrix - mean`` to their components, and the variance in those."""

    def across(span: Array) -> Array:
        return matrix.T @ span - np.outer(mean, span.sum(0))

    size = min(_COMPONENTS + _SPARE, *matrix.shape)
    span = np.random.default_rng(0).standard_normal((matrix.shape[0], size))
    for _ in range(1 if size == min(matrix.shape) else _PASSES):  # subspace iteration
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
    count = int((values > _ROUNDING * abs(values[0])).sum())
    if count == 0:
        return np.zeros((len(axes), 1)), 0.0
    squares = values[:count] if is_gram else values[:count] ** 2
    floor, squares = squares[_COMPONENTS:][:1].sum(), squares[:_COMPONENTS]
    shares = (1 - floor / squares) / (squares if is_gram else 1)
    return axes[:, : len(squares)] * np.sqrt(shares), squares.sum() / matrix.shape[0]
