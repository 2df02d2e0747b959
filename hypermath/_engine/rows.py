"""The ways to run a row-wise formula: plainly, on the tape, or with its closed-form gradient."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import modes, torch_private
from . import recompute
from .algebra import Algebra, Aligned, Gradients
from .forms import Formula
from .op import Op
from .tape import Tape


class Call(NamedTuple):
    """A formula and the layout of its inputs: vectors, then numbers, then c."""

    formula: Formula
    timed: Sequence[bool]
    timed_result: bool
    dtype: torch.dtype

    @staticmethod
    def of(op: Op, formula: Formula, timed: bool, dtype: torch.dtype) -> "Call":
        columns = [timed and kind.stored for kind in op.vectors]
        return Call(formula, columns, timed and op.result.stored, dtype)

    def value(self, algebra: Algebra, arguments: Sequence[Tensor]) -> Tensor:
        result = self.formula.value(algebra, *arguments)
        return result if self.formula.gradient is None else result[0]

    def gradient(self, algebra: Algebra, saved: object, grad: Tensor) -> Gradients:
        assert self.formula.gradient is not None
        return self.formula.gradient(algebra, saved, grad)

    def arguments(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """What the formula sees: no c, and vectors without their time column."""
        vectors = [x[..., 1:] if timed else x for x, timed in zip(inputs, self.timed)]
        return [*vectors, *inputs[len(vectors) : -1]]

    def plain(self, *inputs: Tensor) -> Tensor:
        algebra = Algebra(inputs[-1], self.dtype, self.timed_result)
        return self.value(algebra, self.arguments(inputs))

    def aligned(self, *inputs: Tensor) -> Tensor:
        vectors = [Aligned.with_time(x, 0.0) for x in inputs[: len(self.timed)]]
        algebra = Aligned(inputs[-1], self.dtype, self.timed_result)
        return self.value(algebra, [*vectors, *inputs[len(vectors) : -1]])

    def on_tape(self, *inputs: Tensor) -> Tensor:
        """The value alone."""
        with torch.no_grad():
            tape = Tape(inputs[-1], self.dtype, self.timed_result)
            return self.value(tape, self.arguments(inputs))


class ClosedForm:
    """One forward pass without a graph, kept for one backward pass by the formula's gradient.

    Inference mode spares each tensor call autograd's layer, which is felt on small tensors. The
    result and the gradients are made outside it.
    """

    def __init__(self, call: Call, inputs: Sequence[Tensor], needed: Sequence[bool]) -> None:
        self.call, self.needed = call, needed
        self.algebra = Algebra(inputs[-1], call.dtype, call.timed_result)
        with torch_private.inference_mode(True):
            result, self.saved = call.formula.value(self.algebra, *call.arguments(inputs))
        self.result = result.clone()

    def backward(self, grad: Tensor) -> list[Tensor | None]:
        each = zip(self._terms(grad), self.call.timed, self.needed)
        found = [self.algebra.gradient(t, timed) if need else None for t, timed, need in each]
        return [*found, None]

    def _terms(self, grad: Tensor) -> Gradients:
        with torch_private.inference_mode(True):
            return self.call.gradient(self.algebra, self.saved, grad)


class ClosedFormOnTape(ClosedForm):
    """For large inputs, where a call costs nothing and a copy is dear."""

    def __init__(self, call: Call, inputs: Sequence[Tensor], needed: Sequence[bool]) -> None:
        self.call, self.needed = call, needed
        self.algebra = Tape(inputs[-1], call.dtype, call.timed_result)
        self.result, self.saved = call.formula.value(self.algebra, *call.arguments(inputs))

    def _terms(self, grad: Tensor) -> Gradients:
        return self.call.gradient(self.algebra, self.saved, grad)


class Recording:
    """One forward pass on the tape, kept for one backward pass."""

    def __init__(self, call: Call, inputs: Sequence[Tensor], needed: Sequence[bool]) -> None:
        count = len(call.timed)
        leaves = [x.detach().requires_grad_(i >= count and needed[i]) for i, x in enumerate(inputs)]
        self.call, self.needed = call, needed
        self.arguments = [*call.arguments(leaves), leaves[-1]]
        # The hooks hide the inner graph from any that the caller set, such as checkpointing's.
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(_detach, _detach):
            self.tape = Tape(leaves[-1], call.dtype, call.timed_result)
            self.result = call.value(self.tape, self.arguments[:-1])

    def backward(self, grad: Tensor) -> list[Tensor | None]:
        count = len(self.call.timed)
        wanted = [i for i, needed in enumerate(self.needed) if needed]
        vectors = [(self.arguments[i], self.call.timed[i]) for i in wanted if i < count]
        scalars = [self.arguments[i] for i in wanted if i >= count]
        found = iter(self.tape.backward(self.result, grad, vectors, scalars))
        return [next(found) if needed else None for needed in self.needed]


def _detach(tensor: Tensor) -> Tensor:
    return tensor.detach()


class OneNode(torch.autograd.Function):
    """A whole formula as one node of autograd's graph."""

    @staticmethod
    def forward(ctx: Any, call: Any, way: Callable[..., Any], *inputs: Tensor) -> Tensor:
        done = way(call, inputs, ctx.needs_input_grad[2:])
        ctx.call, ctx.way, ctx.version = call, way, torch_private.version(done.result)
        ctx.kept = None if modes.has_saving_hooks() else done  # hooks would not see its tensors
        ctx.save_for_backward(*inputs)
        return done.result.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, needed = ctx.saved_tensors, ctx.needs_input_grad[2:]
        if modes.needs_plain_backward(grad):
            return None, None, *recompute.gradients(ctx.call.plain, inputs, needed, grad)
        # Let go of the temporaries now. A retained graph, or a result changed in place, reruns.
        kept, ctx.kept = ctx.kept, None
        if kept is None or ctx.version != torch_private.version(kept.result):
            kept = ctx.way(ctx.call, inputs, needed)
        return None, None, *kept.backward(grad)
