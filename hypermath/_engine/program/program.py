"""A row program with what its caller must know: how it reads tensors, and what it returns."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from ..._core.devices import device_of, is_host_number
from ..._core.dtypes import cast
from .derive import gradients
from .lowering import Digits, lowered, with_reciprocals
from .nodes import VECTOR, ordered, read
from .replay import replay
from .rows import Row, nodes_of, single, width_of
from .schedule import Schedule, schedule

NO_ROWS = -1


class Port(NamedTuple):
    """An operand or a result. Without an axis, it is one number a row and its width is 1."""

    dtype: torch.dtype
    width: int
    has_axis: bool
    like: int | None = None
    """The operand whose rows a result has, as sums where those broadcast, or ``NO_ROWS``."""
    alias: int | None = None  # the operand that a result is, so that nothing need be written
    by_column: bool = False  # whether it holds numbers, each of which lies by itself for all rows


class Program:
    """If ``in_place``, the results replace the first operands."""

    kept: Sequence[Port] = ()
    """What a run returns after its results, for the gradient to read."""

    def __init__(
        self,
        rows: Sequence[Row],
        operands: Sequence[Port],
        results: Sequence[Port],
        digits: Digits,
        in_place: bool = False,
    ) -> None:
        self.rows = with_reciprocals(rows, digits)
        self.operands, self.results, self.digits = operands, results, digits
        self.in_place = in_place
        self.written = [port for port in results if port.alias is None]
        self.kernels: dict[object, object] = {}  # by what a writer has compiled it for
        self._gradients: dict[object, Program] = {}

    @cached_property
    def lowered(self) -> Sequence[Row]:
        """The rows that are written."""
        written = [row for row, port in zip(self.rows, self.results) if port.alias is None]
        return lowered(written, self.digits)

    @cached_property
    def schedule(self) -> Schedule:
        return schedule(self.lowered)

    @cached_property
    def size(self) -> tuple[int, int]:
        """How many nodes a writer gets, and how many numbers they come to for a row."""
        nodes = ordered(nodes_of(self.lowered))
        return len(nodes), sum(node.width for node in nodes)

    @cached_property
    def with_vectors(self) -> frozenset[int]:
        """The places, among the operands and then the written results, that passes go over."""
        reads = [n for n in ordered(nodes_of(self.lowered)) if n.op == "read" and n.rank == VECTOR]
        rows = enumerate(self.lowered, len(self.operands))
        return frozenset([n.data[0] for n in reads] + [k for k, r in rows if len(r) < width_of(r)])

    @cached_property
    def unread(self) -> Sequence[int]:
        reads = {node.data[0] for node in ordered(nodes_of(self.rows)) if node.op == "read"}
        return [k for k in range(len(self.operands)) if k not in reads]

    def gradient(self, needed: tuple[bool, ...], unused: tuple[int, ...] = ()) -> "Program":
        """From the operands, what was kept, and the gradients by all but the unused results."""
        key = needed, unused
        if key not in self._gradients:
            used = [k for k in range(len(self.results)) if k not in unused]
            self._gradients[key] = self._gradient(needed, used)
        return self._gradients[key]

    def _gradient(self, needed: Sequence[bool], used: Sequence[int]) -> "Program":
        wanted = {k: port for k, port in enumerate(self.operands) if needed[k]}
        operands = [*self.operands, *self.kept, *[self.results[k] for k in used]]
        first, own = len(operands) - len(used), [self.rows[k] for k in used]
        seeds = [single(read(k, 0, width_of(row))) for k, row in enumerate(own, first)]
        rows = gradients(own, seeds, {k: port.width for k, port in wanted.items()})
        results = []
        for row, (k, port) in zip(rows, wanted.items()):
            alias = first + seeds.index(row) if row in seeds else None
            same = alias is not None and operands[alias][:3] == port[:3]
            results.append(port._replace(like=k, alias=alias if same else None))
        return self._derived(rows, operands, results, used)

    def _derived(
        self, rows: Sequence[Row], operands: list[Port], results: list[Port], used: Sequence[int]
    ) -> "Program":
        return Program(rows, operands, results, self.digits)

    def replayed(self, *tensors: Tensor) -> list[Tensor]:
        """The results by torch's own calls."""
        device = device_of(tensors)
        wide = [_widened(x, port, device) for x, port in zip(tensors, self.operands)]
        found = []
        for k, (x, port) in enumerate(zip(replay(self.rows, wide), self.results)):
            if self._has_no_rows(k):
                x = x.reshape(-1, port.width)[0]
            elif port.like is not None:
                rows = () if port.like == NO_ROWS else wide[port.like].shape[:-1]
                x = x.sum_to_size(*rows, port.width)
            found.append(cast(x if port.has_axis else x.squeeze(-1), port.dtype))
        return found

    def _has_no_rows(self, result: int) -> bool:
        return False


def _widened(x: Tensor, port: Port, device: torch.device) -> Tensor:
    if is_host_number(x) and device.type != "cpu":  # it goes along with a call, and needs no copy
        x = torch.zeros((), dtype=torch.float64, device=device) + x
    return (x if port.has_axis else x.unsqueeze(-1)).double()
