"""Refuse a job that will not fit, before it starts."""

import math
import os
from pathlib import Path

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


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
