"""How a kernel reads and writes one tensor, for a block of rows at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from .ir import ELEMENTS, IrBuilder, constant, indices, vector

SIDE_BY_SIDE = 8
"""Rows up to this width are moved as one stretch of memory, and sorted into lanes by shuffles."""


class CpuBuffer(NamedTuple):
    """All that a kernel is compiled for about a tensor. Its strides come with each call."""

    dtype: torch.dtype
    width: int
    column_step: int | None  # the stride between coordinates, if that is 0 or 1
    repeated: bool  # whether the rows of a block are all one row
    adds: bool  # whether rows that share a place are added to it, in float64
    by_lane: bool = False  # whether such a place holds a sum for each lane
    streamed: bool = False  # whether to fetch it ahead
    dense: bool = False  # whether every block is full, and its rows lie side by side


class Block(NamedTuple):
    """Rows at one stride. Lanes from ``filled`` on hold garbage, and touch no tensor."""

    lanes: int
    filled: str


class BufferAccess:
    def __init__(
        self, code: IrBuilder, buffer: CpuBuffer, block: Block, first: str, strides: Sequence[str]
    ) -> None:
        self.code, self.buffer, self.block, self.first = code, buffer, block, first
        self.element, self.size = ELEMENTS[buffer.dtype], buffer.dtype.itemsize
        self.row_stride = strides[0]
        self.column_stride = (
            strides[1] if buffer.column_step is None else buffer.column_step * self.size
        )

    def is_narrow(self) -> bool:
        buffer = self.buffer
        return buffer.width <= SIDE_BY_SIDE and buffer.column_step == 1 and not buffer.repeated

    # Coordinates in the lanes: a stretch of one row.

    def row(self, index: str) -> str:
        return self.code.at(self.first, index, self.row_stride)

    def prefetch(self, row: str, column: str) -> None:
        """The same place in a later block. Past the tensor's end, that does nothing.

        Columns that lie apart by a power of two would evict each other from the nearest cache.
        """
        code, lanes, apart = self.code, self.block.lanes, self.buffer.column_step is None
        ahead = code.at(row, 2 * lanes if apart else lanes, self.row_stride)
        address = code.at(ahead, column, self.column_stride)
        reading, cache, data = ("i32", "0"), ("i32", "2" if apart else "3"), ("i32", "1")
        for line in range(0, lanes * self.size if apart else 1, 64):
            place = "i8*", code.at(address, line)
            code.call("void", "llvm.prefetch.p0i8", place, reading, cache, data)

    def read_stretch(self, row: str, column: str, count: int, lanes: int) -> str:
        code, address = self.code, self.code.at(row, column, self.column_stride)
        if self.buffer.column_step == 0:
            value = code.splat(lanes, code.load(self.element, address), self.element)
        else:
            kind = vector(count, self.element)
            value = code.load(kind, address)
            if count < lanes:
                value = code.shuffle(kind, value, [min(lane, count) for lane in range(lanes)])
        return code.widened(lanes, value, self.buffer.dtype)

    def write_stretch(self, row: str, column: str, count: int, lanes: int, value: str) -> None:
        code = self.code
        if self.buffer.adds:
            value = code.primitive(
                "add", lanes, self.read_stretch(row, column, count, lanes), value
            )
        value = code.rounded(lanes, value, self.buffer.dtype)
        if count < lanes:
            value = code.shuffle(vector(lanes, self.element), value, range(count))
        code.store(vector(count, self.element), value, code.at(row, column, self.column_stride))

    # Rows in the lanes: some neighbouring columns of all the block's rows.

    def read_columns(self, column: int | str, count: int = 1) -> list[str]:
        code, lanes = self.code, self.block.lanes
        address = code.at(self.first, column, self.column_stride)
        if self.buffer.repeated:
            values = [code.splat(lanes, code.load(self.element, address), self.element)]
        else:
            kind = vector(lanes * count, self.element)
            copy = code.scratch(lanes * count * self.size)
            source, rows = self._in_place_or_at(copy, address, count)
            self._copy(rows, count, address, self.row_stride, copy, count * self.size)
            whole = code.load(kind, source)
            values = [
                code.shuffle(kind, whole, range(j, lanes * count, count)) for j in range(count)
            ]
        return [code.widened(lanes, value, self.buffer.dtype) for value in values]

    def write_columns(self, column: int | str, values: Sequence[str]) -> None:
        code, lanes, count = self.code, self.block.lanes, len(values)
        address = code.at(self.first, column, self.column_stride)
        if self.buffer.repeated:
            self._add_up(address, *values)
            return
        if self.buffer.adds:
            before = self.read_columns(column, count)
            values = [code.primitive("add", lanes, *two) for two in zip(before, values)]
        copy = code.scratch(lanes * count * self.size)
        target, rows = self._in_place_or_at(copy, address, count)
        whole = self._interleaved([code.rounded(lanes, x, self.buffer.dtype) for x in values])
        code.store(vector(lanes * count, self.element), whole, target)
        self._copy(rows, count, copy, count * self.size, address, self.row_stride)

    def _in_place_or_at(self, copy: str, address: str, count: int) -> tuple[str, str]:
        """Where the columns lie without a gap, and how many rows must be copied for that."""
        code = self.code
        if count == 1 and self.buffer.dense:
            return address, "0"
        if count == 1 and self.buffer.column_step == 1 < self.buffer.width:
            return copy, self.block.filled
        dense = code.let(f"icmp eq i64 {self.row_stride}, {count * self.size}")
        full = code.let(f"icmp eq i64 {self.block.filled}, {self.block.lanes}")
        both = code.let(f"and i1 {dense}, {full}")
        rows = code.let(f"select i1 {both}, i64 0, i64 {self.block.filled}")
        return code.let(f"select i1 {both}, i8* {address}, i8* {copy}"), rows

    def _copy(
        self,
        rows: str,
        count: int,
        source: str,
        source_stride: int | str,
        target: str,
        target_stride: int | str,
    ) -> None:
        code, kind = self.code, vector(count, f"i{8 * self.size}")

        def one(row: str) -> None:
            value = code.load(kind, code.at(source, row, source_stride))
            code.store(kind, value, code.at(target, row, target_stride))

        if rows != "0":
            code.loop(0, rows, 1, one)

    def _interleaved(self, values: Sequence[str]) -> str:
        code, lanes, count = self.code, self.block.lanes, len(values)
        size, parts = lanes, list(values)
        while len(parts) > 1:
            kind, parts = vector(size, self.element), parts + ["undef"] * (len(parts) % 2)
            size *= 2
            parts = [code.shuffle(kind, a, range(size), b) for a, b in zip(parts[::2], parts[1::2])]
        picks = [j * lanes + lane for lane in range(lanes) for j in range(count)]
        return code.shuffle(vector(size, self.element), parts[0], picks)

    def _add_up(self, address: str, value: str) -> None:
        code, lanes = self.code, self.block.lanes
        count = code.splat(lanes, code.let(f"trunc i64 {self.block.filled} to i32"), "i32")
        real = code.let(f"icmp slt {vector(lanes, 'i32')} {indices(range(lanes))}, {count}")
        value = code.primitive("where", lanes, real, value, constant(lanes, 0))
        if not self.buffer.by_lane:
            value, lanes = code.pairwise_sums(value, lanes, 1), 1
        before = code.load(vector(lanes), address)
        code.store(vector(lanes), code.primitive("add", lanes, before, value), address)
