"""Fill an all-pairs matrix tile by tile, so that only the result is ever n x m."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _modes
from .._checks import cast
from .._memory import empty

TILE_PAIRS = 1 << 19


class Tile(NamedTuple):
    """A block of pairs. It is ``smooth``, or else it works in ``buffers`` that all tiles share."""

    rows: Sequence[Tensor]
    columns: Sequence[Tensor]
    dtype: torch.dtype
    buffers: dict[str, Tensor] | None = None

    @property
    def smooth(self) -> bool:
        """Whether the result must be differentiable."""
        return self.buffers is None

    def spare(self, name: str, dtype: torch.dtype | None = None) -> Tensor | None:
        """An ``out`` argument. Touching fresh memory would cost more than the arithmetic."""
        if self.buffers is None:
            return None
        rows, columns = self.rows[0], self.columns[0]
        if name not in self.buffers:
            self.buffers[name] = rows.new_empty(0, dtype=dtype or self.dtype)
        return self.buffers[name].resize_(_pairs_shape(rows, columns))


class Kernel(NamedTuple):
    """An all-pairs function, as features of single points and a formula on a tile of pairs.

    ``features(x, divisor, dtype)`` takes the point x / divisor of the hyperboloid with c = 1, in
    the widest dtype. ``unit`` times the formula's result is a length.
    """

    features: Callable[[Tensor, Tensor | float, torch.dtype], Sequence[Tensor]]
    formula: Callable[[Tile], Tensor]
    unit: float


class _Job(NamedTuple):
    """A kernel on flat inputs: the rows' features, the columns' features, then the scale."""

    formula: Callable[[Tile], Tensor]
    dtype: torch.dtype
    symmetric: bool

    def unscaled(
        self, inputs: Sequence[Tensor], buffers: dict[str, Tensor] | None = None
    ) -> Tensor:
        half = len(inputs) // 2
        return self.formula(Tile(inputs[:half], inputs[half:-1], self.dtype, buffers))

    def scaled(self, inputs: Sequence[Tensor]) -> Tensor:
        return cast(self.unscaled(inputs) * inputs[-1], self.dtype)

    def plain(self, *inputs: Tensor) -> Tensor:
        result = self.scaled(inputs)
        return _mirror(result) if self.symmetric else result


def all_pairs(
    formula: Callable[[Tile], Tensor],
    rows: Sequence[Tensor],
    columns: Sequence[Tensor] | None,
    scale: Tensor,
    dtype: torch.dtype,
) -> Tensor:
    """``formula`` on all pairs, times ``scale``. Without columns it is exactly symmetric."""
    inputs = [*rows, *(rows if columns is None else columns), scale]
    job = _Job(formula, dtype, columns is None)
    if not _modes.allows_custom_backward(*inputs):
        return job.plain(*inputs)
    if math.prod(_pairs_shape(rows[0], inputs[-2])) <= TILE_PAIRS and _modes.needs_grad(*inputs):
        return job.plain(*inputs)  # one tile: keeping its graph beats computing it twice
    result: Tensor = _Tiled.apply(job, *inputs)
    return result


def _mirror(square: Tensor) -> Tensor:
    return square.triu() + square.triu(1).mT


def _pairs_shape(rows: Tensor, columns: Tensor) -> tuple[int, ...]:
    batch = rows.shape[:-2]
    if batch != columns.shape[:-2]:  # the call is slow enough to show in a tile
        batch = torch.broadcast_shapes(batch, columns.shape[:-2])
    return *batch, rows.shape[-2], columns.shape[-2]


def _tiles(matrix: Tensor, aspect: int = 1) -> Iterator[tuple[slice, slice]]:
    """Tiles ``aspect`` times as tall as wide, stretched where one side is short."""
    *batch, height, width = matrix.shape
    pairs = TILE_PAIRS * (1 if matrix.is_cpu else 64)  # accelerators want larger tiles
    pairs = max(1, pairs // max(1, math.prod(batch)))
    side = max(1, math.isqrt(pairs // aspect))
    tall = pairs // max(1, width) if width < side else min(side * aspect, pairs)
    wide = pairs // max(1, height) if height < tall else side
    for top in range(0, height, tall):
        for left in range(0, width, wide):
            yield slice(top, top + tall), slice(left, left + wide)


def _cut(inputs: Sequence[Tensor], rows: slice, columns: slice) -> list[Tensor]:
    half = len(inputs) // 2
    cuts = [x[..., rows if i < half else columns, :] for i, x in enumerate(inputs[:-1])]
    return [*cuts, inputs[-1]]


class _Tiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: _Job, *inputs: Tensor) -> Tensor:
        ctx.job = job
        ctx.save_for_backward(*inputs)
        result = empty(_pairs_shape(inputs[0], inputs[-2]), inputs[0], job.dtype)
        buffers: dict[str, Tensor] = {}
        # BLAS splits a tall product by rows, as the later passes do, so threads keep their data.
        aspect = 1 if job.symmetric else 8
        for rows, columns in _tiles(result, aspect):
            if job.symmetric and columns.start < rows.start:
                result[..., rows, columns] = result[..., columns, rows].mT
                continue
            tile = job.unscaled(_cut(inputs, rows, columns), buffers)
            diagonal = job.symmetric and columns.start == rows.start
            torch.mul(
                _mirror(tile) if diagonal else tile, inputs[-1], out=result[..., rows, columns]
            )
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if _modes.needs_plain_backward(grad):
            return None, *_modes.plain_backward(ctx.job.plain, inputs, grad)
        totals = [torch.zeros_like(x) for x in inputs]
        wanted = [i for i, need in enumerate(needed) if need]
        for rows, columns in _tiles(grad):
            cuts = zip(_cut(inputs, rows, columns), needed, strict=True)
            leaves = [cut.detach().requires_grad_(need) for cut, need in cuts]
            with torch.enable_grad():
                tile = ctx.job.scaled(leaves)
            found = torch.autograd.grad(tile, [leaves[i] for i in wanted], grad[..., rows, columns])
            targets = _cut(totals, rows, columns)
            for i, part in zip(wanted, found, strict=True):
                targets[i] += part
        return None, *(total if need else None for total, need in zip(totals, needed, strict=True))
