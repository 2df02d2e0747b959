"""A row program with what its caller must know: how it reads tensors, and what it returns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from ..._core.checks import broadcast
from ..._core.devices import device_of, is_host_number
from ..._core.dtypes import cast
from ..._core.scalars import variation
from .derive import gradients
from .lowering import Digits, lowered, with_reciprocals
from .nodes import VECTOR, ordered, read
from .rows import Row, nodes_of, single, width_of
from .schedule import Schedule, schedule

NO_ROWS = -1

_TORCH_CALLS: dict[str, Callable[..., Tensor]] = {
    "fma": lambda a, b, c: torch.addcmul(c, a, b),
    "variation": variation,
    "spread": lambda x: x,
    "sum": lambda x: x.sum(-1, True),
    "and": torch.logical_and,
    "or": torch.logical_or,
    "not": torch.logical_not,
}
"""Every other primitive has the name of torch's function."""


class TensorSpec(NamedTuple):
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

    kept: Sequence[TensorSpec] = ()
    """What a run returns after its results, for the gradient to read."""

    def __init__(
        self,
        rows: Sequence[Row],
        operands: Sequence[TensorSpec],
        results: Sequence[TensorSpec],
        digits: Digits,
        in_place: bool = False,
    ) -> None:
        self.rows = with_reciprocals(rows, digits)
        self.operands, self.results, self.digits = operands, results, digits
        self.in_place = in_place
        self.written = [spec for spec in results if spec.alias is None]
        self.kernels: dict[object, object] = {}  # by what a writer has compiled it for
        self._gradients: dict[object, Program] = {}

    @cached_property
    def lowered(self) -> Sequence[Row]:
        """The rows that are written."""
        written = [row for row, spec in zip(self.rows, self.results) if spec.alias is None]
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
        wanted = {k: spec for k, spec in enumerate(self.operands) if needed[k]}
        operands = [*self.operands, *self.kept, *[self.results[k] for k in used]]
        first, seeded = len(operands) - len(used), [self.rows[k] for k in used]
        seeds = [single(read(k, 0, width_of(row))) for k, row in enumerate(seeded, first)]
        rows = gradients(seeded, seeds, {k: spec.width for k, spec in wanted.items()})
        results = []
        for row, (k, spec) in zip(rows, wanted.items()):
            alias = first + seeds.index(row) if row in seeds else None
            same = alias is not None and operands[alias][:3] == spec[:3]
            results.append(spec._replace(like=k, alias=alias if same else None))
        return self._derived(rows, operands, results, used)

    def _derived(
        self,
        rows: Sequence[Row],
        operands: list[TensorSpec],
        results: list[TensorSpec],
        used: Sequence[int],
    ) -> "Program":
        return Program(rows, operands, results, self.digits)

    def replayed(self, *tensors: Tensor) -> list[Tensor]:
        """The results by torch's own calls."""
        device = device_of(tensors)
        wide = [_widened(x, spec, device) for x, spec in zip(tensors, self.operands)]
        found = []
        for k, (x, spec) in enumerate(zip(replay(self.rows, wide), self.results)):
            if self._has_no_rows(k):
                x = x.reshape(-1, spec.width)[0]
            elif spec.like is not None:
                rows = () if spec.like == NO_ROWS else wide[spec.like].shape[:-1]
                x = x.sum_to_size(*rows, spec.width)
            found.append(cast(x if spec.has_axis else x.squeeze(-1), spec.dtype))
        return found

    def _has_no_rows(self, result: int) -> bool:
        return False


def _widened(x: Tensor, spec: TensorSpec, device: torch.device) -> Tensor:
    if is_host_number(x) and device.type != "cpu":  # it goes along with a call, and needs no copy
        x = torch.zeros((), dtype=torch.float64, device=device) + x
    return (x if spec.has_axis else x.unsqueeze(-1)).double()


def replay(rows: Sequence[Row], operands: Sequence[Tensor]) -> list[Tensor]:
    """The rows by tensor code, for autograd to differentiate as often as it likes.

    The operands are float64, and all have a last axis.
    """
    values: dict[object, Tensor] = {}
    leading = broadcast(*[x.shape[:-1] for x in operands])
    for node in ordered(nodes_of(rows)):
        if node.op == "read":
            values[node] = operands[node.data[0]].narrow(-1, node.data[1], node.width)
        elif node.op == "across":
            values[node] = values[node.args[0]].expand(*leading, node.width).sum_to_size(node.width)
        elif node.args:
            call = _TORCH_CALLS.get(node.op) or getattr(torch, node.op)
            values[node] = call(*[values[arg] for arg in node.args])
        else:
            dtype = torch.bool if node.is_truth() else None
            values[node] = operands[0].new_full((1,), node.data, dtype=dtype)
    return [torch.cat([values[n].expand(*leading, width) for n, width in row], -1) for row in rows]
