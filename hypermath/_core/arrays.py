"""Take data from outside a training step: tensors, arrays and seeds."""

import math
import sys
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from .dtypes import wide_dtype

Data = Tensor | ArrayLike
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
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


def as_tensor_beside(operation: str, name: str, x: Data, other: object) -> Tensor:
    """:func:`as_tensor`. What is no tensor yet goes to the device of ``other``, if that is one."""
    tensor = as_tensor(operation, name, x)
    return tensor if isinstance(x, Tensor) else beside(tensor, other)


def beside(x: Tensor, other: object) -> Tensor:
    """On the device of ``other``, if that is a tensor, and narrowed if that lacks float64."""
    if not isinstance(other, Tensor) or x.device == other.device:
        return x
    return x.to(other.device, wide_dtype(other.device) if x.dtype == torch.float64 else x.dtype)


def where_float64_is(x: Tensor) -> Tensor:
    """x, or its copy on the CPU if its device has no float64."""
    return x if wide_dtype(x.device) == torch.float64 else x.cpu()


def as_samples(operation: str, name: str, x: Any, sparse: bool = False) -> Any:
    """An estimator's input as a matrix of floats. A tensor is left to the caller's own checks.

    As in scikit-learn, integers and objects that are numbers become float64, and the messages
    have the phrases that its checks look for.
    """
    if isinstance(x, Tensor):
        return x
    scipy_sparse = sys.modules.get("scipy.sparse")  # loaded, if x is one of its arrays
    is_sparse = scipy_sparse is not None and scipy_sparse.issparse(x)
    if is_sparse and not sparse:
        raise TypeError(f"{operation}: {name} must be dense, got a sparse matrix; use .toarray()")
    array = x if is_sparse else np.asarray(x)
    if array.dtype.kind == "c":
        raise ValueError(f"{operation}: Complex data not supported; {name} must be real")
    if array.dtype.kind not in "biufO" or not array.ndim:
        came = f"the dtype {array.dtype}" if array.ndim else type(x).__name__
        raise TypeError(f"{operation}: {name} must hold numbers, got {came}")
    if array.ndim != 2:
        raise ValueError(
            f"{operation}: {name} must have two axes, got shape {array.shape}. Reshape your data "
            "to one sample a row"
        )
    if not array.shape[1]:
        raise ValueError(
            f"{operation}: {name} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is "
            "required."
        )
    try:
        return array if array.dtype.kind == "f" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{operation}: {name} must hold numbers; {error}") from None


def as_array(x: Data) -> NDArray[Any]:
    if not isinstance(x, Tensor):
        return np.asarray(x)
    return (x.float() if x.dtype == torch.bfloat16 else x).detach().cpu().numpy()


def negative_rounding(dtype: torch.dtype) -> float:
    """How far under 0 rounding takes an entry such as 1 - cosine, as a share of the greatest one.

    Float64 may hold what was computed in float32.
    """
    return min(max(math.sqrt(torch.finfo(dtype).eps), 1e-6), 1e-2)


def like(x: Data, result: Tensor) -> Any:
    """A fitted result as a tensor beside x if that is one, and otherwise as an array."""
    return beside(result.detach(), x) if isinstance(x, Tensor) else as_array(result)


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
