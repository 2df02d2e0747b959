"""Fill an all-pairs matrix tile by tile, so that only the result is ever P x Q, in both passes."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import modes
from .._core.memory import empty
from . import recompute

TILE_NUMBERS = 1 << 18
"""So many float64 numbers stay in a processor's cache. Accelerators take eight times as many."""


class TiledPairs(NamedTuple):
    """``function(rows, columns, c)`` gives the entries for any of the rows and the columns.

    The rows are the tensors before ``first_column``. All have the shape ``(..., P or Q, any)``.
    """

    function: Callable[..., Tensor]
    first_column: int
    dtype: torch.dtype
    symmetric: bool  # whether the rows are the columns; the result is then exactly symmetric
    numbers: float = 1  # how many the function holds at once for a pair

    def __call__(self, *tensors: Tensor) -> Tensor:
        if modes.is_transformed(*tensors) or math.prod(self.shape(tensors)) <= self.size(tensors):
            return self.whole(*tensors)
        return _Tiled.apply(self, *tensors)

    def entries(self, *tensors: Tensor) -> Tensor:
        first = self.first_column
        return self.function(tensors[:first], tensors[first:-1], tensors[-1])

    def whole(self, *tensors: Tensor) -> Tensor:
        result = self.entries(*tensors)
        return result.triu() + result.triu(1).mT if self.symmetric else result

    def shape(self, tensors: Sequence[Tensor]) -> tuple[int, ...]:
        rows, columns = tensors[0], tensors[self.first_column]
        batch = torch.broadcast_tensors(rows[..., :0, :0], columns[..., :0, :0])[0].shape[:-2]
        return *batch, rows.shape[-2], columns.shape[-2]

    def size(self, tensors: Sequence[Tensor]) -> int:
        return int(TILE_NUMBERS * (1 if tensors[0].is_cpu else 8) / self.numbers)

    def tiles(self, tensors: Sequence[Tensor]) -> Iterator["_Tile"]:
        """Squares, stretched where one side is short. If symmetric, those of the upper triangle."""
        *batch, height, width = self.shape(tensors)
        pairs = max(1, self.size(tensors) // math.prod(batch))
        tall = wide = math.isqrt(pairs)
        if not self.symmetric and min(height, width) < tall:
            tall, wide = (height, pairs // height) if height < width else (pairs // width, width)
        for top in range(0, height, tall):
            for left in range(top if self.symmetric else 0, width, wide):
                yield _Tile(self, slice(top, top + tall), slice(left, left + wide))


class _Tile(NamedTuple):
    pairs: TiledPairs
    rows: slice
    columns: slice

    def is_mirrored(self) -> bool:
        return self.pairs.symmetric and self.rows != self.columns

    def cut(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        first = self.pairs.first_column
        parts = [self.rows] * first + [self.columns] * (len(tensors) - 1 - first)
        return [*(x[..., part, :] for x, part in zip(tensors, parts)), tensors[-1]]

    def entries(self, *tensors: Tensor) -> Tensor:
        return (self.pairs.entries if self.is_mirrored() else self.pairs.whole)(*tensors)


class _Tiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pairs: TiledPairs, *tensors: Tensor) -> Tensor:
        result = empty(pairs.shape(tensors), tensors[0], pairs.dtype)
        for tile in pairs.tiles(tensors):
            entries = result[..., tile.rows, tile.columns] = tile.entries(*tile.cut(tensors))
            if tile.is_mirrored():
                result[..., tile.columns, tile.rows] = entries.mT
        ctx.pairs = pairs
        ctx.save_for_backward(*tensors)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pairs, tensors, needed = ctx.pairs, ctx.saved_tensors, ctx.needs_input_grad[1:]
        if modes.needs_plain_backward(grad):
            return None, *recompute.gradients(pairs.whole, tensors, needed, grad)
        sums = [torch.zeros_like(x) for x in tensors]
        for tile in pairs.tiles(tensors):
            part = grad[..., tile.rows, tile.columns]
            if tile.is_mirrored():
                part = part + grad[..., tile.columns, tile.rows].mT
            given = [x.detach().requires_grad_(need) for x, need in zip(tile.cut(tensors), needed)]
            found = recompute.gradients(tile.entries, given, needed, part)
            for total, gradient in zip(tile.cut(sums), found):
                if gradient is not None:
                    total += gradient
        return None, *(total if need else None for total, need in zip(sums, needed))
