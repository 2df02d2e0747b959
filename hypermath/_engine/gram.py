"""The algebra of two vectors that are known by their three dot products alone.

A formula whose result is a number then needs no coordinates, so one matrix product serves all
pairs. Every product cancels by 1 / sin² of the angle between the two, which float64 can spare.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .algebra import Algebra


class _Combination(NamedTuple):
    """Weights on the first vector and the second, where it has any."""

    weights: dict[int, Tensor | float]
    dtype: torch.dtype


class Gram(Algebra):
    """From x·x, x·y and y·y at c = 1. ``x`` and ``y`` stand for the two vectors."""

    def __init__(self, c: Tensor, xx: Tensor, xy: Tensor, yy: Tensor) -> None:
        super().__init__(c, torch.float32)
        self._products = xx, xy, yy
        self.x: Any = _Combination({0: 1.0}, xy.dtype)
        self.y: Any = _Combination({1: 1.0}, xy.dtype)

    def dot(self, u: Any, v: Any) -> Tensor:
        terms = [
            a * b * self._products[i + j]
            for i, a in u.weights.items()
            for j, b in v.weights.items()
        ]
        return sum(terms[1:], terms[0])

    def square(self, v: Any) -> Tensor:
        return self.dot(v, v)

    def combine(self, *terms: Any) -> Any:
        weights: dict[int, Tensor | float] = {}
        for factor, vector in terms:
            for place, weight in vector.weights.items():
                weights[place] = factor * weight + weights.get(place, 0)
        return _Combination(weights, self.x.dtype)

    def less(self, v: Any, weight: Tensor, x: Any) -> Any:
        return self.combine((1.0, v), (-weight, x))

    def direction(self, x: Any, square: Tensor) -> tuple[Any, Tensor]:
        return x, square.masked_fill(square == 0, 1).sqrt()
