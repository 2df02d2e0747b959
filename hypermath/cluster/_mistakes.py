"""Warn of a distance matrix that stands in for points or similarities. It would give a tree too."""

import warnings
from typing import Any

import numpy as np

from .._core.arrays import Data, Floats, as_array, as_tensor

_SLACK = 1e-3  # of the greatest entry: float32 distances from a matrix product are that rough
_SAMPLED = 64  # leaves, all of whose triples are tested


def warn_if_points_are_distances(x: Data) -> None:
    """SciPy's rule: square, symmetric, not negative, and zero on the diagonal."""
    points = as_tensor("linkage", "x", x)
    if points.dim() != 2 or not 1 < len(points) == points.shape[1]:
        return
    matrix = as_array(points).astype(np.float64, copy=False)
    if _is_hollow(matrix) and np.abs(matrix - matrix.T).max() <= _SLACK * matrix.max():
        _warn(
            "linkage: x looks like a distance matrix, but each row is read as a point. To cluster "
            "distances, use scipy.cluster.hierarchy.linkage(squareform(x), method)"
        )


def warn_if_similarities_are_distances(matrix: Any) -> None:
    """A graph's weights have a zero diagonal too, so the triangle inequality must also hold."""
    leaves = np.linspace(0, matrix.shape[0] - 1, min(matrix.shape[0], _SAMPLED)).astype(int)
    sample = matrix[np.ix_(leaves, leaves)]
    sample = (sample if isinstance(sample, np.ndarray) else sample.toarray()).astype(np.float64)
    sample = np.maximum(sample, sample.T)  # one triangle will do
    if not _is_hollow(sample):
        return
    np.fill_diagonal(sample, 0)
    if len(np.unique(sample)) < 3:  # an unweighted graph
        return
    sample /= sample.max()
    transitivity = _transitivity(sample)
    if transitivity < -3:  # squared and cosine distances keep the inequality only as roots
        sample = np.sqrt(sample)
    if transitivity < 2 and (sample <= (sample[:, None] + sample).min(-1) + _SLACK).all():
        _warn(
            "HypHC: similarities look like a distance matrix, and the farthest leaves would be "
            "merged first. For distances d, pass 1 / (1 + d)"
        )


def _is_hollow(matrix: Floats) -> bool:
    greatest = matrix.max()
    return matrix.min() >= 0 and matrix.diagonal().max() < _SLACK * greatest < np.inf


def _transitivity(matrix: Floats) -> float:
    """How far two large entries make a triangle's third one large, in standard errors.

    It is positive for similarities, even those so even that they keep the triangle inequality.
    """
    count, sums = len(matrix), matrix.sum(0)
    # Take out what each leaf adds to all of its pairs.
    rest = matrix - (sums[:, None] + sums - sums.sum() / (count - 1)) / (count - 2)
    np.fill_diagonal(rest, 0)
    spread = np.square(rest).sum() / count
    return float(np.trace(rest @ rest @ rest) / np.sqrt(6 * spread**3)) if spread > 1e-20 else 0.0


def _warn(message: str) -> None:
    from scipy.cluster.hierarchy import ClusterWarning

    warnings.warn(message, ClusterWarning, stacklevel=4)
