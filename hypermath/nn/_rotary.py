"""Rotary positions. A turn about the origin keeps times and distances, so only offsets count."""

import torch
from torch import Tensor

from .._core.dtypes import wide_dtype
from ..manifolds.internal import turned

_BASE = 10_000.0


def with_positions(first: int, *heads: Tensor) -> list[Tensor]:
    """Space coordinates ``(N, heads, length, n)`` of tokens that start at the place ``first``."""
    lengths, n, device = [x.shape[2] for x in heads], heads[0].shape[3], heads[0].device
    cos, sin = _turns(first, torch.sym_max(lengths[0], lengths[-1]), n, device)
    return [
        turned(x.transpose(1, 2), cos[:length], sin[:length]).transpose(1, 2)
        for x, length in zip(heads, lengths)
    ]


def _turns(first: int, count: int, n: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Float32 would leave the angle of the millionth place a 16th of a radian off."""
    dtype = wide_dtype(device)
    place = device if dtype == torch.float64 else "cpu"
    rates = _BASE ** (torch.arange(n // 2, dtype=torch.float64, device=place) * (-2 / n))
    places = torch.arange(first, first + count, dtype=torch.float64, device=place)
    angles = places.view(-1, 1, 1) * rates
    return angles.cos().to(device, dtype), angles.sin().to(device, dtype)
