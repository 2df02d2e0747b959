"""How much a map changes distances."""

import torch
from torch import Tensor

from .._core.arrays import Data, as_tensor_beside, negative_rounding
from .._core.checks import check_floating
from .._core.dtypes import result_dtype, wide_dtype
from .._core.validation import require


def as_distances(operation: str, name: str, distances: Data, other: object = None) -> Tensor:
    values = as_tensor_beside(operation, name, distances, other)
    values = values if values.is_floating_point() else values.to(wide_dtype(values.device))
    check_floating(operation, name, values)
    problem = "is negative, NaN or infinite; distances must be finite, so keep to one component"
    require(operation, name, values.isfinite(), problem)
    if values.is_meta or not (values < 0).any():
        return values
    require(operation, name, values >= -negative_rounding(values.dtype) * values.max(), problem)
    return values.clamp_min(0)


def distortion(d_before: Data, d_after: Data) -> Tensor:
    r"""The mean over pairs of :math:`|d_\text{after} - d_\text{before}| / d_\text{before}`.

    Both are square distance matrices or lists of distances. Diagonals are left out, as are pairs
    that coincide before and after; pulling coincident points apart gives infinity.

    >>> hm.stats.distortion(torch.tensor([1.0, 2.0]), torch.tensor([1.0, 1.0]))
    tensor(0.2500)
    """
    before = as_distances("distortion", "d_before", d_before, d_after)
    after = as_distances("distortion", "d_after", d_after, d_before)
    if before.shape != after.shape or before.shape[1:] not in ((), before.shape[:1]):
        raise ValueError(
            "distortion: d_before and d_after must be square matrices or vectors of one shape, got "
            f"{tuple(before.shape)} and {tuple(after.shape)}"
        )
    counted = (before > 0) | (after > 0)
    if counted.dim() == 2:
        counted.fill_diagonal_(False)
    changes = (after - before).abs().masked_fill(~counted, 0) / before.masked_fill(~counted, 1)
    total = changes.sum(dtype=wide_dtype(changes.device))
    return (total / torch.count_nonzero(counted).clamp_min(1)).to(result_dtype(before, after))
