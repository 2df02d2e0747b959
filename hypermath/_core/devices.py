"""Where a call runs. As in torch, a single number may stay on the host."""

from collections.abc import Sequence

import torch
from torch import Tensor

_CPU = torch.device("cpu")


def is_host_number(x: Tensor) -> bool:
    return x.is_cpu and not x.dim()


def device_of(tensors: Sequence[Tensor]) -> torch.device:
    for x in tensors:
        if not x.is_cpu:
            return x.device
    return _CPU
