"""Run a program as machine code, on torch's own threads."""

import math
import struct
import sys
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property, partial

import torch
from torch import Tensor

from ..._core.memory import HUGE_BYTES, on_huge_pages
from ..failures import report
from ..launch import Axis, Launch, Result, addresses_of
from ..program.program import Port
from .access import SIDE_BY_SIDE, Slot
from .machine import machine, runner
from .writer import Layout, write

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
            report(error)
            return False
        return True

    @cached_property
    def is_simple(self) -> bool:
        """Whether the kernel writes the results themselves."""
        return len(self.results) == len(self.program.results) and all(
            (own.copies, own.lanes, own.dtype) == (1, 1, torch.float64)
            for own in self.results
            if own.adds
        )

    @cached_property
    def makers(self) -> list[Callable[[], Tensor]]:
        return [_maker(own, self.is_simple) for own in self.results]

    def _plan(
        self, operands: Sequence[Tensor], axes: list[Axis], column_strides: list[int]
    ) -> None:
        program, ((_, row_strides), *outer) = self.program, axes
        nodes, work = program.size
        lanes = 16 if machine().has_wide_registers and nodes <= _LONG else 8
        if not program.with_vectors and 5 * nodes <= _LONG:
            lanes *= 2  # numbers alone are one long chain, of which the processor can overlap two
        layout = _layout(self.ports, column_strides, axes, self.adds, lanes, program.with_vectors)
        hasty = nodes > 2 * _LONG and sys.platform == "linux"  # it needs a deep stack
        self.kernel = self._built(
            layout, lambda: machine().build(partial(write, program, layout), hasty)
        )
        least = -(-_THREAD_WORK // (work * lanes))
        walk, task_strides = self._share_out(axes, lanes, least)
        self.tasks, self.grain = walk.tasks(), -(-least // walk.blocks_in_task)
        sizes, words = [port.dtype.itemsize for port in self.ports], [*walk, len(outer)]
        spreads = [lanes if slot.by_lane else 1 for slot in layout.slots]
        self.results = [
            own._replace(lanes=spread)
            for own, spread in zip(self.results, spreads[len(operands) :])
        ]
        for k, (size, spread) in enumerate(zip(sizes, spreads)):
            strides = row_strides[k], column_strides[k] * spread, task_strides[k] * spread
            words += [size * stride for stride in strides]
        for count, own in outer:
            words += [count, *(size * stride for size, stride in zip(sizes, own))]
        self.pack = struct.Struct(f"{len(sizes)}Q").pack
        self.walk = struct.pack(f"{len(words)}q", *words)

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        addresses = addresses_of(operands, self.reaches)
        if addresses is None:
            return self.program.replayed(*operands)
        return self.at(operands, addresses)

    def at(self, operands: Sequence[Tensor], addresses: list[int]) -> list[Tensor]:
        """For operands that :func:`addresses_of` has checked, or that a launch has made."""
        if self.overwrites:
            results = list(operands[: len(self.results)])
        else:
            results = [make() for make in self.makers]
        addresses += map(Tensor.data_ptr, results)
        if not self.is_empty:
            runner()(0, self.tasks, self.grain, self.kernel, self.pack(*addresses) + self.walk)
        return results if self.is_simple else self._finished(operands, results)


def _maker(own: Result, is_simple: bool) -> Callable[[], Tensor]:
    if own.adds:
        shape = own.shape if is_simple else (own.copies, *own.shape, own.lanes)
        return partial(torch.zeros, tuple(shape), dtype=torch.float64, device=_CPU)
    empty = partial(torch.empty_strided, own.shape, own.strides, dtype=own.dtype, device=_CPU)
    is_huge = math.prod(own.shape) * own.dtype.itemsize >= HUGE_BYTES
    return (lambda: on_huge_pages(empty())) if is_huge else empty


def _layout(
    ports: Sequence[Port],
    column_strides: Sequence[int],
    axes: Sequence[Axis],
    adds: Sequence[bool],
    lanes: int,
    with_vectors: Collection[int],
) -> Layout:
    steps = [stride if stride <= 1 else None for stride in column_strides]
    rows_in_lanes = any(steps[k] is None for k in with_vectors)
    (run, row_strides), slots = axes[0], []
    for k, (port, step, stride) in enumerate(zip(ports, steps, row_strides)):
        repeated = not stride and (adds[k] or rows_in_lanes or port.width <= SIDE_BY_SIDE)
        by_lane = adds[k] and rows_in_lanes and not any(strides[k] for _, strides in axes)
        long = step is None or (step == 1 and port.width > 2 * SIDE_BY_SIDE)
        streamed = long and k in with_vectors and not (adds[k] or repeated)
        dense = rows_in_lanes and stride == 1 and run % lanes == 0
        step = None if by_lane else step
        slots.append(Slot(*port[:2], step, repeated, adds[k], by_lane, streamed, dense))
    return Layout(tuple(slots), lanes, rows_in_lanes)
