"""Checks of arguments that need no tensor's values."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real

import torch
from torch import Tensor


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
        (torch.broadcast_shapes if torch.compiler.is_compiling() else broadcast)(*shapes)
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


def broadcast(*shapes: Sequence[int]) -> Sequence[int]:
    """``torch.broadcast_shapes``, which takes ten times as long and imports sympy."""
    result: list[int] = []
    for shape in shapes:
        result = [1] * (len(shape) - len(result)) + result
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise RuntimeError(f"the shapes {[tuple(own) for own in shapes]} do not broadcast")
    return result
