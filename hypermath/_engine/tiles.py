"""Fill an all-pairs matrix tile by tile, so that only the result is ever n x m."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import modes
from .._core.dtypes import cast, working_dtype
from .._core.memory import empty
from . import recompute
from .algebra import Algebra
from .forms import Kernel, Tile, pairs_shape
from .polar_gradient import PolarGradient

TILE_PAIRS = 1 << 19

KEPT_PER_COORDINATE = 2
"""With so few pairs for the inputs' size, their angles are kept. That saves a dear product."""

Features = Sequence[Sequence[Tensor]]  # of each set of points


class _Job(NamedTuple):
    """A kernel on one or two sets of points. From one, the result is exactly symmetric."""

    kernel: Kernel
    dtype: torch.dtype

    def features(self, points: Sequence[Tensor], c: Tensor, smooth: bool) -> Features:
        return [self.kernel.features(Algebra(c, self.dtype), x, smooth) for x in points]

    def scale(self, c: Tensor) -> Tensor:
        return self.kernel.unit * c.rsqrt()

    def plain(self, c: Tensor, *points: Tensor) -> Tensor:
        features, work = self.features(points, c, True), working_dtype(self.dtype)
        unscaled = self.kernel.smooth(Tile(features[0], features[-1], work))
        result = cast(unscaled * self.scale(c), work)
        return _mirror(result) if len(points) == 1 else result

    def tiles(self, features: Features, matrix: Tensor) -> Iterator[tuple[slice, slice, Tile]]:
        """For one set of points, only those that reach the upper triangle."""
        buffers: dict[str, Tensor] = {}
        symmetric, work = len(features) == 1, working_dtype(self.dtype)
        # BLAS splits a tall product by rows, as the later passes do, so threads keep their data.
        for rows, columns in _tiles(matrix, 1 if symmetric else 8):
            if not symmetric or columns.start >= rows.start:
                cuts = _cut(features[0], rows), _cut(features[-1], columns)
                yield rows, columns, Tile(*cuts, work, buffers)


def all_pairs(kernel: Kernel, algebra: Algebra, points: Sequence[Tensor], tiled: bool) -> Tensor:
    job = _Job(kernel, algebra.dtype)
    if not tiled:
        return job.plain(algebra.c, *points)
    return _Tiled.apply(job, modes.needs_grad(algebra.c, *points), algebra.c, *points)


def _mirror(square: Tensor) -> Tensor:
    return square.triu() + square.triu(1).mT


def _tiles(matrix: Tensor, aspect: int) -> Iterator[tuple[slice, slice]]:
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


def _cut(features: Sequence[Tensor], points: slice) -> list[Tensor]:
    return [feature[..., points, :] for feature in features]


def _groups(items: Sequence[Tensor], count: int) -> list[Sequence[Tensor]]:
    size = len(items) // count
    return [items[i * size : (i + 1) * size] for i in range(count)]


class _Tiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: _Job, recorded: bool, c: Tensor, *points: Tensor) -> Tensor:
        features = job.features([x.detach() for x in points], c.detach(), False)
        result = empty(pairs_shape(points[0], points[-1]), points[0], working_dtype(job.dtype))
        scale, kept = job.scale(c), list[Tensor]()
        few = result.numel() <= KEPT_PER_COORDINATE * (points[0].numel() + points[-1].numel())
        for rows, columns, tile in job.tiles(features, result):
            angles = job.kernel.angles(tile)
            if recorded and few:
                kept += [angle.clone() for angle in angles]
            value, mirrored = job.kernel.value(tile, *angles), len(points) == 1
            diagonal = mirrored and columns.start == rows.start
            torch.mul(_mirror(value) if diagonal else value, scale, out=result[..., rows, columns])
            if mirrored and not diagonal:
                result[..., columns, rows] = result[..., rows, columns].mT
        flat = [feature for own in features for feature in own]
        ctx.job, ctx.counts = job, (1 + len(points), len(flat))
        ctx.save_for_backward(c, *points, *flat, *kept)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        job, saved, needed = ctx.job, ctx.saved_tensors, ctx.needs_input_grad[2:]
        given, flat = ctx.counts
        if modes.needs_plain_backward(grad):
            return None, None, *recompute.gradients(job.plain, saved[:given], needed, grad)
        c, features = saved[0], _groups(saved[given : given + flat], given - 1)
        sums = [
            PolarGradient(own, grad, turns) for own, turns in zip(features, needed[1:], strict=True)
        ]
        weighted = _accumulate(job, features, saved[given + flat :], grad, sums, needed[0])
        scale = job.scale(c)
        by_points = [own.by_points(scale) for own in sums]
        if not needed[0]:
            return None, None, None, *by_points
        # The result is f(√c x, √c y) / √c.
        by_log_root = sum(own.by_log_scale() for own in sums) - weighted
        return None, None, (by_log_root * scale / (2 * c)).to(c), *by_points


def _accumulate(
    job: _Job,
    features: Features,
    kept: Sequence[Tensor],
    grad: Tensor,
    sums: Sequence[PolarGradient],
    weigh: bool,
) -> Tensor:
    """Add each tile's slopes to the sums. If ``weigh``, return the sum of grad times the values."""
    tiles, weighted = list(job.tiles(features, grad)), features[0][-1].new_zeros(())
    for place, (rows, columns, tile) in enumerate(tiles):
        angles = _groups(kept, len(tiles))[place] if kept else job.kernel.angles(tile)
        part = grad[..., rows, columns]
        if len(features) == 1 and columns.start > rows.start:
            part = part + grad[..., columns, rows].mT
        if weigh:
            value = job.kernel.value(tile._replace(buffers={}), *(a.clone() for a in angles))
            weighted += value.mul_(part).sum(dtype=weighted.dtype)
        by_versine, by_rows, by_columns = job.kernel.slopes(tile, part, *angles)
        if by_versine.dtype != tile.rows[0].dtype:
            by_versine = tile.buffer("product", tile.rows[0].dtype).copy_(by_versine)
        sums[0].add(rows, by_rows, by_versine, sums[-1], columns)
        sums[-1].add(columns, by_columns.mT, by_versine.mT, sums[0], rows)
    return weighted
