"""Run a program as machine code, on torch's own threads."""

import math
import struct
import sys
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property, partial

import torch
from torch import Tensor

from ..._core.memory import HUGE_BYTES, on_huge_pages
from ..launch import Allocation, Axis, Launch, addresses_of, report_failure
from ..program.program import TensorSpec
from .access import SIDE_BY_SIDE, CpuBuffer
from .machine import machine, parallel_for
from .writer import CpuSignature, write

_CPU = torch.device("cpu")
_THREAD_WORK = 200_000  # primitives on one coordinate, which take about ten microseconds
_LONG = 3000  # nodes, from which on the wait for a kernel counts for more than its pace


class CpuLaunch(Launch):
    most_tasks, partial_bytes = 64, 1 << 21

    @staticmethod
    @cache
    def can_build() -> bool:
        try:
            machine()
        except (ImportError, OSError, RuntimeError) as error:
            report_failure(error)
            return False
        return True

    @cached_property
    def is_simple(self) -> bool:
        """Whether the kernel writes the results themselves."""
        return len(self.results) == len(self.program.results) and all(
            (result.copies, result.lanes, result.dtype) == (1, 1, torch.float64)
            for result in self.results
            if result.adds
        )

    @cached_property
    def allocators(self) -> list[Callable[[], Tensor]]:
        return [_allocator(result, self.is_simple) for result in self.results]

    def _plan(
        self, operands: Sequence[Tensor], axes: list[Axis], column_strides: list[int]
    ) -> None:
        program, ((_, row_strides), *outer) = self.program, axes
        nodes, work = program.size
        lanes = 16 if machine().has_wide_registers and nodes <= _LONG else 8
        if not program.with_vectors and 5 * nodes <= _LONG:
            lanes *= 2  # numbers alone are one long chain, of which the processor can overlap two
        signature = _signature(
            self.specs, column_strides, axes, self.adds, lanes, program.with_vectors
        )
        unoptimized = nodes > 2 * _LONG and sys.platform == "linux"  # it needs a deep stack
        self.kernel = self._built(
            signature, lambda: machine().build(partial(write, program, signature), unoptimized)
        )
        least = -(-_THREAD_WORK // (work * lanes))
        grid, task_strides = self._divide_into_tasks(axes, lanes, least)
        self.tasks, self.grain = grid.tasks(), -(-least // grid.blocks_in_task)
        sizes, words = [spec.dtype.itemsize for spec in self.specs], [*grid, len(outer)]
        spreads = [lanes if buffer.by_lane else 1 for buffer in signature.buffers]
        self.results = [
            result._replace(lanes=spread)
            for result, spread in zip(self.results, spreads[len(operands) :])
        ]
        for k, (size, spread) in enumerate(zip(sizes, spreads)):
            strides = row_strides[k], column_strides[k] * spread, task_strides[k] * spread
            words += [size * stride for stride in strides]
        for count, outer_strides in outer:
            words += [count, *(size * stride for size, stride in zip(sizes, outer_strides))]
        self.pack = struct.Struct(f"{len(sizes)}Q").pack
        self.words = struct.pack(f"{len(words)}q", *words)

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        addresses = addresses_of(operands, self.extents)
        if addresses is None:
            return self.program.replayed(*operands)
        return self.at(operands, addresses)

    def at(self, operands: Sequence[Tensor], addresses: list[int]) -> list[Tensor]:
        """For operands that :func:`addresses_of` has checked, or that a launch has made."""
        if self.overwrites:
            results = list(operands[: len(self.results)])
        else:
            results = [allocate() for allocate in self.allocators]
        addresses += map(Tensor.data_ptr, results)
        if not self.is_empty:
            context = self.pack(*addresses) + self.words
            parallel_for()(0, self.tasks, self.grain, self.kernel, context)
        return results if self.is_simple else self._finished(operands, results)


def _allocator(result: Allocation, is_simple: bool) -> Callable[[], Tensor]:
    if result.adds:
        shape = result.shape if is_simple else (result.copies, *result.shape, result.lanes)
        return partial(torch.zeros, tuple(shape), dtype=torch.float64, device=_CPU)
    empty = partial(
        torch.empty_strided, result.shape, result.strides, dtype=result.dtype, device=_CPU
    )
    is_huge = math.prod(result.shape) * result.dtype.itemsize >= HUGE_BYTES
    return (lambda: on_huge_pages(empty())) if is_huge else empty


def _signature(
    specs: Sequence[TensorSpec],
    column_strides: Sequence[int],
    axes: Sequence[Axis],
    adds: Sequence[bool],
    lanes: int,
    with_vectors: Collection[int],
) -> CpuSignature:
    steps = [stride if stride <= 1 else None for stride in column_strides]
    rows_in_lanes = any(steps[k] is None for k in with_vectors)
    (run, row_strides), buffers = axes[0], []
    for k, (spec, step, stride) in enumerate(zip(specs, steps, row_strides)):
        repeated = not stride and (adds[k] or rows_in_lanes or spec.width <= SIDE_BY_SIDE)
        by_lane = adds[k] and rows_in_lanes and not any(strides[k] for _, strides in axes)
        long = step is None or (step == 1 and spec.width > 2 * SIDE_BY_SIDE)
        streamed = long and k in with_vectors and not (adds[k] or repeated)
        dense = rows_in_lanes and stride == 1 and run % lanes == 0
        step = None if by_lane else step
        buffers.append(CpuBuffer(*spec[:2], step, repeated, adds[k], by_lane, streamed, dense))
    return CpuSignature(tuple(buffers), lanes, rows_in_lanes)
