"""Large allocations: make them cheap, and refuse beforehand those that will not fit."""

import ctypes
import math
import mmap
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from .modes import is_reference

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_MAPPED = Path("/proc/self/statm")
HUGE_BYTES = 1 << 25  # from here on, glibc maps fresh pages for every allocation


def empty(shape: Sequence[int], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """``like.new_empty``, on huge pages where Linux offers them, as NumPy's large arrays are.

    The first touch of ordinary pages costs several times a pass over the data.
    """
    return on_huge_pages(like.new_empty(shape, dtype=dtype))


def on_huge_pages(tensor: Tensor) -> Tensor:
    plain = type(tensor) is Tensor and tensor.is_cpu
    if plain and tensor.nbytes >= HUGE_BYTES and _wants_huge_pages():
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        size = (tensor.nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
        start = ctypes.c_void_p(tensor.data_ptr() + skipped)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)  # only advice
    return tensor


def joined(blocks: Iterable[Sequence[Tensor]], rows: int) -> list[Tensor]:
    """``torch.cat`` of each of the blocks' results, which have so many rows in all.

    Small results that are kept in a list pin the heap between their blocks' large temporaries,
    whose memory glibc then cannot use again.
    """
    wholes: list[Tensor] = []
    start = 0
    for parts in blocks:
        wholes = wholes or [part.new_empty(rows, *part.shape[1:]) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[start : start + len(part)] = part
        start += len(parts[0])
    return wholes


def _wants_huge_pages() -> bool:
    setting = os.environ.get("HYPERMATH_HUGE_PAGES") or "1"
    if setting not in ("0", "1"):
        raise ValueError(f"HYPERMATH_HUGE_PAGES must be 0 or 1, got {setting!r}")
    return setting == "1" and hasattr(mmap, "MADV_HUGEPAGE") and not is_reference()


def memory_limit() -> float:
    """The bytes that this machine, its container and ``ulimit`` allow, or infinity if unknown."""
    limits = [_left_under_ulimit()]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def _left_under_ulimit() -> float:
    """What ``ulimit -v`` and ``ulimit -d`` leave beyond the memory that is already mapped."""
    if sys.platform != "linux" or not _MAPPED.exists():
        return math.inf
    import resource

    pages = _MAPPED.read_text().split()
    left = [math.inf]
    for kind, used in ((resource.RLIMIT_AS, pages[0]), (resource.RLIMIT_DATA, pages[5])):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            left.append(max(0, limit - int(used) * mmap.PAGESIZE))
    return min(left)


def require_memory(job: str, size: float, alternative: str) -> None:
    if size > 0.8 * (limit := memory_limit()):
        raise TooLargeError(
            f"{job} needs {size / 1e9:,.1f} GB of the {limit / 1e9:,.1f} GB here; {alternative}"
        )


class TooLargeError(MemoryError, ValueError):
    """The input is valid but too large: either kind of handler may expect that."""
