"""Turn the arguments that are neither points nor vectors into tensors, and check them."""

from numbers import Real

import torch
from torch import Tensor

from .._core.checks import (
    broadcast,
    check_broadcast,
    check_floating,
    check_positive,
    describe_shapes,
)
from .._core.dtypes import wide_dtype, working_dtype
from .._core.validation import is_validating, require, require_finite


def check_matrix(operation: str, name: str, m: Tensor, x: Tensor, dimension: int) -> None:
    check_floating(operation, name, m, 2)
    if m.shape[-1] != dimension:
        raise ValueError(
            f"{operation}: {name} must have {dimension} columns, the dimension of x; got shape "
            f"{tuple(m.shape)}"
        )
    check_broadcast(operation, {f"the rows of {name}": m[..., 0], "x": x})


def check_angles(operation: str, angles: Tensor, x: Tensor, dimension: int) -> None:
    check_floating(operation, "angles", angles)
    if angles.shape[-1] != dimension // 2:
        raise ValueError(
            f"{operation}: angles must end in an axis of {dimension // 2}, one for each pair of "
            f"the {dimension} space coordinates; got shape {tuple(angles.shape)}"
        )
    check_broadcast(operation, {"x": x, "angles": angles})
    if is_validating():
        require_finite(operation, "angles", angles)


def as_column(
    operation: str, c: Tensor, tensors: dict[str, Tensor], axes: int, name: str = "c"
) -> Tensor:
    """c with a 1 for each of the last ``axes`` of the tensors. It broadcasts against the others."""
    try:
        broadcast(c.shape, *[x.shape[:-axes] for x in tensors.values()])
    except RuntimeError:
        last = "the last axis" if axes == 1 else "the last two axes"
        raise ValueError(
            f"{operation}: {name} of shape {tuple(c.shape)} must broadcast against all but {last} "
            f"of {describe_shapes(tensors)}"
        ) from None
    return c.unsqueeze(-1) if axes == 1 else c[..., None, None]


def as_row_scalar(
    operation: str, name: str, value: float | Tensor, points: dict[str, Tensor]
) -> Tensor:
    """One number for each row of ``points``, with a last axis of size 1."""
    like = next(iter(points.values()))
    dtype = wide_dtype(like.device)
    if isinstance(value, Tensor):
        column = value.to(
            like.device,
            value.dtype if value.dtype.itemsize < 8 and value.is_floating_point() else dtype,
        )
        if column.dim() == 0 or column.shape[-1] != 1:
            column = column.unsqueeze(-1)
    elif isinstance(value, (Real, float)):
        column = like.new_full((1,), float(value), dtype=dtype)
    else:
        raise TypeError(
            f"{operation}: {name} must be a number or a tensor, got {type(value).__name__}"
        )
    check_broadcast(operation, {name: column, **points})
    if is_validating():
        require_finite(operation, name, column)
    return column


def as_cone_width(operation: str, k: float | Tensor) -> float | Tensor:
    if not isinstance(k, Tensor):
        return check_positive(operation, "k", k)
    if is_validating():
        require(operation, "k", k > 0, "must be positive")
    return k


def require_direction(operation: str, name: str, direction: Tensor) -> None:
    if is_validating():
        require(operation, name, (direction != 0).any(-1), "is zero; pass a nonzero one")


def require_weights(operation: str, name: str, weights: Tensor) -> None:
    if is_validating():
        require(operation, name, weights.isfinite() & (weights >= 0), "is negative or not finite")


def as_weights(operation: str, x: Tensor, weights: Tensor | None, dim: int) -> tuple[Tensor, int]:
    """A weight for each point of x, as ``(..., 1)``, and ``dim`` counted from the end."""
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
    column = weights.to(working_dtype(x.dtype)).unsqueeze(-1)
    if weights.dim() == 1:
        column = column.reshape(-1, *[1] * (-axis - 1))
    check_broadcast(operation, {"weights": column, "x": x})
    column = torch.broadcast_tensors(column, x[..., :1])[0]
    require_weights(operation, "weights", weights)
    if is_validating():
        require(operation, "weights", (column.sum(axis) > 0).all(), "must not sum to zero")
    return column, axis
