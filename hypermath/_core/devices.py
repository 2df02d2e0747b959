"""Where a call runs, and reading a bound from there. One number may stay on the host."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .torch_private import in_func_transform, is_symbolic

_CPU = torch.device("cpu")


def is_host_number(x: Tensor) -> bool:
    return x.is_cpu and not x.dim()


def device_of(tensors: Sequence[Tensor]) -> torch.device:
    for x in tensors:
        if not x.is_cpu:
            return x.device
    return _CPU


def largest(x: Tensor) -> Tensor:
    """The largest of numbers that are not negative, and 0 if there are none."""
    return torch.nn.functional.pad(x.detach().flatten(), (0, 1)).max()


def read_bounds(bounds: Tensor) -> list[float]:
    """They are infinite where a graph is recorded for any values, and in place of a NaN."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or is_symbolic():
        return [math.inf]
    if bounds.is_meta:
        return [0.0]
    if bounds.is_cuda and torch.cuda.is_current_stream_capturing():
        return [math.inf]
    # Under vmap, one route serves the whole batch.
    plain = torch.func.debug_unwrap(bounds.nan_to_num(math.inf)).flatten()
    # Inside a transform, tolist fails on torch 2.9.
    return ([x.item() for x in plain] if in_func_transform() else plain.tolist()) or [0.0]
