"""Which dtype a result has, and which it is computed in."""

import torch
from torch import Tensor

from .modes import is_autocast

_WITHOUT_FLOAT64 = ("mps",)


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """Half precision is computed in float32."""
    return dtype if dtype == torch.float64 else torch.float32


def wide_dtype(device: torch.device) -> torch.dtype:
    """The most precise dtype that the device has."""
    return torch.float32 if device.type in _WITHOUT_FLOAT64 else torch.float64


def result_dtype(first: Tensor, *others: Tensor) -> torch.dtype:
    """The promoted dtype of the inputs, and at least float32 under autocast."""
    dtype = first.dtype
    for other in others:
        if other.dtype != dtype:
            dtype = torch.promote_types(dtype, other.dtype)
    return torch.float32 if dtype.itemsize < 4 and is_autocast(first.device) else dtype


def product_dtype(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """That of a matrix product which may round. A float16 gradient needs autocast's scaler."""
    if dtype != torch.float64 and is_autocast(device):
        return torch.get_autocast_dtype(device.type)
    return torch.float32 if dtype == torch.float16 else dtype


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """``tensor.to(dtype)``, without the cost of the call when nothing changes."""
    return tensor if tensor.dtype == dtype else tensor.type(dtype)


def widen(tensor: Tensor) -> Tensor:
    """The tensor in the widest dtype of its device."""
    return cast(tensor, wide_dtype(tensor.device))
