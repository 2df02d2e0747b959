"""Edges between numbered points."""

import numpy as np

from .arrays import Data, Integers, as_array


def check_edges(operation: str, count: int, edges: Data) -> Integers:
    """Check that the edges join these points, and return them as an ``(E, 2)`` array."""
    pairs = as_array(edges)
    pairs = pairs if pairs.size else np.empty((0, 2), dtype=np.int64)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise ValueError(
            f"{operation}: edges must be integers of shape (E, 2), got {pairs.dtype} {pairs.shape}"
        )
    if ((pairs < 0) | (pairs >= count)).any():
        raise ValueError(f"{operation}: edges must index the {count} points, from 0")
    return pairs.astype(np.int64)


def distinct_edges(pairs: Integers, count: int) -> Integers:
    """Sorted, without loops and repeats."""
    keys = np.sort((pairs[:, 0] * count + pairs[:, 1])[pairs[:, 0] != pairs[:, 1]])
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], count), 1)
