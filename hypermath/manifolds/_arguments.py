"""Turn the arguments that are neither points nor vectors into tensors and shapes."""

from collections.abc import Sequence
from numbers import Real

import torch
from torch import Tensor

from .._checks import check_broadcast, result_dtype, working_dtype
from ._validation import is_validating, require, require_finite


def as_shape(
    operation: str, shape: Sequence[int | Sequence[int]], dtype: torch.dtype | None
) -> list[int]:
    """Sizes given one by one or as one sequence, as torch's factories take them."""
    sizes = [n for part in shape for n in (part if isinstance(part, Sequence) else [part])]
    if not sizes or sizes[-1] < 1 or min(sizes) < 0:
        raise ValueError(f"{operation}: shape must end in a dimension n >= 1, got {tuple(sizes)}")
    if dtype is not None and not dtype.is_floating_point:
        raise TypeError(f"{operation}: dtype must be floating, got {dtype}")
    return sizes


def as_row_scalar(
    operation: str, name: str, value: float | Tensor, points: dict[str, Tensor]
) -> Tensor:
    """One number for each row of ``points``, with a last axis of size 1."""
    like = next(iter(points.values()))
    dtype = working_dtype(result_dtype(*points.values()))
    if isinstance(value, Tensor):
        column = value.to(device=like.device, dtype=dtype)
        if column.dim() == 0 or column.shape[-1] != 1:
            column = column.unsqueeze(-1)
    elif isinstance(value, Real | float):
        column = like.new_full((1,), float(value), dtype=dtype)
    else:
        raise TypeError(
            f"{operation}: {name} must be a number or a tensor, got {type(value).__name__}"
        )
    check_broadcast(operation, {name: column, **points})
    if is_validating():
        require_finite(operation, name, column)
    return column


def as_weights(operation: str, x: Tensor, weights: Tensor | None, dim: int) -> tuple[Tensor, int]:
    """Weights with a last axis of size 1 and all of ``dim``, and ``dim`` counted from the end."""
    axis = dim - x.dim() if dim >= 0 else dim
    if not -x.dim() <= axis < -1:
        raise ValueError(
            f"{operation}: dim must name an axis before the coordinates, got dim={dim} for x of "
            f"shape {tuple(x.shape)}"
        )
    if x.shape[axis] == 0:
        raise ValueError(f"{operation}: x must hold a point along dim, got shape {tuple(x.shape)}")
    if weights is None:
        weights = x.new_ones(x.shape[axis])
    if not isinstance(weights, Tensor):
        raise TypeError(f"{operation}: weights must be a tensor, got {type(weights).__name__}")
    column = weights.to(x.dtype).unsqueeze(-1)
    if weights.dim() == 1:
        column = column.reshape(-1, *[1] * (-axis - 1))
    check_broadcast(operation, {"weights": column, "x": x})
    column = torch.broadcast_tensors(column, x[..., :1])[0]
    if is_validating():
        require(
            operation, "weights", weights.isfinite() & (weights >= 0), "is negative or not finite"
        )
        require(operation, "weights", (column.sum(axis) > 0).all(), "must not sum to zero")
    return column, axis
