"""Fill an all-pairs matrix tile by tile, so that only the result is ever n x m."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, working_dtype
from .._core.memory import empty
from . import recompute
from .algebra import Algebra, Tile, pairs_shape
from .op import Kernel

TILE_PAIRS = 1 << 19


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

    def scaled(self, *inputs: Tensor) -> Tensor:
        return cast(self.unscaled(inputs) * inputs[-1], self.dtype)

    def plain(self, *inputs: Tensor) -> Tensor:
        result = self.scaled(*inputs)
        return _mirror(result) if self.symmetric else result


def all_pairs(kernel: Kernel, algebra: Algebra, points: Sequence[Tensor], tiled: bool) -> Tensor:
    """The kernel on all pairs from two sets of points. From one set, it is exactly symmetric."""
    features = [kernel.features(algebra, x) for x in points]
    inputs = [*features[0], *features[-1], kernel.unit * algebra.c.rsqrt()]
    job = _Job(kernel.value, working_dtype(algebra.dtype), symmetric=len(points) == 1)
    return _Tiled.apply(job, *inputs) if tiled else job.plain(*inputs)


def _mirror(square: Tensor) -> Tensor:
    return square.triu() + square.triu(1).mT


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
        result = empty(pairs_shape(inputs[0], inputs[-2]), inputs[0], job.dtype)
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
        if modes.needs_plain_backward(grad):
            return None, *recompute.gradients(ctx.job.plain, inputs, needed, grad)
        totals = [torch.zeros_like(x) for x in inputs]
        for rows, columns in _tiles(grad):
            cuts = zip(_cut(inputs, rows, columns), needed, strict=True)
            leaves = [cut.detach().requires_grad_(need) for cut, need in cuts]
            found = recompute.gradients(ctx.job.scaled, leaves, needed, grad[..., rows, columns])
            for target, part in zip(_cut(totals, rows, columns), found, strict=True):
                if part is not None:
                    target += part
        return None, *(total if need else None for total, need in zip(totals, needed, strict=True))
