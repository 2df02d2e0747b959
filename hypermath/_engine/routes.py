"""Run an operation under the dtype rules, by the route that suits its inputs."""

from collections.abc import Sequence
from enum import Enum, auto

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, result_dtype, working_dtype
from . import rows, tiles, widened
from .algebra import Algebra
from .forms import Formula, Kernel
from .op import Op

TAPE_ELEMENTS = 1 << 17
"""From this input size on, the tape's bookkeeping costs less than the temporaries it saves."""

TAPE_WIDTH = 5
"""With fewer coordinates, a vector costs no more than the numbers that the tape leaves alone."""


class Route(Enum):
    PLAIN = auto()  # ordinary tensor code under autograd
    TAPE = auto()  # large inputs, with few temporaries
    CLOSED_FORM = auto()  # the formula's own gradient, and no graph
    CLOSED_FORM_ON_TAPE = auto()
    WIDENED = auto()  # small float32 inputs, by a short formula in float64
    TILES = auto()  # all pairs, a block at a time


def choose_route(op: Op, formula: Formula | Kernel, inputs: Sequence[Tensor]) -> Route:
    """``inputs`` are the operation's vectors, then its numbers, then c."""
    if not modes.allows_custom_backward(*inputs):
        return Route.PLAIN
    if isinstance(formula, Kernel):
        return Route.TILES
    if not op.row_wise:
        return Route.PLAIN
    large = any(map(_is_large, inputs)) and all(x.is_cpu and x.numel() > 0 for x in inputs)
    if modes.needs_grad(*inputs) and formula.gradient is not None and not inputs[-1].requires_grad:
        return Route.CLOSED_FORM_ON_TAPE if large else Route.CLOSED_FORM
    return Route.TAPE if large else Route.PLAIN


def _is_large(x: Tensor) -> bool:
    return x.numel() >= TAPE_ELEMENTS and x.dim() > 1 and x.shape[-1] >= TAPE_WIDTH


def run(
    op: Op, formula: Formula | Kernel, arguments: Sequence[Tensor], c: Tensor, timed: bool
) -> Tensor:
    """The result of ``op``. If ``timed``, the kinds that a model stores have a time column."""
    # First of all, as what follows would take half as long as this route itself.
    if isinstance(formula, Formula) and formula.short is not None and widened.suits(arguments, c):
        return widened.run(op, formula, arguments, c, timed)
    vectors = arguments[: len(op.vectors)]
    dtype = result_dtype(*vectors)
    work = working_dtype(dtype)
    inputs = [cast(x, work) for x in arguments]
    if dtype == work and any(x.dtype != work for x in vectors):  # as if they had been given so
        return run(op, formula, inputs, c, timed)
    if timed:
        inputs += [x[..., :1] for x, k in zip(inputs, op.vectors) if k.reads_time]
    inputs.append(c)
    route = choose_route(op, formula, inputs)
    if isinstance(formula, Kernel):
        points = [x[..., 1:] if timed else x for x in inputs[:-1]]
        tiled = route is Route.TILES
        return cast(tiles.all_pairs(formula, Algebra(c, dtype), points, tiled), dtype)
    return cast(_run_rows(op, rows.Call.of(op, formula, timed, dtype), route, inputs), dtype)


def _run_rows(op: Op, call: rows.Call, route: Route, inputs: list[Tensor]) -> Tensor:
    if route is Route.PLAIN:
        aligned = torch.compiler.is_compiling() and op.row_wise and all(call.timed)
        return call.aligned(*inputs) if aligned else call.plain(*inputs)
    if any(x.shape[:-1] != inputs[0].shape[:-1] for x in inputs[1:-1]):
        leading = torch.broadcast_shapes(*(x.shape[:-1] for x in inputs[:-1]))
        inputs[:-1] = [x.expand(*leading, -1) for x in inputs[:-1]]
    if route is Route.CLOSED_FORM:
        return rows.OneNode.apply(call, rows.ClosedForm, *inputs)
    if route is Route.CLOSED_FORM_ON_TAPE:
        return rows.OneNode.apply(call, rows.ClosedFormOnTape, *inputs)
    if modes.needs_grad(*inputs):
        return rows.OneNode.apply(call, rows.Recording, *inputs)
    return call.on_tape(*inputs)
