"""What sets each cluster apart from the rest of a table."""

from typing import NamedTuple

import numpy as np

from .columns import Array, Rows, moments


class Marker(NamedTuple):
    column: int
    effect: float  # inside less outside, in the column's deviations
    inside: float  # the column's mean in the cluster
    outside: float


def find_markers(rows: Rows, labels: Array, count: int) -> list[list[Marker]]:
    """For each cluster, the ``count`` columns in which it differs most from the other rows."""
    sizes, deviations = np.bincount(labels), moments(rows)[1]
    if len(sizes) == 1:
        return [[]]
    varying, found = np.flatnonzero(deviations), []
    for cluster, size in enumerate(sizes):
        own = labels == cluster
        inside, outside = (np.stack([own / size, ~own / (len(labels) - size)]) @ rows)[:, varying]
        effects = (inside - outside) / deviations[varying]
        best = np.argsort(-np.abs(effects), kind="stable")[:count]
        figures = (values[best].tolist() for values in (varying, effects, inside, outside))
        found.append([Marker(*marker) for marker in zip(*figures, strict=True)])
    return found
