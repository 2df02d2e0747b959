"""Checks of arguments that need no tensor's values, and the dtype rules."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import torch
from torch import Tensor

from ._modes import is_autocast


def check_floating(operation: str, name: str, value: object, min_axes: int = 1) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{operation}: {name} must be a tensor, got {type(value).__name__}")
    if not value.is_floating_point():
        raise TypeError(f"{operation}: {name} must have a floating dtype, got {value.dtype}")
    if value.dim() < min_axes:
        raise ValueError(
            f"{operation}: {name} must have at least {min_axes} "
            f"{'axis' if min_axes == 1 else 'axes'}, got shape {tuple(value.shape)}"
        )


def check_broadcast(operation: str, tensors: dict[str, Tensor], trailing: int = 1) -> None:
    """Check that all but the ``trailing`` last axes broadcast."""
    shapes = [t.shape[:-trailing] for t in tensors.values()]
    if all(shape == shapes[0] for shape in shapes):
        return
    try:
        torch.broadcast_shapes(*shapes)
    except RuntimeError:
        raise ValueError(
            f"{operation}: the leading axes must broadcast, got {describe_shapes(tensors)}"
        ) from None


def describe_shapes(tensors: dict[str, Tensor]) -> str:
    return " and ".join(f"{name} of shape {tuple(t.shape)}" for name, t in tensors.items())


def check_positive(operation: str, name: str, value: object, *, zero: bool = False) -> float:
    """``value`` as a finite float above zero, or also at zero."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{operation}: {name} must be a number, got {type(value).__name__}")
    number = float(value)
    if not (0 < number < math.inf or (zero and number == 0)):
        expected = "at least 0" if zero else "positive"
        raise ValueError(f"{operation}: {name} must be finite and {expected}, got {value}")
    return number


def check_count(operation: str, name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{operation}: {name} must be an integer, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{operation}: {name} must be at least {least}, got {value}")
    return int(value)


def check_choice(operation: str, name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{operation}: {name} must be one of {', '.join(choices)}; got {value!r}")


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """Half precision is computed in float32."""
    return dtype if dtype == torch.float64 else torch.float32


def result_dtype(first: Tensor, *others: Tensor) -> torch.dtype:
    """The promoted dtype of the inputs, and at least float32 under autocast."""
    dtype = first.dtype
    for other in others:
        if other.dtype != dtype:
            dtype = torch.promote_types(dtype, other.dtype)
    return torch.float32 if dtype.itemsize < 4 and is_autocast(first.device) else dtype


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """``tensor.to(dtype)``, without the cost of the call when nothing changes."""
    return tensor if tensor.dtype == dtype else tensor.type(dtype)
