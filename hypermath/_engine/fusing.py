"""Run a user's function as one kernel for each shape of result.

The function is traced in every call, which costs some microseconds a line. So whatever it reads,
be that a learned c, a parameter or a Python number, has its present value.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.devices import device_of
from .._core.torch_private import tree_flatten, tree_unflatten
from . import kernels
from .program.lowering import Digits
from .program.nodes import SHARED, Node, ordered, read, rebuilt
from .program.program import Program, TensorSpec
from .program.rows import Row, nodes_of, rewritten, single, width_of
from .tracing import Trace, Traced

_MOST_PROGRAMS = 256


class _Reads(NamedTuple):
    """What some results read, by the trace's numbers for operands, and the programs for them."""

    operands: list[int]
    followed: list[list[int]]  # for each result, the operands that it passes gradients to
    programs: dict[Any, Program]


class Fuser:
    """What one function's calls have in common."""

    def __init__(self) -> None:
        self._inlined: dict[Any, Any] = {}
        self._reads: dict[Any, _Reads] = {}

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if len(self._reads) + len(self._inlined) > _MOST_PROGRAMS:
            self._inlined, self._reads = {}, {}
        given, layout = tree_flatten((args, kwargs))
        tensors = [x for x in given if isinstance(x, Tensor)]
        if not (tensors and kernels.are_used(*tensors)):
            return function(*args, **kwargs)
        trace = Trace(self._inlined, device_of(tensors))
        args, kwargs = tree_unflatten(
            [trace.of(x) if isinstance(x, Tensor) else x for x in given], layout
        )
        with trace.running():
            found, layout = tree_flatten(function(*args, **kwargs))
        trace.require_unchanged()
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
        reads = self._reads.get(rows) or self._reads.setdefault(rows, _reads(rows))
        # A constant reads nothing, but a kernel needs an operand.
        tensors = [trace.tensors[k // 2] for k in reads.operands] or [
            torch.zeros((), device=trace.device)
        ]
        operands = tuple(map(_spec, tensors, reads.operands or [1]))
        results = tuple(
            TensorSpec(x.dtype, width_of(row), not x.number) for x, row in zip(wanted, rows)
        )
        key = operands, results, Digits.of([x.dtype for x in wanted], trace.doubled)
        if key not in reads.programs:
            reads.programs[key] = Program(_renumbered(rows, reads.operands), *key)
        found = list(kernels.run_program(reads.programs[key], tensors))
        for place, followed in enumerate(reads.followed):
            if not any(trace.tensors[k // 2].requires_grad for k in followed):
                found[place] = found[place].detach()
        return [_shaped(x, like) for x, like in zip(found, wanted)]


def _reads(rows: Sequence[Row]) -> _Reads:
    def operands(nodes: list[Node]) -> list[int]:
        return sorted({node.data[0] for node in nodes if node.op == "read"})

    def passes_gradients(node: Node) -> bool:
        return node.op != "detach" and not node.is_truth()

    followed = [operands(ordered(nodes_of([row]), passes_gradients)) for row in rows]
    return _Reads(operands(ordered(nodes_of(rows))), followed, {})


def _spec(x: Tensor, operand: int) -> TensorSpec:
    """The size of the batch is no part of it, not even for a tensor with one number a row."""
    return TensorSpec(x.dtype, 1, False) if operand % 2 else TensorSpec(x.dtype, x.shape[-1], True)


def _renumbered(rows: Sequence[Row], operands: list[int]) -> Sequence[Row]:
    def rule(node: Node, args: list[Node]) -> Node:
        if node.op != "read":
            return rebuilt(node, args)
        return read(operands.index(node.data[0]), node.data[1], node.width, node.rank == SHARED)

    return rewritten(rows, rule)


def _shaped(x: Tensor, like: Traced) -> Tensor:
    """A result may have axes that no operand gives it, or lack some of size 1."""
    if x.shape == like.shape:
        return x
    x = x.reshape(x.shape[max(0, x.dim() - like.dim()) :])
    return x.reshape(like.shape) if x.numel() == like.numel() > 0 else x.expand(like.shape).clone()
