"""Rotary positions. A turn about the origin keeps times and distances, so only offsets count."""

import torch
from torch import Tensor

from ..._core import modes
from ..._core.dtypes import wide_dtype
from ...manifolds._linear_maps import turned

_BASE = 10_000.0
_AHEAD = 64

Turns = tuple[Tensor, Tensor]
"""The cosines and the sines of some places' angles, each ``(places, 1, n // 2)``."""


def turns_at(first: int, count: int, n: int, device: torch.device) -> Turns:
    """Float32 would leave the angle of the millionth place a 16th of a radian off."""
    dtype = wide_dtype(device)
    place = device if dtype == torch.float64 else "cpu"
    rates = _BASE ** (torch.arange(n // 2, dtype=torch.float64, device=place) * (-2 / n))
    places = torch.arange(first, first + count, dtype=torch.float64, device=place)
    angles = places.view(-1, 1, 1) * rates
    return angles.cos().to(device, dtype), angles.sin().to(device, dtype)


class RotaryTable:
    """The turns of the next places, so that a step of a few tokens seldom computes any."""

    def __init__(self) -> None:
        self.places = range(0)
        self.turns: tuple[Tensor, ...] = ()

    def at(self, first: int, count: int, n: int, device: torch.device) -> Turns:
        if modes.is_traced() or count > _AHEAD or not count:
            return turns_at(first, count, n, device)
        if first < self.places.start or first + count > self.places.stop:
            with torch.inference_mode(False):  # a later step may take gradients
                self.turns = turns_at(first, _AHEAD, n, device)
            self.places = range(first, first + _AHEAD)
        cos, sin = (x.narrow(0, first - self.places.start, count) for x in self.turns)
        return cos, sin


def with_positions(upcoming: RotaryTable | None, first: int, *heads: Tensor) -> list[Tensor]:
    """Space coordinates ``(N, length, heads, n)`` of tokens that start at the place ``first``."""
    source, found = turns_at if upcoming is None else upcoming.at, []
    for place, x in enumerate(heads):
        if not place or x.shape[1] != heads[place - 1].shape[1]:
            turns = source(first, x.shape[1], x.shape[3], x.device)
        found.append(turned(x, *turns))
    return found
