"""The two things that formulas do with vectors: dot products and linear combinations.

Every row-wise operation is a linear combination of its inputs, with coefficients that depend only
on their dot products. Formulas are written once, for c = 1, against :class:`Algebra`. It folds the
curvature into the dot products, so no coordinate is ever rescaled and rounded.
"""

import torch
from torch import Tensor

from .._core.dtypes import cast, widen
from .._core.scalars import scale_for, variation, with_value

Term = tuple[Tensor | float, Tensor]
"""A coefficient of shape ``(..., 1)`` and a vector of shape ``(..., n)``."""


class Algebra:
    """Vector arithmetic at curvature ``-c``, for a result that will be stored as ``dtype``.

    Formulas see vectors without a time column. If ``timed``, they hand :meth:`output` one.
    """

    def __init__(self, c: Tensor, dtype: torch.dtype, timed: bool = False) -> None:
        self.c, self.dtype, self.timed = c, dtype, timed

    def has_spare(self, x: Tensor) -> bool:
        """Whether x has far more digits and range than the result will."""
        return x.dtype == torch.float64 != self.dtype

    def dot(self, u: Tensor, v: Tensor) -> Tensor:
        """c u·v, of shape ``(..., 1)``."""
        return (u * v).sum(-1, True) * self.c

    def square(self, v: Tensor) -> Tensor:
        """c v·v in the widest dtype: float32 neither overflows nor rounds on the way."""
        wide = widen(v)
        return self.dot(wide, wide)

    def gap(self, x: Tensor, square: Tensor | None = None) -> Tensor:
        """1 - c x·x, accurate to its own size however close x is to the rim."""
        gap = 1.0 - (self.square(x) if square is None else square)
        if not x.dtype == self.dtype == torch.float64:
            return gap
        return with_value(gap, _exact_gap(x.detach(), self.c.detach()))

    def length(self, unit_length: Tensor) -> Tensor:
        """A length found for c = 1, at this curvature."""
        return unit_length / self.c.sqrt()

    def scale_for(self, size: Tensor) -> Tensor:
        """A constant factor that rounds nothing, and keeps powers of ``size`` within range."""
        return torch.ones_like(size) if self.has_spare(size) else scale_for(size)

    def rescaled(self, x: Tensor, square: Tensor) -> tuple[Tensor, Tensor]:
        """x times the :meth:`scale_for` its length, and that factor."""
        scale = self.scale_for(square.detach().sqrt()).clamp_max(1 / torch.finfo(x.dtype).tiny)
        return self.combine((scale, x)), scale

    def direction(self, x: Tensor, square: Tensor) -> tuple[Tensor, Tensor]:
        """:meth:`rescaled` x and its length, which derivatives by x hold fixed.

        A formula that takes the norm of x from ``square`` alone then has no radial gradient that
        must cancel. A zero x stays zero, with the length 1.
        """
        v, scale = self.rescaled(x, square)
        for _ in range(1 if self.has_spare(x) else 2):  # once leaves the rounding in the gradient
            vv = (v * v).sum(-1, True)
            v = v * (1 + variation(vv) / vv.detach().masked_fill(vv == 0, 1)).rsqrt()
        norm = square.detach().masked_fill(square == 0, 1).sqrt()
        return v, norm * scale * (1 + variation(self.c) / self.c.detach()).sqrt()

    def combine(self, *terms: Term) -> Tensor:
        """The sum of coefficient times vector."""
        weight, total = terms[0]
        if isinstance(weight, Tensor):
            total = cast(weight, total.dtype) * total
        elif weight != 1:
            total = weight * total
        for weight, vector in terms[1:]:
            if isinstance(weight, Tensor):
                total = torch.addcmul(total, cast(weight, vector.dtype), vector)
            else:
                total = torch.add(total, vector, alpha=weight)
        return total

    def less(self, v: Tensor, weight: Tensor, x: Tensor) -> Tensor:
        """v - weight x."""
        return torch.addcmul(v, cast(weight, x.dtype), x, value=-1)

    def split(self, v: Tensor, weight: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """A multiple of x and the rest of v, where any would do and ``weight`` cancels least."""
        return weight, self.less(v, weight, x)

    def output(self, vector: Tensor, time: Tensor | None = None) -> Tensor:
        """A combination as the formula's result, behind its time coordinate if it has one."""
        if time is None:
            return vector
        if time.shape[:-1] != vector.shape[:-1]:
            time = time.expand(*vector.shape[:-1], 1)
        return torch.cat([cast(time, vector.dtype), vector], -1)


def _exact_gap(x: Tensor, c: Tensor) -> Tensor:
    """1 - c x·x for float64, which has no wider dtype to sum in.

    Each factor is split into a head of few bits and a small tail. The heads' products and sums
    are exact, so the subtraction from 1 magnifies no rounding.
    """
    head = _head(x, c.rsqrt())
    heads = (head * head).sum(-1, keepdim=True)
    tails = ((x - head) * (x + head)).sum(-1, keepdim=True)
    c_head, heads_head = _head(c, c), _head(heads, heads)
    rest = c_head * (heads - heads_head) + (c - c_head) * heads + c * tails
    return (1 - c_head * heads_head) - rest


def _head(x: Tensor, size: Tensor) -> Tensor:
    """x, rounded to the first 24 bits of ``size``."""
    shift = size * 2.0**29
    return (x + shift) - shift
