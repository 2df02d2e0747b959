"""Refuse a distance matrix that stands in for points or similarities. It would give a tree too."""

from typing import Any

import numpy as np

from .._core.arrays import Data, Floats, Integers, as_array, as_tensor

_SLACK = 1e-3  # of the greatest entry: float32 distances from a matrix product are that rough
_SAMPLED = 64  # leaves, all of whose triples are tested
_SURELY_DISTANCES, _LIKELY_DISTANCES, _SURELY_SIMILARITIES = -5, -1, 2  # transitivities
_FILLED = 0.9  # the share of the entries that are not 0, above which a matrix is no sparse graph


def looks_like_distances(x: Any) -> bool:
    """Whether x is square, symmetric and hollow, with roots that keep the triangle inequality.

    Such a matrix is a mistake where each row is read as an item's coordinates. Only a sample is
    tested, and x may be sparse.

    >>> rows = torch.randn(9, 9)
    >>> [hm.cluster.looks_like_distances(x) for x in (rows, torch.cdist(rows, rows))]
    [False, True]
    """
    if len(x.shape) != 2 or not 2 < x.shape[0] == x.shape[1]:
        return False
    chosen = _some_of(x.shape[0])
    part = x[chosen][:, chosen]
    matrix = np.asarray(part.toarray() if hasattr(part, "toarray") else as_array(part), np.float64)
    if not _is_hollow(matrix) or np.abs(matrix - matrix.T).max() > _SLACK * matrix.max():
        return False
    return (sample := _weights(matrix)) is not None and _is_metric(np.sqrt(sample))


def refuse_distances_as_points(x: Data) -> None:
    if looks_like_distances(as_tensor("linkage", "x", x).detach()):
        raise ValueError(
            "linkage: x looks like a distance matrix, but each row is read as a point. To cluster "
            "distances, use scipy.cluster.hierarchy.linkage(squareform(x), method). If these are "
            "points, give the rows in another order"
        )


def refuse_distances_as_similarities(matrix: Any) -> None:
    """A graph's weights have a zero diagonal too, so triangles must tell the two apart."""
    leaves = _some_of(matrix.shape[0])
    given = matrix[np.ix_(leaves, leaves)]
    given = (given if isinstance(given, np.ndarray) else given.toarray()).astype(np.float64)
    given = np.maximum(given, given.T)  # one triangle will do
    if not _is_hollow(given) or (sample := _weights(given)) is None:
        return
    transitivity = _transitivity(sample)
    if transitivity < _LIKELY_DISTANCES:  # squared and cosine ones keep the inequality as roots
        sample = np.sqrt(sample)
    is_noisy = transitivity < _SURELY_DISTANCES and (sample > 0).mean() > _FILLED
    if is_noisy or (transitivity < _SURELY_SIMILARITIES and _is_metric(sample)):
        raise ValueError(
            "HypHC: similarities look like a distance matrix, and the farthest leaves would be "
            "merged first. For distances d, pass 1 / (1 + d). If these are similarities, put their "
            "greatest on the diagonal, which changes no tree"
        )


def _some_of(count: int) -> Integers:
    return np.linspace(0, count - 1, min(count, _SAMPLED)).astype(np.int64)


def _weights(matrix: Floats) -> Floats | None:
    """Up to 1, with a diagonal of 0; or None for an unweighted graph."""
    weights = matrix.clip(0) / matrix.max()
    np.fill_diagonal(weights, 0)
    return weights if len(np.unique(weights)) > 2 else None


def _is_metric(matrix: Floats) -> bool:
    return bool((matrix <= (matrix[:, None] + matrix).min(-1) + _SLACK).all())


def _is_hollow(matrix: Floats) -> bool:
    greatest = matrix.max()
    return bool(max(-matrix.min(), matrix.diagonal().max()) < _SLACK * greatest < np.inf)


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
