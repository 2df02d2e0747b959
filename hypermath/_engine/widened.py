"""Small float32 inputs, computed in float64.

There the time goes to the number of calls, and not to the arithmetic. The spare digits pay for
shorter formulas, and for scaling the inputs to c = 1 once.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .algebra import Algebra
from .rows import Call


class _AtUnit(Algebra):
    """float64 vectors at c = 1, which hold float32 values and have no derivatives."""

    def dot(self, u: Tensor, v: Tensor) -> Tensor:
        return (u * v).sum(-1, True)

    def square(self, v: Tensor) -> Tensor:
        return torch.linalg.vector_norm(v, 2, -1, True).square_()

    def gap(self, x: Tensor, square: Tensor | None = None) -> Tensor:
        return torch.rsub(self.square(x) if square is None else square, 1.0)

    def length(self, unit_length: Tensor) -> Tensor:
        return unit_length

    def at_unit(self, length: Tensor) -> Tensor:
        return length


class Widened:
    """One forward pass without a graph, kept for one backward pass by the formula's gradient.

    The arguments and the result all scale as lengths do, so c leaves the gradients as they are.
    """

    def __init__(self, call: Call, inputs: Sequence[Tensor], needed: Sequence[bool] = ()) -> None:
        formula, root_c = call.formula.widened, float(inputs[-1].tolist()) ** 0.5  # type: ignore[arg-type]
        assert formula is not None
        self.call, self.formula, self.needed = call, formula, needed
        self.algebra = _AtUnit(inputs[-1], call.dtype, call.timed_result)
        with torch.inference_mode():
            vectors = [x.double() for x in call.arguments(inputs)]
            if root_c != 1:
                vectors = [x.mul_(root_c) for x in vectors]
            result, self.saved = formula.value(self.algebra, *vectors)
            if root_c != 1:
                result = result / root_c
        self.result = result.float()

    def backward(self, grad: Tensor) -> list[Tensor | None]:
        assert self.formula.gradient is not None
        with torch.inference_mode():
            terms = self.formula.gradient(self.algebra, self.saved, grad.double())
            each = zip(terms, self.call.timed, self.needed)
            found = [self.algebra.gradient(t, timed) if need else None for t, timed, need in each]
        return [*(x if x is None else x.float() for x in found), None]
