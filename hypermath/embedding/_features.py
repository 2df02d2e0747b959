"""Rows of features, made quick to search for neighbours."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.memory import joined
from .._core.validation import require_finite

_WIDEST, _COMPONENTS = 100, 50  # wider rows are reduced to their principal components
_SPARE_AXES, _ROUNDS = 20, 4  # of the subspace iteration
_SAMPLE = 1024
_BLOCK_ELEMENTS = 1 << 22


Reduction = tuple[Tensor, Tensor | None]
"""A centre, and the leading principal axes of a wide matrix."""


def reduced(x: Any, reduction: Reduction) -> Tensor:
    centre, axes = reduction
    blocks = (block.sub_(centre) for block in _blocks(x))
    return joined(([block if axes is None else block @ axes] for block in blocks), x.shape[0])[0]


def fit_reduction(x: Any, generator: torch.Generator) -> Reduction:
    count, width = x.shape
    sample = x[torch.randperm(count, generator=generator)[:_SAMPLE].numpy()]
    centre = torch.cat(list(_blocks(sample))).median(0).values  # an outlier would move the mean
    if width <= _WIDEST:
        return centre, None
    mean = sum(block.sum(0) for block in _blocks(x)) / count
    axes = torch.randn(width, _COMPONENTS + _SPARE_AXES, generator=generator, dtype=torch.float64)
    for _ in range(_ROUNDS):
        image = torch.zeros_like(axes)
        for block in _blocks(x):
            block -= mean
            image += block.mT @ (block @ axes)
        axes = torch.linalg.svd(image, full_matrices=False).U
    return centre, axes[:, :_COMPONENTS].contiguous()


def require_finite_rows(operation: str, x: Any) -> None:
    largest = ([block.abs().amax(1, keepdim=True)] for block in _blocks(x))
    require_finite(operation, "x", joined(largest, x.shape[0])[0])


def _blocks(x: Any) -> Iterator[Tensor]:
    """Dense float64 copies of a few rows at a time, so that no second copy of x is made."""
    step = max(1, _BLOCK_ELEMENTS // x.shape[1])
    for start in range(0, max(x.shape[0], 1), step):
        rows = x[start : start + step]
        dense = rows if isinstance(rows, np.ndarray) else rows.toarray()
        yield torch.from_numpy(np.array(dense, dtype=np.float64, order="C"))


def nearest_rows(queries: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Distances, rising, and indices. One product ranks the rows, and differences measure them."""
    bias, step = -rows.square().sum(1) / 2, max(32, _BLOCK_ELEMENTS // len(rows))
    scores = rows.new_empty(min(step, len(queries)), len(rows))

    def search(block: Tensor) -> tuple[Tensor, Tensor]:
        found = torch.addmm(bias, block, rows.mT, out=scores[: len(block)]).topk(count).indices
        lengths, order = (rows[found] - block.unsqueeze(1)).norm(dim=-1).sort()
        return lengths, found.gather(1, order)

    distances, indices = joined(map(search, queries.split(step)), len(queries))
    return distances, indices
