"""The forms in which the geometry hands a formula to the engine."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Tile(NamedTuple):
    """What an all-pairs formula works on: the features of some rows and of some columns.

    It is smooth, or else it works in ``buffers`` that all tiles share.
    """

    rows: Sequence[Tensor]
    columns: Sequence[Tensor]
    dtype: torch.dtype
    buffers: dict[str, Tensor] | None = None

    def is_smooth(self) -> bool:
        """Whether the result must be differentiable."""
        return self.buffers is None

    def spare(self, name: str, dtype: torch.dtype | None = None) -> Tensor | None:
        """An ``out`` argument. Touching fresh memory would cost more than the arithmetic."""
        return None if self.buffers is None else self.buffer(name, dtype)

    def buffer(self, name: str, dtype: torch.dtype | None = None) -> Tensor:
        assert self.buffers is not None
        rows, columns = self.rows[0], self.columns[0]
        if name not in self.buffers:
            self.buffers[name] = rows.new_empty(0, dtype=dtype or self.dtype)
        return self.buffers[name].resize_(pairs_shape(rows, columns))


def pairs_shape(rows: Tensor, columns: Tensor) -> tuple[int, ...]:
    batch = rows.shape[:-2]
    if batch != columns.shape[:-2]:  # the call is slow enough to show in a tile
        batch = torch.broadcast_shapes(batch, columns.shape[:-2])
    return *batch, rows.shape[-2], columns.shape[-2]


class Kernel(NamedTuple):
    """An all-pairs formula in the radii of two points and the angle between them.

    ``unit`` times its value is a length at c = 1.
    """

    features: Callable[..., Sequence[Tensor]]
    """Of ``(algebra, x, smooth)``: directions first, and unless smooth, ``Levers`` last."""
    angles: Callable[[Tile], Sequence[Tensor]]
    """All that comes from the product of the directions."""
    value: Callable[..., Tensor]
    """Of ``(tile, *angles)``, which it may overwrite."""
    slopes: Callable[..., Sequence[Tensor]]
    """Of ``(tile, grad, *angles)``: by 1 - cos θ, and summed by each radius. See ``Levers``."""
    smooth: Callable[[Tile], Tensor]
    """The value again, for autograd."""
    unit: float = 1.0


class Levers(NamedTuple):
    """One number a point each, which turn a kernel's slopes into a gradient.

    A slope by 1 - cos θ comes without the two points' ``lever``. It may so be finite at the origin,
    where a point has no direction and its lever is 0.
    """

    norm: Tensor
    lever: Tensor
    turn: Tensor  # lever / norm
    rate: Tensor  # the derivative by the norm of what the radial slopes are taken by
