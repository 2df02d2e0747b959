"""Run a user's function as one kernel for each shape of result.

The function is traced in every call, which costs some microseconds a line. So whatever it reads,
be that a learned c, a parameter or a Python number, has its present value.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from .._core.torch_private import tree_flatten, tree_unflatten
from . import kernels
from .program.lowering import Digits
from .program.nodes import SHARED, Node, ordered, read, rebuilt
from .program.program import Port, Program
from .program.rows import Row, nodes_of, rewritten, single, width_of
from .tracing import Trace, Traced

_MOST_PROGRAMS = 256


class _Built(NamedTuple):
    program: Program
    tensors: list[int]  # each operand's place among the trace's tensors


class Fuser:
    """What one function's calls have in common."""

    def __init__(self) -> None:
        self._inlined: dict[Any, Any] = {}
        self._built: dict[Any, _Built] = {}

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if len(self._built) + len(self._inlined) > _MOST_PROGRAMS:
            self._inlined, self._built = {}, {}
        given, layout = tree_flatten((args, kwargs))
        tensors = [x for x in given if isinstance(x, Tensor)]
        if not (tensors and kernels.are_used(*tensors)):
            return function(*args, **kwargs)
        trace = Trace(self._inlined)
        args, kwargs = tree_unflatten(
            [trace.of(x) if isinstance(x, Tensor) else x for x in given], layout
        )
        with trace.running():
            found, layout = tree_flatten(function(*args, **kwargs))
        groups: dict[Any, list[int]] = {}
        for place, x in enumerate(found):
            if isinstance(x, Traced):
                groups.setdefault(x.shape if x.number else x.shape[:-1], []).append(place)
        for places in groups.values():
            for place, x in zip(places, self._results(trace, [trace.of(found[k]) for k in places])):
                found[place] = x
        return tree_unflatten(found, layout)

    def _results(self, trace: Trace, wanted: Sequence[Traced]) -> list[Tensor]:
        rows = tuple(single(x.number) if x.number else x.row or () for x in wanted)
        ports = [Port(x.dtype, width_of(row), not x.number) for x, row in zip(wanted, rows)]
        kinds = [(x.dtype, x.shape[-1:]) for x in trace.tensors]
        key = rows, *ports, *kinds, trace.doubled
        if key not in self._built:
            self._built[key] = _build(trace, rows, ports)
        program, places = self._built[key]
        found = kernels.run_program(program, [trace.tensors[place] for place in places])
        return [_shaped(x, like) for x, like in zip(found, wanted)]


def _build(trace: Trace, rows: Sequence[Row], results: Sequence[Port]) -> _Built:
    used = sorted({node.data[0] for node in ordered(nodes_of(rows)) if node.op == "read"}) or [1]

    def renumbered(node: Node, args: list[Node]) -> Node:
        if node.op != "read":
            return rebuilt(node, args)
        return read(used.index(node.data[0]), node.data[1], node.width, node.rank == SHARED)

    tensors = [(trace.tensors[k // 2], k % 2 == 0) for k in used]
    operands = [Port(x.dtype, x.shape[-1] if has_axis else 1, has_axis) for x, has_axis in tensors]
    digits = Digits.of([port.dtype for port in results], trace.doubled)
    program = Program(rewritten(rows, renumbered), operands, results, digits)
    return _Built(program, [k // 2 for k in used])


def _shaped(x: Tensor, like: Traced) -> Tensor:
    """A result may have axes that no operand gives it, or lack some of size 1."""
    if x.shape == like.shape:
        return x
    return x.reshape(like.shape) if x.numel() == like.numel() else x.expand(like.shape).clone()
