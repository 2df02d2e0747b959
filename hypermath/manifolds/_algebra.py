"""The two things that formulas do with vectors: dot products and linear combinations.

Every row-wise operation is a linear combination of its inputs, with coefficients that depend only
on their dot products. Formulas are written once, for c = 1, against :class:`Algebra`. It folds the
curvature into the dot products, so no coordinate is ever rescaled and rounded. This class runs a
formula as ordinary tensor code; ``_tape.Tape`` runs the same formula with few temporaries.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._checks import cast, working_dtype
from .._scalars import ratio_slope, wide_dtype, with_value

Term = tuple[Tensor | float, Tensor]
"""A coefficient of shape ``(..., 1)`` and a vector of shape ``(..., n)``."""

Gradients = Sequence[Sequence[Term]]  # named, as torch.compile cannot subscript a type
Pullback = Callable[["Algebra", Tensor], Gradients]
"""Takes the gradient of a formula's result to that of each input vector, as a combination.

It is handed the algebra. Closing over that would make a cycle, which would keep tensors alive.
"""


class Landing(NamedTuple):
    """How the point z / h of the hyperboloid is stored: as ``factor`` times z."""

    factor: Tensor
    square: Tensor  # ‖z‖²
    least: Tensor  # the least h² that keeps it within the last radius
    own: Tensor | float  # h²

    @property
    def stopped(self) -> Tensor:
        return self.least > self.own


class Algebra:
    """Vector arithmetic at curvature ``-c``, for a result that will be stored as ``dtype``."""

    def __init__(self, c: Tensor, dtype: torch.dtype) -> None:
        self.c = c
        self.dtype = dtype
        self.pullback: Pullback | None = None  # a formula may leave its gradient in closed form
        self._working_c = cast(c, working_dtype(dtype))

    def dot(self, u: Tensor, v: Tensor) -> Tensor:
        """c u·v, of shape ``(..., 1)``."""
        c = self._working_c if self._working_c.dtype == u.dtype else self.c
        return self._product(u, v, u.dtype) * c

    def square(self, v: Tensor) -> Tensor:
        """c v·v in the widest dtype: float32 neither overflows nor rounds on the way."""
        return self._product(v, v, wide_dtype(v.device)) * self.c

    def gap(self, x: Tensor, square: Tensor | None = None) -> Tensor:
        """1 - c x·x, accurate to its own size however close x is to the rim."""
        gap = 1.0 - (self.square(x) if square is None else square)
        if x.dtype != torch.float64:
            return gap
        c = self.c.detach()
        return with_value(gap, self._by_rows(lambda rows: _exact_gap(rows, c), x.detach()))

    def length(self, unit_length: Tensor) -> Tensor:
        """A length found for c = 1, at this curvature."""
        return unit_length / self.c.sqrt()

    def combine(self, *terms: Term, overwrite: bool = False) -> Tensor:
        """The sum of coefficient times vector.

        ``overwrite`` promises that the first term is 1 times an earlier combination, which
        nothing needs again.
        """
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

    def output(self, vector: Tensor, time: Tensor | None = None) -> Tensor:
        """A combination as the formula's result, behind its time coordinate if it has one."""
        if time is None:
            return vector
        if time.shape[:-1] != vector.shape[:-1]:
            time = time.expand(*vector.shape[:-1], 1)
        return torch.cat([cast(time, vector.dtype), vector], -1)

    def gradient(self, terms: Sequence[Term], timed: bool) -> Tensor:
        """A combination as the gradient of an input, whose time coordinate has none."""
        space = self.combine(*terms)
        return torch.nn.functional.pad(space, (1, 0)) if timed else space

    def along_ray(
        self, v: Tensor, square: Tensor, ratio: Tensor, slope: Callable[[], Tensor]
    ) -> Tensor:
        """``ratio * v``, a map that changes only the length of v, at the rate ``slope``."""

        def pullback(s: Algebra, grad: Tensor) -> Gradients:
            grad = grad if grad.shape[-1] == v.shape[-1] else grad[..., 1:]
            return [[(ratio, grad), (ratio_slope(slope(), ratio, square) * s.dot(grad, v), v)]]

        self.pullback = pullback
        return self.combine((ratio, v))

    def chain(self, slope: Callable[[], Tensor]) -> None:
        """Extend the pullback through a scalar function with this derivative."""
        if (inner := self.pullback) is not None:
            self.pullback = lambda s, grad: inner(s, grad * slope())

    def _product(self, u: Tensor, v: Tensor, dtype: torch.dtype) -> Tensor:
        left = cast(u, dtype)
        return (left * (left if v is u else cast(v, dtype))).sum(-1, keepdim=True)

    def _by_rows(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        return function(x)


class Aligned(Algebra):
    """For the compiler: vectors keep their time column, as a zero.

    Slicing it off would shift every index, and the backward pass would then not fuse.
    """

    @staticmethod
    def with_time(vector: Tensor, time: Tensor | float) -> Tensor:
        return torch.where(torch.arange(vector.shape[-1], device=vector.device) == 0, time, vector)

    def output(self, vector: Tensor, time: Tensor | None = None) -> Tensor:
        if time is None:
            return vector[..., 1:].contiguous()
        return self.with_time(vector, cast(time, vector.dtype))


def _exact_gap(x: Tensor, c: Tensor) -> Tensor:
    """1 - c x·x for float64, which has no wider dtype to sum in.

    Each factor is split into a head of few bits and a small tail. The heads' products and sums
    are exact, so the subtraction from 1 magnifies no rounding.
    """
    shift = 2.0**29 / c.sqrt()
    head = (x + shift) - shift
    heads = (head * head).sum(-1, keepdim=True)
    tails = ((x - head) * (x + head)).sum(-1, keepdim=True)
    c_head, heads_head = c.float().double(), heads.float().double()
    rest = c_head * (heads - heads_head) + (c - c_head) * heads + c * tails
    return (1 - c_head * heads_head) - rest
