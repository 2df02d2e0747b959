"""A row program as tensor code again, for autograd to differentiate as often as it likes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..._core.checks import broadcast
from ..._core.scalars import variation
from .nodes import ordered
from .rows import Row, nodes_of

_CALLS: dict[str, Callable[..., Tensor]] = {
    "fma": lambda a, b, c: torch.addcmul(c, a, b),
    "variation": variation,
    "spread": lambda x: x,
    "sum": lambda x: x.sum(-1, True),
    "and": torch.logical_and,
    "or": torch.logical_or,
    "not": torch.logical_not,
}
"""Every other primitive has the name of torch's function."""


def replay(rows: Sequence[Row], operands: Sequence[Tensor]) -> list[Tensor]:
    """The rows, from float64 operands that all have a last axis."""
    values: dict[object, Tensor] = {}
    leading = broadcast(*[x.shape[:-1] for x in operands])
    for node in ordered(nodes_of(rows)):
        if node.op == "read":
            values[node] = operands[node.data[0]].narrow(-1, node.data[1], node.width)
        elif node.op == "across":
            values[node] = values[node.args[0]].expand(*leading, node.width).sum_to_size(node.width)
        elif node.args:
            call = _CALLS.get(node.op) or getattr(torch, node.op)
            values[node] = call(*[values[arg] for arg in node.args])
        else:
            dtype = torch.bool if node.is_truth() else None
            values[node] = operands[0].new_full((1,), node.data, dtype=dtype)
    return [torch.cat([values[n].expand(*leading, width) for n, width in row], -1) for row in rows]
