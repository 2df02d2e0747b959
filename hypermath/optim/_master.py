"""The float32 master copy of a parameter in half precision, which keeps what rounding drops."""

from typing import Any

import torch
from torch import Tensor


def is_half(x: Tensor) -> bool:
    return x.dtype in (torch.float16, torch.bfloat16)


def without_half(x: Tensor) -> Tensor:
    """A float32 copy of a tensor in half precision, and any other tensor itself."""
    return x.float() if is_half(x) else x


def master_of(parameter: Tensor, state: dict[str, Any]) -> Tensor:
    """The copy in the optimizer's state of this parameter, which the first step makes."""
    if "master" not in state:
        state["master"] = parameter.detach().float()
    return state["master"]


def refreshed(master: Tensor, stored: Tensor, whole_rows: bool) -> Tensor:
    """The master where it still rounds to the stored value. Elsewhere the user has written that."""
    current = master.to(stored.dtype) == stored
    return torch.where(current.all(-1, True) if whole_rows else current, master, stored.float())
