"""Take data from outside a training step: tensors or arrays, with their values always checked."""

from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ._modes import is_traced
from .manifolds import Lorentz, Manifold
from .manifolds._convert import check_manifold

Data = Tensor | ArrayLike
RandomState = int | np.random.Generator | np.random.RandomState | None

UNIT = Lorentz(store_time=False)
"""The model that statistics and estimators compute in, whatever model their data comes in."""


def as_tensor(operation: str, name: str, x: Data) -> Tensor:
    if isinstance(x, Tensor):
        return x
    array = np.asarray(x)
    if array.dtype.kind not in "biuf":
        came = f"the dtype {array.dtype}" if array.ndim else type(x).__name__
        raise TypeError(f"{operation}: {name} must hold numbers, got {came}")
    # A copy, since torch takes no read-only, reversed or byte-swapped array.
    return torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="C"))


def as_array(x: Data) -> NDArray[Any]:
    if not isinstance(x, Tensor):
        return np.asarray(x)
    return (x.float() if x.dtype == torch.bfloat16 else x).detach().cpu().numpy()


def as_points(operation: str, name: str, x: Data, manifold: Manifold) -> Tensor:
    """Points with any leading axes, or a ``ValueError`` for the first that is not valid."""
    check_manifold(operation, "manifold", manifold)
    points = as_tensor(operation, name, x)
    manifold._check_shapes(operation, {name: points})
    if not is_traced():
        manifold._require_points(operation, name, points)
    return points


def as_table(operation: str, name: str, x: Data, manifold: Manifold, least: int = 1) -> Tensor:
    """:func:`as_points` with one point a row, detached."""
    points = as_points(operation, name, x, manifold)
    if points.dim() != 2 or len(points) < least:
        raise ValueError(
            f"{operation}: {name} must have the shape (points, coordinates) with at least {least} "
            f"{'point' if least == 1 else 'points'}, got {tuple(points.shape)}"
        )
    return points.detach()


def as_generator(operation: str, random_state: RandomState) -> np.random.Generator:
    """A generator from scikit-learn's kinds of ``random_state``. It never uses a global one."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, Integral | np.random.Generator):
        return np.random.default_rng(random_state)
    raise TypeError(
        f"{operation}: random_state must be None, an integer or a NumPy generator, got "
        f"{type(random_state).__name__}"
    )
