"""Statistics of a table's columns, dense or sparse, at any scale."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]
Rows = Any  # an array or a CSR array, of float64


def moments(rows: Rows) -> tuple[Array, Array]:
    """Each column's mean and deviation. That of a constant column is exactly 0."""
    highest, lowest = _dense(rows.max(0)), _dense(rows.min(0))
    unit = power_of_two(np.maximum(highest, -lowest))
    if sparse.issparse(rows):
        (count, width), places = rows.shape, rows.indices
        values = rows.data / unit[places]
        mean = np.bincount(places, values, width) / count
        zeros = count - np.bincount(places, minlength=width)
        squares = np.bincount(places, (values - mean[places]) ** 2, width) + zeros * mean**2
        deviation = np.sqrt(squares / count)
    else:
        mean, deviation = (rows / unit).mean(0), (rows / unit).std(0)
    return mean * unit, np.where(highest == lowest, 0, deviation * unit)


def squared_lengths(rows: Rows) -> Array:
    return (rows * rows).sum(1)


def directions(rows: Rows) -> Rows:
    """Each row at length 1. One of zeros stays so."""
    rows = sparse.diags_array(1 / power_of_two(_dense(abs(rows).max(1)))) @ rows
    lengths = np.sqrt(squared_lengths(rows))
    return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ rows


def power_of_two(largest: Array) -> Array:
    """Over it, no square overflows or is lost."""
    return np.ldexp(0.5, np.frexp(largest)[1])


def _dense(line: Any) -> Array:
    return line.toarray().ravel() if sparse.issparse(line) else line
