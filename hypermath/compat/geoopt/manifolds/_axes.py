"""geoopt's ``dim=``, for operations that want the coordinates last."""

from collections.abc import Callable

import torch
from torch import Tensor


def axis_of(dim: int, *tensors: Tensor) -> int:
    """``dim`` counted from the end, where broadcasting lines the tensors up."""
    for x in tensors:
        if not isinstance(x, Tensor):
            raise TypeError(f"points and vectors must be tensors, got {type(x).__name__}")
    rank = max(x.dim() for x in tensors)
    if not -rank <= dim < rank:
        shapes = " and ".join(str(tuple(x.shape)) for x in tensors)
        raise IndexError(f"dim must name the axis of the coordinates, got dim={dim} for {shapes}")
    return dim - rank if dim >= 0 else dim


def moved_last(x: Tensor, axis: int) -> Tensor:
    return x[(None,) * (-axis - x.dim())].movedim(axis, -1)


def along(dim: int, operation: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """An operation that gives points or vectors, with the coordinates on ``dim``."""
    axis = axis_of(dim, *tensors)
    if axis == -1:
        return operation(*tensors)
    return operation(*(moved_last(x, axis) for x in tensors)).movedim(-1, axis)


def reduced(dim: int, keepdim: bool, operation: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """An operation that gives one number a point, with the coordinates on ``dim``."""
    axis = axis_of(dim, *tensors)
    numbers = operation(*(tensors if axis == -1 else (moved_last(x, axis) for x in tensors)))
    return numbers.unsqueeze(axis) if keepdim else numbers


def per_point(operation: str, name: str, value: float | Tensor, dim: int, *like: Tensor) -> Tensor:
    """Numbers that broadcast against the points, without running along their coordinates."""
    if not isinstance(value, Tensor):
        return like[0].new_full((), value, dtype=torch.promote_types(like[0].dtype, torch.float32))
    axis = axis_of(dim, *like, value)
    if value.dim() >= -axis and value.shape[axis] != 1:
        raise ValueError(
            f"{operation}: {name} must have the size 1 on the axis of the coordinates, got shape "
            f"{tuple(value.shape)}; pass {name}.unsqueeze({axis})"
        )
    return value
