"""Large allocations: make them cheap, and refuse beforehand those that will not fit."""

import ctypes
import math
import mmap
import os
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_HUGE_BYTES = 1 << 25  # from here on, glibc maps fresh pages for every allocation


def empty(shape: Sequence[int], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """``like.new_empty``, on huge pages where Linux offers them, as NumPy's large arrays are.

    The first touch of ordinary pages costs several times a pass over the data.
    """
    tensor = like.new_empty(shape, dtype=dtype)
    plain = type(tensor) is Tensor and tensor.is_cpu
    if plain and tensor.nbytes >= _HUGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        size = (tensor.nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
        start = ctypes.c_void_p(tensor.data_ptr() + skipped)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)  # only advice
    return tensor


def memory_limit() -> float:
    """The bytes that this machine or its container has, or infinity if that is unknown."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def require_memory(job: str, size: float, alternative: str) -> None:
    if size > 0.8 * (limit := memory_limit()):
        raise TooLargeError(
            f"{job} needs {size / 1e9:,.1f} GB of the {limit / 1e9:,.1f} GB here; {alternative}"
        )


class TooLargeError(MemoryError, ValueError):
    """The input is valid but too large: either kind of handler may expect that."""
