"""The algebra of a few vectors that are known by their dot products alone.

A formula then works on a weight for each of them, and not on their coordinates. Its products cancel
as far as those vectors are parallel, so this is for results that leave float64 digits to spare.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .algebra import Algebra


class _Combination(NamedTuple):
    """The weights on those of the known vectors that have one."""

    weights: dict[int, Tensor | float]
    dtype: torch.dtype


class Gram(Algebra):
    """``products[i][j]`` is that of the vectors i and j at c = 1, for j ≤ i."""

    def __init__(self, alg: Algebra, products: Sequence[Sequence[Tensor]]) -> None:
        super().__init__(alg.c, alg.dtype, alg.timed)
        self._products, self._wide = products, products[0][0].dtype
        self.vectors: list[Any] = [_Combination({k: 1.0}, self._wide) for k in range(len(products))]

    def dot(self, u: Any, v: Any) -> Tensor:
        total: Any = None
        for i, a in u.weights.items():
            with_v: Any = None
            for j, b in v.weights.items():
                with_v = _plus(with_v, b, self._products[max(i, j)][min(i, j)])
            total = _plus(total, a, with_v)
        return total

    def square(self, v: Any) -> Tensor:
        return self.dot(v, v)

    def combine(self, *terms: Any) -> Any:
        weights: dict[int, Tensor | float] = {}
        for factor, vector in terms:
            for k, weight in vector.weights.items():
                weights[k] = _plus(weights.get(k), factor, weight)
        return _Combination(weights, self._wide)

    def less(self, v: Any, weight: Tensor, x: Any) -> Any:
        return self.combine((1.0, v), (-weight, x))

    def direction(self, x: Any, square: Tensor) -> tuple[Any, Tensor]:
        return x, square.masked_fill(square == 0, 1).sqrt()


def _plus(total: Tensor | float | None, a: Tensor | float, b: Tensor | float) -> Any:
    """total + a b."""
    if total is None:
        return a * b
    if isinstance(total, Tensor) and isinstance(a, Tensor) and isinstance(b, Tensor):
        return torch.addcmul(total, a, b)
    return total + a * b


class SeparatedGram(Gram):
    """For vectors that are far from parallel. Little cancels then, and a split would only cost."""

    def split(self, v: Any, weight: Tensor, x: Any) -> tuple[Tensor, Any]:
        return weight.new_zeros(()), v


class ThreePointGram(Gram):
    """Three points, by the first and what is left of the others. It gives ``points`` for them.

    The multiples that are taken off are constants, and large only where the points are near.
    """

    def __init__(self, alg: Algebra, x: Tensor, y: Tensor, z: Tensor) -> None:
        xx = alg.square(x)

        def split(v: Tensor) -> tuple[Tensor, Tensor]:
            near = (alg.square(v) * 4 > xx).type(xx.dtype)
            along = near + ((alg.dot(x, v) - near * xx) / (1 + xx)).detach()
            return along, alg.less(v, along, x)

        (y_along, e), (z_along, f) = split(y), split(z)
        ee = alg.square(e)
        z_beside = (alg.dot(e, f) / ee.masked_fill(ee == 0, 1)).detach()
        self._outer, self._basis = alg, (x, e, alg.less(f, z_beside, e))
        super().__init__(
            alg, [[alg.dot(u, v) for v in self._basis[: k + 1]] for k, u in enumerate(self._basis)]
        )
        first, second, third = self.vectors
        self.points = (
            first,
            self.combine((y_along, first), (1.0, second)),
            self.combine((z_along, first), (z_beside, second), (1.0, third)),
        )

    def output(self, vector: Any, time: Tensor | None = None) -> Tensor:
        terms = [(weight, self._basis[k]) for k, weight in vector.weights.items()]
        return self._outer.output(self._outer.combine(*terms), time)
