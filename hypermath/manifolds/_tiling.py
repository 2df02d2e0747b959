"""Fill an all-pairs matrix tile by tile, so that only the result is ever n x m."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _modes
from .._memory import empty
from ._pairwise import Kernel

TILE_PAIRS = 1 << 19


class _Job(NamedTuple):
    """A kernel on flat inputs: the rows' features, the columns' features, then the scale."""

    kernel: Kernel
    dtype: torch.dtype
    symmetric: bool

    def tile(self, inputs: Sequence[Tensor], smooth: bool) -> Tensor:
        half = len(inputs) // 2
        return self.kernel.tile(inputs[:half], inputs[half:-1], inputs[-1], self.dtype, smooth)

    def plain(self, *inputs: Tensor) -> Tensor:
        result = self.tile(inputs, smooth=True)
        return _mirror(result) if self.symmetric else result


def all_pairs(
    kernel: Kernel, x: Tensor, y: Tensor | None, scale: Tensor, dtype: torch.dtype
) -> Tensor:
    """``kernel`` on all pairs of rows, times ``scale``. Without y it is exactly symmetric."""
    rows = kernel.features(x, dtype)
    inputs = [*rows, *(rows if y is None else kernel.features(y, dtype)), scale]
    job = _Job(kernel, dtype, y is None)
    if not _modes.allows_custom_backward(*inputs):
        return job.plain(*inputs)
    if math.prod(_result_shape(inputs)) <= TILE_PAIRS and _modes.needs_grad(*inputs):
        return job.plain(*inputs)  # one tile: keeping its graph beats computing it twice
    result: Tensor = _Tiled.apply(job, *inputs)
    return result


def _mirror(square: Tensor) -> Tensor:
    return square.triu() + square.triu(1).mT


def _result_shape(inputs: Sequence[Tensor]) -> tuple[int, ...]:
    rows, columns = inputs[0].shape, inputs[-2].shape
    return *torch.broadcast_shapes(rows[:-2], columns[:-2]), rows[-2], columns[-2]


def _tiles(shape: Sequence[int], on_cpu: bool) -> Iterator[tuple[slice, slice]]:
    """Square tiles, stretched where one side is short. Accelerators want larger ones."""
    *batch, height, width = shape
    pairs = max(1, TILE_PAIRS * (1 if on_cpu else 64) // max(1, math.prod(batch)))
    side = math.isqrt(pairs)
    tall = pairs // max(1, width) if width < side else side
    wide = pairs // max(1, height) if height < side else side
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
        result = empty(_result_shape(inputs), inputs[0], job.dtype)
        for rows, columns in _tiles(result.shape, result.is_cpu):
            if job.symmetric and columns.start < rows.start:
                result[..., rows, columns] = result[..., columns, rows].mT
                continue
            tile = job.tile(_cut(inputs, rows, columns), smooth=False)
            diagonal = job.symmetric and columns.start == rows.start
            result[..., rows, columns] = _mirror(tile) if diagonal else tile
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if _modes.needs_plain_backward(grad):
            return None, *_modes.plain_backward(ctx.job.plain, inputs, grad)
        totals = [torch.zeros_like(x) for x in inputs]
        wanted = [i for i, need in enumerate(needed) if need]
        for rows, columns in _tiles(grad.shape, grad.is_cpu):
            cuts = zip(_cut(inputs, rows, columns), needed, strict=True)
            leaves = [cut.detach().requires_grad_(need) for cut, need in cuts]
            with torch.enable_grad():
                tile = ctx.job.tile(leaves, smooth=True)
            found = torch.autograd.grad(tile, [leaves[i] for i in wanted], grad[..., rows, columns])
            targets = _cut(totals, rows, columns)
            for i, part in zip(wanted, found, strict=True):
                targets[i] += part
        return None, *(total if need else None for total, need in zip(totals, needed, strict=True))
