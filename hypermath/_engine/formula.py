"""A formula, and the one place that decides how it runs."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from .._core import modes
from .._core.checks import broadcast
from .._core.dtypes import cast, widen
from . import kernels
from .program.batch import BatchProgram, with_spreads
from .program.lowering import Digits
from .program.nodes import ONE, make, read
from .program.program import Program, TensorSpec
from .program.rows import Row, each, single, width_of
from .tracing import NotRowWiseError, Trace, Traced, current_trace

Options = tuple[str | int | float | bool | None, ...]

KEEP_AXIS, DROP_AXIS, IN_PLACE = "rows", "numbers", "in place"
"""What becomes of a call's results: they keep or drop their last axis, or are written back."""

Job = tuple["Formula", Options, torch.dtype, str]

FORMULAS: dict[str, "Formula"] = {}


class Wide(NamedTuple):
    """A result that stays in the widest dtype."""

    value: Tensor


class Unchanged(NamedTuple):
    """As a result, the tensor at this place. A gradient by it then joins the others in one pass."""

    place: int


class Formula:
    """``function(dtype, *options, *tensors)``, in which no row depends on another.

    It gets tensors of the widest dtype, which have a last axis or no axis at all. It returns a
    result or a tuple of them, which have the rows of all the tensors and are rounded to ``dtype``.
    The options are literals, and with ``dtype`` they decide all that it does.
    """

    sees_batch: ClassVar[bool] = False

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, f"{function.__module__}.{function.__name__}"
        FORMULAS[self.name] = self

    def __call__(
        self, options: Options, dtype: torch.dtype, tensors: Sequence[Tensor], keepdim: bool = True
    ) -> Tensor:
        """The first result. Without ``keepdim``, it is one number a row and has no last axis."""
        return self.results(options, dtype, tensors, KEEP_AXIS if keepdim else DROP_AXIS)[0]

    def results(
        self, options: Options, dtype: torch.dtype, tensors: Sequence[Tensor], form: str = KEEP_AXIS
    ) -> Sequence[Tensor]:
        if modes.runs_kernels(*tensors):
            launch = kernels.launch_of((self, options, dtype, form), tensors, program_of)
            if launch is not None:
                return kernels.run(launch, tensors)[: len(launch.program.results)]
        elif modes.tracing.trace is not None:
            return self._inlined(options, dtype, tensors, form)
        elif kernels.are_recorded(*tensors):
            return torch.ops.hypermath.kernel(self.name, _as_literal(options), dtype, form, tensors)
        return self.plain(options, dtype, tensors, form)

    def gradients(
        self,
        options: Options,
        dtype: torch.dtype,
        tensors: Sequence[Tensor],
        grads: Sequence[Tensor],
        count: int = 1,
    ) -> Sequence[Tensor]:
        """By the first ``count`` tensors, from those by the results, with no forward pass."""
        program = program_of((self, options, dtype, KEEP_AXIS), tensors)
        needs = tuple(k < count for k in range(len(tensors)))
        return kernels.run_program(program.gradient(needs), (*tensors, *grads))

    def update_(self, options: Options, dtype: torch.dtype, tensors: Sequence[Tensor]) -> None:
        """Write the results over the first tensors, in their own dtypes, and outside autograd."""
        job, launch = (self, options, dtype, IN_PLACE), None
        if modes.runs_kernels(*tensors):
            launch = kernels.launch_of(job, tensors, program_of)
        with torch.no_grad():
            found = (
                self.plain(options, dtype, tensors, IN_PLACE) if launch is None else launch(tensors)
            )
            for x, new in zip(tensors, found):
                if new is x:
                    torch.autograd.graph.increment_version(x)
                else:
                    x.copy_(new)

    def plain(
        self, options: Options, dtype: torch.dtype, tensors: Sequence[Tensor], form: str = KEEP_AXIS
    ) -> list[Tensor]:
        found = []
        for x in _listed(self.function(dtype, *options, *[widen(x) for x in tensors])):
            if isinstance(x, (Unchanged, Wide)):
                found.append(x.value if isinstance(x, Wide) else tensors[x.place])
            else:
                found.append(x.clone() if form == IN_PLACE else cast(x, dtype))
        return [x.squeeze(-1) for x in found] if form == DROP_AXIS else found

    def _inlined(
        self, options: Options, dtype: torch.dtype, tensors: Sequence[Tensor], form: str
    ) -> list[Tensor]:
        """As a part of a larger program."""
        trace = current_trace()
        given = [trace.of(x) for x in tensors]
        rows = tuple((x.row, min(x.dim(), 1)) for x in given)
        if self.sees_batch:
            raise NotRowWiseError("works across rows; make it outside the function")
        if any(row is None for row, _ in rows):
            raise NotRowWiseError("got one number a row in the place of coordinates")
        key = self, options, dtype, rows
        if key not in trace.inlined:
            trace.inlined[key] = _traced(*key)
        results, doubled = trace.inlined[key]
        trace.doubled |= doubled
        leading = broadcast(*[x.shape[:-1] for x in given])
        found: list[Tensor] = [
            trace.new([*leading, spec.width], spec.dtype, row)
            if spec.alias is None
            else given[spec.alias]
            for row, spec in results
        ]
        return [x.squeeze(-1) for x in found] if form == DROP_AXIS else found


class BatchFormula(Formula):
    """A formula that may take the :func:`mean_over_rows`.

    A tensor with at most one axis has no rows, and neither has a result that follows from such
    tensors and from means alone. Those are worked out once, and not for each row.
    """

    sees_batch = True


def mean_over_rows(x: Tensor) -> Tensor:
    """For a :class:`BatchFormula`: the mean over all axes but the last."""
    if torch.compiler.is_compiling() or not isinstance(x, Traced):
        return x.mean(list(range(x.dim() - 1)))
    share = 1 / make("across", ONE)
    assert x.row is not None
    return x.trace.new(x.shape[-1:], x.dtype, each(lambda n: make("across", n) * share, x.row))


def _as_literal(options: Options) -> str:
    """Under ``dynamic=True`` a number may be a symbol, and the compiler must fix its value."""
    if not torch.compiler.is_compiling():
        return f"{options}"
    from torch.fx.experimental.symbolic_shapes import guard_scalar  # slow to import

    return f"{tuple([guard_scalar(x) if isinstance(x, (int, float)) else x for x in options])}"


def _listed(results: Any) -> Sequence[Any]:
    return [results] if isinstance(results, (Tensor, Wide)) else results


def _traced(
    formula: Formula, options: Options, dtype: torch.dtype, rows: Sequence[tuple[Any, int]]
) -> tuple[list[tuple[Row, TensorSpec]], bool]:
    """From rows with their numbers of axes: the results, and whether they need doubled digits."""
    trace, results = Trace(), []
    trace.in_formula = True
    given = [trace.new([2, width_of(row)][2 - axes :], torch.float64, row) for row, axes in rows]
    with trace.running():
        found = formula.function(dtype, *options, *given)
    assert not trace.tensors, "a formula must get every tensor as an argument"
    for x in _listed(found):
        alias = x.place if isinstance(x, Unchanged) else None
        value: Any = x.value if isinstance(x, Wide) else x
        row = value.row if alias is None else rows[alias][0]
        stored_as = torch.float64 if isinstance(x, Wide) else dtype
        results.append((row, TensorSpec(stored_as, width_of(row), True, alias=alias)))
    return results, trace.doubled


def program_of(job: Job, tensors: Sequence[Tensor]) -> Program:
    most = 2 if job[0].sees_batch else 1
    kinds = ((x.dtype, x.shape[-1] if x.dim() else 1, min(x.dim(), most)) for x in tensors)
    return _program_for(job, tuple(kinds))


@cache
def _program_for(job: Job, kinds: tuple[tuple[torch.dtype, int, int], ...]) -> Program:
    formula, options, dtype, form = job
    operands = [TensorSpec(given_as, width, axes > 0) for given_as, width, axes in kinds]
    given = [
        (single(read(k, 0, width, not axes)), axes) for k, (_, width, axes) in enumerate(kinds)
    ]
    found, doubled = _traced(formula, options, dtype, given)
    rows, digits = [row for row, _ in found], Digits.of([dtype], doubled)
    results = [
        spec if spec.alias is None else operands[spec.alias]._replace(alias=spec.alias)
        for _, spec in found
    ]
    results = [spec._replace(has_axis=form != DROP_AXIS) for spec in results]
    if form == IN_PLACE:
        assert [spec.width for spec in results] == [spec.width for spec in operands[: len(rows)]]
        results = operands[: len(rows)]
    if not formula.sees_batch:
        return Program(rows, operands, results, digits, form == IN_PLACE)
    shared = {k for k, (_, _, axes) in enumerate(kinds) if axes < 2}
    rows, rowless = with_spreads(rows, shared)
    return BatchProgram(rows, operands, results, digits, shared, rowless)
