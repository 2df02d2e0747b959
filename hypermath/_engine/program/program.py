"""A row program with what its caller must know: how it reads tensors, and what it returns."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from ..._core.dtypes import cast
from .derive import gradients
from .lowering import Digits, lowered, with_reciprocals
from .nodes import ordered, read
from .replay import replay
from .rows import Row, nodes_of, single, width_of


class Port(NamedTuple):
    """An operand or a result. Without an axis, it is one number a row and its width is 1."""

    dtype: torch.dtype
    width: int
    has_axis: bool
    like: int | None = None  # the operand whose rows a result has, as sums where those broadcast


class Program:
    def __init__(
        self, rows: Sequence[Row], operands: Sequence[Port], results: Sequence[Port], digits: Digits
    ) -> None:
        self.rows = with_reciprocals(rows, digits)
        self.operands, self.results, self.digits = operands, results, digits
        self.kernels: dict[object, int] = {}  # by what a writer has compiled it for
        self._gradients: dict[tuple[bool, ...], Program] = {}
        self._parts: dict[tuple[bool, ...], Program] = {}

    @cached_property
    def lowered(self) -> Sequence[Row]:
        return lowered(self.rows, self.digits)

    @cached_property
    def size(self) -> tuple[int, int]:
        """How many nodes a writer gets, and how many numbers they come to for a row."""
        nodes = ordered(nodes_of(self.lowered))
        return len(nodes), sum(node.width for node in nodes)

    def part(self, kept: tuple[bool, ...]) -> "Program":
        """With only some of the results."""
        if kept not in self._parts:
            rows, results = list(compress(self.rows, kept)), list(compress(self.results, kept))
            self._parts[kept] = Program(rows, self.operands, results, self.digits)
        return self._parts[kept]

    def gradient(self, needed: tuple[bool, ...]) -> "Program":
        """From the operands and then the gradients by the results, to those by some operands."""
        if needed not in self._gradients:
            wanted = {k: port for k, port in enumerate(self.operands) if needed[k]}
            first = len(self.operands)
            seeds = [single(read(k, 0, width_of(row))) for k, row in enumerate(self.rows, first)]
            rows = gradients(self.rows, seeds, {k: port.width for k, port in wanted.items()})
            results = [port._replace(like=k) for k, port in wanted.items()]
            operands = [*self.operands, *self.results]
            self._gradients[needed] = Program(rows, operands, results, self.digits)
        return self._gradients[needed]

    def replayed(self, *tensors: Tensor) -> list[Tensor]:
        """The results by torch's own calls."""
        wide = [_with_axis(x, port).double() for x, port in zip(tensors, self.operands)]
        found = []
        for x, port in zip(replay(self.rows, wide), self.results):
            x = x if port.like is None else x.sum_to_size(*wide[port.like].shape[:-1], port.width)
            found.append(cast(x if port.has_axis else x.squeeze(-1), port.dtype))
        return found


def _with_axis(x: Tensor, port: Port) -> Tensor:
    return x if port.has_axis else x.unsqueeze(-1)
