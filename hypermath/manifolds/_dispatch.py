"""Choose how a row-wise formula runs: as plain tensor code, on the tape, or by its pullback."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _modes
from .._checks import cast, result_dtype, working_dtype
from ._algebra import Algebra, Aligned
from ._tape import Tape

TAPE_ELEMENTS = 1 << 17
"""From this input size on, the tape's bookkeeping costs less than the temporaries it saves."""


class Call(NamedTuple):
    """A formula and the layout of its arguments: vectors, then per-row scalars, then c."""

    formula: Callable[..., Tensor]
    timed: Sequence[bool]
    timed_result: bool
    dtype: torch.dtype

    def plain(self, *inputs: Tensor) -> Tensor:
        if torch.compiler.is_compiling() and all(self.timed):
            vectors = [Aligned.with_time(x, 0.0) for x in inputs[: len(self.timed)]]
            scalars = inputs[len(vectors) : -1]
            return self.formula(Aligned(inputs[-1], self.dtype), *vectors, *scalars)
        return self.formula(Algebra(inputs[-1], self.dtype), *self.strip(inputs))

    def strip(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The formula's arguments: vectors come without their time coordinate."""
        vectors = [x[..., 1:] if timed else x for x, timed in zip(inputs, self.timed, strict=False)]
        return [*vectors, *inputs[len(vectors) : -1]]


def evaluate(
    formula: Callable[..., Tensor],
    c: Tensor,
    vectors: Sequence[Tensor],
    timed: Sequence[bool],
    timed_result: bool = False,
    scalars: Sequence[Tensor] = (),
    has_pullback: bool = False,
) -> Tensor:
    """Run ``formula(algebra, *space parts of vectors, *scalars)`` under the dtype rules.

    A formula that ``has_pullback`` leaves its gradient on the algebra, and then needs no autograd.
    """
    dtype = result_dtype(*vectors)
    work = working_dtype(dtype)
    call = Call(formula, timed, timed_result, dtype)
    inputs = [*(cast(vector, work) for vector in vectors), *scalars, c]
    if not _modes.allows_custom_backward(*inputs):
        return cast(call.plain(*inputs), dtype)
    large, differentiated = _tape_pays(inputs[: len(vectors)], inputs), _modes.needs_grad(*inputs)
    closed_form = has_pullback and differentiated and not c.requires_grad
    if not (large or closed_form):
        return cast(call.plain(*inputs), dtype)
    if any(x.shape[:-1] != inputs[0].shape[:-1] for x in inputs[1:-1]):
        rows = torch.broadcast_shapes(*(x.shape[:-1] for x in inputs[:-1]))
        inputs[:-1] = [x.expand(*rows, -1) for x in inputs[:-1]]
    if differentiated:
        return cast(
            _OnePass.apply(call, _ClosedForm if closed_form else _Recording, *inputs), dtype
        )
    with torch.no_grad():
        return cast(formula(Tape(c, dtype, timed_result), *call.strip(inputs)), dtype)


def _tape_pays(vectors: Sequence[Tensor], inputs: Sequence[Tensor]) -> bool:
    """With few coordinates, a vector costs no more than the scalars that the tape leaves alone."""
    large = any(x.numel() >= TAPE_ELEMENTS and x.dim() > 1 and x.shape[-1] > 4 for x in vectors)
    return large and all(x.is_cpu and x.numel() > 0 for x in inputs)


class _ClosedForm:
    """One forward pass without a graph, kept for one backward pass by the formula's pullback."""

    def __init__(self, call: Call, inputs: Sequence[Tensor], needed: Sequence[bool]) -> None:
        self.call, self.needed = call, needed
        c, large = inputs[-1], _tape_pays(inputs[:-1], inputs)
        s = Tape(c, call.dtype, call.timed_result) if large else Algebra(c, call.dtype)
        with _modes.below_autograd():
            self.algebra, self.result = s, call.formula(s, *call.strip(inputs))

    def backward(self, grad: Tensor) -> list[Tensor | None]:
        s = self.algebra
        assert s.pullback is not None
        with _modes.below_autograd():
            each = zip(s.pullback(s, grad), self.call.timed, self.needed, strict=False)
            found = [s.gradient(terms, timed) if need else None for terms, timed, need in each]
        return [*found, None]


class _Recording:
    """One forward pass on the tape, kept for one backward pass."""

    def __init__(self, call: Call, inputs: Sequence[Tensor], needed: Sequence[bool]) -> None:
        count = len(call.timed)
        leaves = [x.detach().requires_grad_(i >= count and needed[i]) for i, x in enumerate(inputs)]
        self.call, self.needed = call, needed
        self.arguments = [*call.strip(leaves), leaves[-1]]
        # The hooks hide the inner graph from any that the caller set, such as checkpointing's.
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(_detach, _detach):
            self.tape = Tape(leaves[-1], call.dtype, call.timed_result)  # it casts c, with a graph
            self.result = call.formula(self.tape, *self.arguments[:-1])

    def backward(self, grad: Tensor) -> list[Tensor | None]:
        count = len(self.call.timed)
        wanted = [i for i, needed in enumerate(self.needed) if needed]
        vectors = [(self.arguments[i], self.call.timed[i]) for i in wanted if i < count]
        scalars = [self.arguments[i] for i in wanted if i >= count]
        found = iter(self.tape.backward(self.result, grad, vectors, scalars))
        return [next(found) if needed else None for needed in self.needed]


def _detach(tensor: Tensor) -> Tensor:
    return tensor.detach()


class _OnePass(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, call: Call, kind: type[_ClosedForm | _Recording], *inputs: Tensor
    ) -> Tensor:
        done = kind(call, inputs, ctx.needs_input_grad[2:])
        ctx.call, ctx.kind, ctx.version = call, kind, _modes.version(done.result)
        ctx.kept = None if _modes.has_saving_hooks() else done  # hooks would not see its tensors
        ctx.save_for_backward(*inputs)
        return done.result.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        if _modes.needs_plain_backward(grad):
            return None, None, *_modes.plain_backward(ctx.call.plain, inputs, grad)
        # Let go of the temporaries now. A retained graph, or a result changed in place, reruns.
        kept, ctx.kept = ctx.kept, None
        if kept is None or ctx.version != _modes.version(kept.result):
            kept = ctx.kind(ctx.call, inputs, ctx.needs_input_grad[2:])
        return None, None, *kept.backward(grad)
