"""Small float32 inputs, computed in float64.

There the time goes to the number of calls, and to the Python around them. The spare digits pay for
shorter formulas, and for scaling the inputs to c = 1 once.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import modes, torch_private
from .._core.dtypes import wide_dtype
from .algebra import Algebra, Term
from .forms import Formula, Short
from .op import NUMBER, Op
from .rows import Call, OneNode

MOST_ELEMENTS = 1 << 15
"""Under this input size, float64 copies cost less than the calls that they save."""


def suits(arguments: Sequence[Tensor], c: Tensor) -> bool:
    """Whether these are small float32 tensors of one plain layout."""
    if not modes.allows_custom_backward(*arguments, c):
        return False
    first = arguments[0]
    shape = first.shape
    for x in arguments:
        if x.dtype is not torch.float32 or x.shape != shape or not x.is_contiguous():
            return False
    if first.numel() >= MOST_ELEMENTS or type(c) is not Tensor:
        return False
    return first.is_cpu or wide_dtype(first.device) is torch.float64


def run(op: Op, formula: Formula, arguments: Sequence[Tensor], c: Tensor, timed: bool) -> Tensor:
    plan = _plan(op, formula, timed)
    if modes.needs_grad(*arguments, c):
        return OneNode.apply(plan, Widened, *arguments, c)
    return Widened(plan, (*arguments, c)).result


class _AtUnit(Algebra):
    """float64 vectors at c = 1, which hold float32 values and have no derivatives."""

    def __init__(self, timed: bool) -> None:
        self.dtype, self.timed = torch.float32, timed

    def dot(self, u: Tensor, v: Tensor) -> Tensor:
        return (u * v).sum(-1, True)

    def combine(self, *terms: Term, overwrite: bool = False) -> Tensor:
        """A weight that is no tensor must be 1, and come first."""
        (weight, total), *others = terms
        if type(weight) is not float:
            total = weight * total
        for weight, vector in others:
            total = total.addcmul(weight, vector)  # type: ignore[arg-type]
        return total


class _Plan(NamedTuple):
    """All that follows from the operation and the model, worked out once."""

    short: Short
    algebra: Algebra
    plain: Callable[..., Tensor]
    padded: list[bool]  # the arguments that lack the first column which the formula wants
    trimmed: bool  # whether the result lacks it


@cache
def _plan(op: Op, formula: Formula, timed: bool) -> _Plan:
    call, short = Call.of(op, formula, timed, torch.float32), formula.short
    assert short is not None
    padded = [short.first_column and not stored for stored in call.timed]
    trimmed = short.first_column and not call.timed_result and op.result != NUMBER
    return _Plan(short, _AtUnit(call.timed_result), call.plain, padded, trimmed)


class Widened:
    """One forward pass without a graph, kept for one backward pass by the formula's gradient.

    The result is f(√c x) / √c. So c leaves the gradients as they are, and they give its own.
    """

    def __init__(self, plan: _Plan, inputs: Sequence[Tensor], needed: Sequence[bool] = ()) -> None:
        c = inputs[-1]
        root_c: Any = math.sqrt(c.tolist()) if c.is_cpu else c.sqrt()  # type: ignore[arg-type]
        scaled = not c.is_cpu or root_c != 1
        with torch_private.inference_mode(True):
            vectors = [*map(_widened, inputs, plan.padded)]
            if scaled:
                vectors = [x.mul_(root_c) for x in vectors]
            result, self.saved = plan.short.value(plan.algebra, *vectors)
            if scaled:
                result = result / root_c
        self.plan, self.inputs, self.needed, self.wide = plan, inputs, needed, result
        self.result = (result[..., 1:] if plan.trimmed else result).float()

    def backward(self, grad: Tensor) -> list[Tensor | None]:
        plan, with_c = self.plan, self.needed[-1]
        needed = [True] * len(plan.padded) if with_c else self.needed
        with torch_private.inference_mode(True):
            grad = _widened(grad, plan.trimmed)
            by_log_root = -(grad * self.wide).sum() if with_c else None
            terms = plan.short.gradient(plan.algebra, self.saved, grad)
            found: list[Any] = [*map(self._gradient, terms, plan.padded, needed)]
        narrowed = [x if x is None else x.float() for x in found]
        if by_log_root is None:
            return [*narrowed, None]
        *vectors, c = self.inputs
        for x, slope in zip(vectors, found, strict=True):
            by_log_root = by_log_root + (x * slope).sum()
        return [*narrowed, (by_log_root / (2 * c)).to(c)]

    def _gradient(self, terms: Sequence[Term], padded: bool, needed: bool) -> Tensor | None:
        if not needed:
            return None
        total = self.plan.algebra.combine(*terms)
        if padded:
            return total[..., 1:]
        if self.plan.short.first_column:
            total.select(-1, 0).zero_()
        return total


def _widened(x: Tensor, padded: bool) -> Tensor:
    return (torch.constant_pad_nd(x, (1, 0)) if padded else x).double()
