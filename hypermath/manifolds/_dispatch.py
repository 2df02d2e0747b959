"""Choose how a row-wise formula runs: as plain tensor code, or on the tape."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _modes
from .._checks import cast, result_dtype, working_dtype
from ._algebra import Algebra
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
) -> Tensor:
    """Run ``formula(algebra, *space parts of vectors, *scalars)`` under the dtype rules."""
    dtype = result_dtype(*vectors)
    work = working_dtype(dtype)
    call = Call(formula, timed, timed_result, dtype)
    vectors = [cast(vector, work) for vector in vectors]
    if not _tape_pays(vectors, (*scalars, c)):
        return cast(call.plain(*vectors, *scalars, c), dtype)
    rows = torch.broadcast_shapes(*(t.shape[:-1] for t in (*vectors, *scalars)))
    inputs = [*(t.expand(*rows, -1) for t in (*vectors, *scalars)), c]
    if _modes.needs_grad(*inputs):
        return cast(_Taped.apply(call, *inputs), dtype)
    with torch.no_grad():
        tape = Tape(c, dtype, timed_result)
        return cast(formula(tape, *call.strip(inputs)), dtype)


def _tape_pays(vectors: Sequence[Tensor], scalars: Sequence[Tensor]) -> bool:
    return (
        not _modes.is_traced()
        and any(x.numel() >= TAPE_ELEMENTS and x.dim() > 1 and x.shape[-1] > 4 for x in vectors)
        and all(x.is_cpu and x.numel() > 0 for x in (*vectors, *scalars))
        and _modes.allows_custom_backward(*vectors, *scalars)
    )


class _Recording:
    """One forward pass on the tape, kept for one backward pass."""

    def __init__(self, call: Call, inputs: Sequence[Tensor], needed: Sequence[bool]) -> None:
        count = len(call.timed)
        leaves = [x.detach().requires_grad_(i >= count and needed[i]) for i, x in enumerate(inputs)]
        self.call, self.needed = call, needed
        self.arguments = [*call.strip(leaves), leaves[-1]]
        self.tape = Tape(leaves[-1], call.dtype, call.timed_result)
        # The hooks hide the inner graph from any that the caller set, such as checkpointing's.
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(_detach, _detach):
            self.result = call.formula(self.tape, *self.arguments[:-1])
        self.version = _modes.version(self.result)

    def backward(self, grad: Tensor) -> list[Tensor | None]:
        count = len(self.call.timed)
        wanted = [i for i, needed in enumerate(self.needed) if needed]
        vectors = [(self.arguments[i], self.call.timed[i]) for i in wanted if i < count]
        scalars = [self.arguments[i] for i in wanted if i >= count]
        found = iter(self.tape.backward(self.result, grad, vectors, scalars))
        return [next(found) if needed else None for needed in self.needed]


def _detach(tensor: Tensor) -> Tensor:
    return tensor.detach()


class _Taped(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *inputs: Tensor) -> Tensor:
        ctx.call, ctx.recording = call, _Recording(call, inputs, ctx.needs_input_grad[1:])
        ctx.save_for_backward(*inputs)
        result: Tensor = ctx.recording.result.detach()
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        if _modes.needs_plain_backward(grad):
            return None, *_modes.plain_backward(ctx.call.plain, inputs, grad)
        # Let go of the temporaries now. A retained graph, or a result changed in place, reruns.
        recording, ctx.recording = ctx.recording, None
        if recording is None or recording.version != _modes.version(recording.result):
            recording = _Recording(ctx.call, inputs, ctx.needs_input_grad[1:])
        return None, *recording.backward(grad)
