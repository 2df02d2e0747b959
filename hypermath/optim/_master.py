"""The float32 master copy of a parameter in half precision, which keeps what rounding drops."""

import torch
from torch import Tensor


def is_half(x: Tensor) -> bool:
    return x.dtype in (torch.float16, torch.bfloat16)


def without_half(x: Tensor) -> Tensor:
    """A float32 copy of a tensor in half precision, and any other tensor itself."""
    return x.float() if is_half(x) else x


def rounds_to(master: Tensor, stored: Tensor, dtype: torch.dtype) -> Tensor:
    """Whether no number of ``dtype`` lies nearer to the master than the stored one.

    A formula has no casts, but a large shift drops the same digits. All subnormals get one shift.
    """
    narrow, size = torch.finfo(dtype), master.abs()
    shift = size.clamp_min(1.5 * narrow.tiny) * (narrow.eps / torch.finfo(master.dtype).eps)
    return (master - stored).abs() <= (size - ((size - shift) + shift)).abs()
