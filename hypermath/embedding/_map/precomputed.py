"""Distances that are given: all of them, or a sparse graph's.

As in scikit-learn, an entry that a sparse matrix lacks is far, and a stored 0 is a distance.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._core.arrays import Integers, negative_rounding
from .neighborhoods import Items

_DIAGONAL = 0.01  # of the greatest entry: float32 products leave nearly so much on it
_BLOCK_ELEMENTS = 1 << 22


def check_distances(x: Any) -> None:
    values = x if isinstance(x, np.ndarray) else x.data
    finite = np.isfinite(values)
    slack = negative_rounding(torch.float32) * values.max(where=finite, initial=0)
    if (faults := ~finite | (values < -slack)).any():
        first = int(faults.argmax())
        if isinstance(x, np.ndarray):
            i, j = divmod(first, x.shape[1])
        else:
            i, j = x.indptr.searchsorted(first, "right") - 1, x.indices[first]
        raise ValueError(
            f"DiskMap: distances[{i}, {j}] is {values.flat[first]!s}; none may be NaN or "
            "infinite. Negative values in data are no distances"
        )


def check_graph(graph: Any) -> None:
    if graph.shape[0] != graph.shape[1] or not graph.nnz:
        raise ValueError(
            "DiskMap: a sparse graph of distances must be square and have entries, got shape "
            f"{graph.shape} with {graph.nnz}. For rows of features, leave metric as it is"
        )
    check_distances(graph)
    if (diagonal := graph.diagonal()).max() > _DIAGONAL * graph.data.max():
        i = diagonal.argmax()
        raise ValueError(
            f"DiskMap: distances[{i}, {i}] is {diagonal[i]!s}, but the diagonal must be 0. "
            "Similarities are no distances; give scikit-learn's graphs mode='distance'"
        )


def distinct_items(matrix: Any, count: int) -> tuple[Items, Tensor]:
    """Those that are no distance apart are one item. The tensor says which each row's is."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    if isinstance(matrix, np.ndarray):
        _, groups = connected_components(sparse.csr_array(matrix == 0), directed=False)
        firsts = np.unique(groups, return_index=True)[1]
        matrix = matrix[np.ix_(firsts, firsts)]
        matrix /= matrix.max() or 1
        np.fill_diagonal(matrix, np.inf)

        def direct(some: Tensor) -> Tensor:
            return torch.from_numpy(matrix[some.numpy()]).nan_to_num(posinf=0)
    else:
        touching = sparse.csr_array((matrix.data <= 0, matrix.indices, matrix.indptr), matrix.shape)
        _, groups = connected_components(touching > 0, directed=False)
        matrix = _between_groups(matrix.tocoo(), groups)

        def direct(some: Tensor) -> Tensor:  # parts that no entry joins lie well apart
            return torch.full((len(some), matrix.shape[0]), 2.0)

    nearest = least_entries(matrix, min(count, matrix.shape[0] - 1))
    return Items(*nearest, direct), torch.from_numpy(groups).long()


def _between_groups(entries: Any, groups: Integers) -> Any:
    """The least distance of each two groups, in both directions, with 1 as the greatest."""
    from scipy import sparse

    count, (heads, tails) = int(groups.max()) + 1, groups.astype(np.int64)[np.array(entries.coords)]
    kept = np.flatnonzero(heads != tails)
    kept = kept[entries.data[kept].argsort()]
    keys = np.stack([heads * count + tails, tails * count + heads], 1)[kept]
    keys, firsts = np.unique(keys, return_index=True)
    values = entries.data[kept[firsts // 2]] / entries.data[kept].max(initial=0)
    return sparse.csr_array((values, np.divmod(keys, count)), (count, count))


def least_entries(x: Any, count: int) -> tuple[Tensor, Tensor]:
    """Each row's, rising, and their columns. A sparse row with too few ends in infinities."""
    if isinstance(x, np.ndarray):
        values, columns = np.empty((len(x), count)), np.empty((len(x), count), np.int64)
        for start in range(0, len(x), step := max(1, _BLOCK_ELEMENTS // x.shape[1])):
            block = torch.from_numpy(np.array(x[start : start + step], np.float64, order="C"))
            found = block.topk(count, largest=False)
            values[start : start + step], columns[start : start + step] = (f.numpy() for f in found)
    else:
        sizes = np.diff(x.indptr)
        order = np.lexsort((x.data, np.arange(len(sizes)).repeat(sizes)))
        stored = np.arange(count) < sizes[:, None]
        places = order[(x.indptr[:-1, None] + np.arange(count))[stored]]
        values, columns = np.full(stored.shape, np.inf), np.zeros(stored.shape, np.int64)
        values[stored], columns[stored] = x.data[places], x.indices[places]
        columns = np.where(stored, columns, columns[:, :1])
    return torch.from_numpy(values.clip(0)), torch.from_numpy(columns)
