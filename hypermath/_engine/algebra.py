"""The two things that formulas do with vectors: dot products and linear combinations.

Every row-wise operation is a linear combination of its inputs, with coefficients that depend only
on their dot products. Formulas are written once, for c = 1, against :class:`Algebra`. It folds the
curvature into the dot products, so no coordinate is ever rescaled and rounded. This class runs a
formula as ordinary tensor code; ``tape.Tape`` runs the same formula with few temporaries.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .._core.dtypes import cast, wide_dtype
from .._core.modes import is_differentiable
from .._core.scalars import scale_for, with_value

Term = tuple[Tensor | float, Tensor]
"""A coefficient of shape ``(..., 1)`` and a vector of shape ``(..., n)``."""

Gradients = Sequence[Sequence[Term]]  # named, as torch.compile cannot subscript a type
"""The gradient by each vector argument of a formula, as the terms of a combination."""


class Algebra:
    """Vector arithmetic at curvature ``-c``, for a result that will be stored as ``dtype``.

    Formulas see vectors without a time column. If ``timed``, they hand :meth:`output` one.
    """

    def __init__(self, c: Tensor, dtype: torch.dtype, timed: bool = False) -> None:
        self.c, self.dtype, self.timed = c, dtype, timed
        self._narrow_c: Sequence[Tensor] = ()

    def dot(self, u: Tensor, v: Tensor) -> Tensor:
        """c u·v, of shape ``(..., 1)``."""
        product = self._product(u, v, u.dtype)
        if u.dtype == self.c.dtype:
            return product * self.c
        if not self._narrow_c:
            self._narrow_c = _narrow_factors(self.c, u.dtype)
        for factor in self._narrow_c:
            product = product * factor
        return product

    def square(self, v: Tensor) -> Tensor:
        """c v·v in the widest dtype: float32 neither overflows nor rounds on the way."""
        return self._product(v, v, wide_dtype(v.device)) * self.c

    def gap(self, x: Tensor, square: Tensor | None = None) -> Tensor:
        """1 - c x·x, accurate to its own size however close x is to the rim."""
        gap = torch.rsub(self.square(x) if square is None else square, 1.0)
        if x.dtype != torch.float64:
            return gap
        c = self.c.detach()
        return with_value(gap, self._by_rows(lambda rows: _exact_gap(rows, c), x.detach()))

    def length(self, unit_length: Tensor) -> Tensor:
        """A length found for c = 1, at this curvature."""
        return unit_length / self.c.sqrt()

    def rescaled(self, x: Tensor, square: Tensor) -> tuple[Tensor, Tensor]:
        """x times the power of two that takes it near unit length, and that factor."""
        scale = scale_for(square.detach().sqrt()).clamp_max(1 / torch.finfo(x.dtype).tiny)
        return self.combine((scale, x)), scale

    def direction(self, x: Tensor, square: Tensor) -> tuple[Tensor, Tensor]:
        """:meth:`rescaled` x and its length, which derivatives by x hold fixed.

        A formula that takes the norm of x from ``square`` alone then has no radial gradient that
        must cancel. A zero x stays zero, with the length 1.
        """
        near_unit, scale = self.rescaled(x, square)
        norm = square.detach().masked_fill(square == 0, 1).sqrt()
        return self._fix_length(near_unit), norm * scale * (self.c / self.c.detach()).sqrt()

    def perturb(self, v: Tensor, zero: Tensor, x: Tensor) -> Tensor:
        """v + zero x, for a coefficient that has derivatives but the value 0."""
        return self.combine((1.0, v), (zero, x))

    def split_time(self, grad: Tensor) -> tuple[Tensor, Tensor]:
        """From the gradient of an :meth:`output`: that by its vector, and by its time at c = 1."""
        if not self.timed:
            return grad, grad.new_zeros(1)
        time, space = grad.split_with_sizes([1, grad.shape[-1] - 1], -1)
        return space, time * self.c.sqrt()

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

    def less(self, v: Tensor, weight: Tensor, x: Tensor, overwrite: bool = False) -> Tensor:
        """v - weight x. ``overwrite`` is as in :meth:`combine`."""
        return torch.addcmul(v, cast(weight, x.dtype), x, value=-1)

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
        if timed:
            return torch.constant_pad_nd(space, (1, 0))
        return space.clone() if space is terms[0][1] else space  # always a tensor of its own

    def _product(self, u: Tensor, v: Tensor, dtype: torch.dtype) -> Tensor:
        left = cast(u, dtype)
        return (left * (left if v is u else cast(v, dtype))).sum(-1, True)

    def _fix_length(self, v: Tensor) -> Tensor:
        """v, with the part along v taken from its gradient: twice, as once leaves the rounding."""
        for _ in range(2 if is_differentiable(v) else 0):
            square = self._product(v, v, v.dtype)
            square = square.masked_fill(square == 0, 1)
            v = v * (square.detach() / square).sqrt()
        return v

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


def _narrow_factors(c: Tensor, dtype: torch.dtype) -> Sequence[Tensor]:
    """Factors of c. The derivative by a tiny c can overflow float32, where that by log c fits."""
    if not c.requires_grad:
        return [c.type(dtype)]
    return [c.detach().type(dtype), (c / c.detach()).type(dtype)]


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
