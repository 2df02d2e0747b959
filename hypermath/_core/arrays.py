"""Take data from outside a training step: tensors, arrays and seeds."""

from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

Data = Tensor | ArrayLike
RandomState = int | np.random.Generator | np.random.RandomState | None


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
