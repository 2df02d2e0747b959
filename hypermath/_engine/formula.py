"""A row-wise formula, and the one place that decides how it runs."""

import ast
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, widen
from . import kernels, recompute
from .program.lowering import Digits
from .program.nodes import read
from .program.program import Port, Program
from .program.rows import Row, single, width_of
from .tracing import NotRowWiseError, Trace, Traced, current_trace
from .tracing.traced import broadcast

Options = tuple[str | int | float | bool | None, ...]
Job = tuple["Formula", Options, torch.dtype, bool]

_FORMULAS: dict[str, "Formula"] = {}


class Formula:
    """``function(dtype, *options, *tensors)``, in which no row depends on another.

    It gets tensors of the widest dtype, which have a last axis or no axis at all. Its result is
    rounded to ``dtype``. The options are literals, and with ``dtype`` they decide all that it does.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function, self.name = function, f"{function.__module__}.{function.__name__}"
        _FORMULAS[self.name] = self

    def __call__(
        self, options: Options, dtype: torch.dtype, tensors: Sequence[Tensor], keepdim: bool = True
    ) -> Tensor:
        """Without ``keepdim``, a result that is one number a row loses its last axis."""
        if modes.runs_kernels(*tensors):
            launch = kernels.launch_of((self, options, dtype, keepdim), tensors, _program)
            if launch is not None:
                return kernels.run(launch, tensors)[0]
        elif modes.tracing.trace is not None:
            result = self._inlined(options, dtype, tensors)
            return result if keepdim else result.squeeze(-1)
        elif modes.records_kernels(*tensors):
            return torch.ops.hypermath.kernel(self.name, f"{options}", dtype, keepdim, tensors)
        return self.plain(options, dtype, tensors, keepdim)

    def plain(
        self, options: Options, dtype: torch.dtype, tensors: Sequence[Tensor], keepdim: bool = True
    ) -> Tensor:
        result = cast(self.function(dtype, *options, *[widen(x) for x in tensors]), dtype)
        return result if keepdim else result.squeeze(-1)

    def _inlined(self, options: Options, dtype: torch.dtype, tensors: Sequence[Tensor]) -> Tensor:
        """As a part of a larger program."""
        trace = current_trace()
        given = [trace.of(x) for x in tensors]
        rows = tuple((x.row, x.dim() > 0) for x in given)
        if any(row is None for row, _ in rows):
            raise NotRowWiseError("got one number a row in the place of coordinates")
        key = self, options, dtype, rows
        if key not in trace.inlined:
            trace.inlined[key] = _traced(*key)
        row, doubled = trace.inlined[key]
        trace.doubled |= doubled
        return trace.new([*broadcast(*[x.shape[:-1] for x in given]), width_of(row)], dtype, row)


def _traced(
    formula: Formula, options: Options, dtype: torch.dtype, rows: Sequence[tuple[Any, bool]]
) -> tuple[Row, bool]:
    """The formula's result for these rows, and whether it has asked for doubled digits."""
    trace = Trace()
    trace.in_formula = True
    given = [trace.new([width_of(row)] * has_axis, torch.float64, row) for row, has_axis in rows]
    with trace.running():
        result = formula.function(dtype, *options, *given)
    assert isinstance(result, Traced) and result.row and not trace.tensors
    return result.row, trace.doubled


def _program(job: Job, tensors: Sequence[Tensor]) -> Program:
    ports = (Port(x.dtype, x.shape[-1] if x.dim() else 1, x.dim() > 0) for x in tensors)
    return _program_for(job, tuple(ports))


@cache
def _program_for(job: Job, ports: tuple[Port, ...]) -> Program:
    formula, options, dtype, keepdim = job
    rows = [(single(read(k, 0, p.width, not p.has_axis)), p.has_axis) for k, p in enumerate(ports)]
    row, doubled = _traced(formula, options, dtype, rows)
    return Program([row], ports, [Port(dtype, width_of(row), keepdim)], Digits.of([dtype], doubled))


# For torch.compile, and for all else that records calls, each kernel is one custom operator.

_ARGUMENTS = "str formula, str options, ScalarType dtype, bool keepdim, Tensor[] tensors"
_library = torch.library.Library("hypermath", "DEF")
_library.define(f"kernel({_ARGUMENTS}) -> Tensor")
_library.define(f"kernel_backward({_ARGUMENTS}, bool[] needed, Tensor grad) -> Tensor[]")


@cache
def _job(name: str, options: str, dtype: torch.dtype, keepdim: bool) -> Job:
    return _FORMULAS[name], ast.literal_eval(options), dtype, keepdim


def _forward(*arguments: Any) -> Tensor:
    *names, tensors = arguments
    return _below_autograd(_program(_job(*names), tensors), tensors)[0]


def _backward(*arguments: Any) -> list[Tensor]:
    *names, tensors, needed, grad = arguments
    program = _program(_job(*names), tensors).gradient(tuple(needed))
    return _below_autograd(program, [*tensors, grad])


def _below_autograd(program: Program, tensors: Sequence[Tensor]) -> list[Tensor]:
    launch = kernels.launch_of(program, tensors)
    return [x.contiguous() for x in (launch(tensors) if launch else program.replayed(*tensors))]


def _plain(names: Sequence[Any], *tensors: Tensor) -> Tensor:
    formula, options, dtype, keepdim = _job(*names)
    return formula.plain(options, dtype, tensors, keepdim)


def _fake_forward(*arguments: Any) -> Tensor:
    result = _plain(arguments[:-1], *arguments[-1])
    return result.new_empty(result.shape)


def _fake_backward(*arguments: Any) -> list[Tensor]:
    tensors, needed, _ = arguments[-3:]
    return [x.new_empty(x.shape) for x, need in zip(tensors, needed) if need]


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    *ctx.names, tensors = inputs
    ctx.needed = [x.requires_grad for x in tensors]
    ctx.save_for_backward(*tensors)


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    tensors, needed = ctx.saved_tensors, ctx.needed
    if torch.is_grad_enabled():
        found = recompute.gradients(lambda *own: _plain(ctx.names, *own), tensors, needed, grad)
    else:
        given = iter(torch.ops.hypermath.kernel_backward(*ctx.names, tensors, needed, grad))
        found = [next(given) if need else None for need in needed]
    return *[None] * len(ctx.names), found


_library.impl("kernel", _forward, "CPU")
_library.impl("kernel_backward", _backward, "CPU")
torch.library.register_fake("hypermath::kernel", _fake_forward, lib=_library)
torch.library.register_fake("hypermath::kernel_backward", _fake_backward, lib=_library)
torch.library.register_autograd(
    "hypermath::kernel", _differentiate, setup_context=_save, lib=_library
)
