"""Run a program on tensors of given shapes and strides. Only this file hands out addresses."""

import math
import struct
import sys
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core.checks import broadcast
from ..._core.dtypes import cast
from ..._core.memory import HUGE_BYTES, on_huge_pages
from ..program.program import NO_ROWS, Port, Program
from ..program.schedule import can_overwrite
from .access import SIDE_BY_SIDE, Slot
from .machine import machine, runner
from .text import ELEMENTS
from .writer import Layout, Walk, write

_CPU = torch.device("cpu")
_THREAD_WORK = 200_000  # primitives on one coordinate, which take about ten microseconds
_LONG = 3000  # nodes, from which on the wait for a kernel counts for more than its pace
_MOST_TASKS = 64
_PARTIAL_BYTES = 1 << 21


class _Place(NamedTuple):
    """Where a tensor's rows lie. Strides count entries, and are 0 along a broadcast axis."""

    strides: list[int]
    column_stride: int


class _Result(NamedTuple):
    shape: Sequence[int]
    strides: Sequence[int]
    dtype: torch.dtype
    adds: bool
    copies: int = 1  # if tasks add to the same place, each has a copy of its own
    lanes: int = 1  # and so may each lane


def is_plain(x: Tensor) -> bool:
    """Whether a tensor is just its memory. A subclass that watches calls must see them all."""
    kind = type(x)
    watches = kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ or (
        kind is not Tensor and kind.__torch_function__ is not torch.nn.Parameter.__torch_function__
    )
    return not watches and x.is_cpu and x.layout == torch.strided and x.dtype in ELEMENTS


class Launch:
    """All that follows from a program and its operands' shapes, strides and dtypes."""

    def __init__(self, program: Program, operands: Sequence[Tensor]) -> None:
        shapes = [
            _leading(x.shape, port) for x, port in zip(operands, program.operands, strict=True)
        ]
        for x, port in zip(operands, program.operands):
            if (x.dtype, x.shape[-1] if port.has_axis else 1) != port[:2]:
                raise RuntimeError(f"a kernel for {port} got {x.dtype} of shape {tuple(x.shape)}")
        leading = broadcast(*shapes)
        self.program, self.is_empty = program, 0 in leading
        self.reaches = [(x.dtype.itemsize, _reach(x)) for x in operands]
        places = [
            _place(x.shape, x.stride(), port, leading)
            for x, port in zip(operands, program.operands)
        ]
        # The first operands can take the results if each of their entries has a place of its own.
        targets = operands[: len(program.results)] if program.in_place else ()
        self.overwrites = bool(targets) and can_overwrite(program.schedule, len(targets))
        self.overwrites &= all(
            list(own) == leading and _is_apart(x) for x, own in zip(targets, shapes)
        )
        models = [
            own
            for own, port in zip(places, program.operands)
            if port.width > 1 and not port.by_column
        ]
        self.results = []
        for k, port in enumerate(program.written):
            like = [] if port.like in (None, NO_ROWS) else [port.like]
            rows = shapes[like[0]] if like else leading if port.like is None else ()
            own = _result(port, rows, leading, [places[k] for k in like] + models)
            self.results.append(
                own._replace(strides=targets[k].stride()) if self.overwrites else own
            )
        places += [
            _place(r.shape, r.strides, p, leading) for r, p in zip(self.results, program.written)
        ]
        self.is_simple = len(program.written) == len(program.results) and not any(
            own.adds or math.prod(own.shape) * own.dtype.itemsize >= HUGE_BYTES
            for own in self.results
        )
        self.is_empty |= not self.results
        if not self.is_empty:
            self._plan(leading, places)

    def _plan(self, leading: Sequence[int], places: list[_Place]) -> None:
        program, first = self.program, len(self.program.operands)
        ports = [*program.operands, *program.written]
        adds = [False] * first + [own.adds for own in self.results]
        ports = [p._replace(dtype=torch.float64) if own else p for p, own in zip(ports, adds)]
        (run, row_strides), *outer = _axes(leading, places)
        nodes, work = program.size
        lanes = 16 if machine().has_wide_registers and nodes <= _LONG else 8
        if not program.with_vectors and 5 * nodes <= _LONG:
            lanes *= 2  # numbers alone are one long chain, of which the processor can overlap two
        layout = _layout(ports, places, row_strides, adds, lanes, program.with_vectors)
        if layout not in program.kernels:
            source = partial(write, program, layout)
            hasty = nodes > 2 * _LONG and sys.platform == "linux"  # it needs a deep stack
            program.kernels[layout] = machine().build(source, hasty)
        in_run = -(-run // layout.lanes)
        blocks = in_run * math.prod(size for size, _ in outer)
        work *= lanes
        span = self._span(blocks, outer, -(-_THREAD_WORK // work)) if any(adds) else 1
        self.kernel: Any = program.kernels[layout]
        self.tasks, self.grain = -(-blocks // span), -(-_THREAD_WORK // (work * span))
        task_strides = [0] * len(ports)
        for k, own in enumerate(self.results, first):
            apart = outer and outer[-1][1][k] and span % (blocks // outer[-1][0]) == 0
            if own.adds and not apart:
                spread = lanes if layout.slots[k].by_lane else 1
                self.results[k - first] = own._replace(copies=self.tasks, lanes=spread)
                places[k] = places[k]._replace(column_stride=places[k].column_stride * spread)
                task_strides[k] = math.prod(own.shape) * spread
        sizes = [port.dtype.itemsize for port in ports]
        words = [*Walk(run, in_run, blocks, span, len(outer))]
        for size, place, *strides in zip(sizes, places, row_strides, task_strides):
            words += [size * stride for stride in (strides[0], place.column_stride, strides[1])]
        for count, strides in outer:
            words += [count, *(size * stride for size, stride in zip(sizes, strides))]
        self.pack = struct.Struct(f"{len(ports)}Q").pack
        self.walk = struct.pack(f"{len(words)}q", *words)

    def _span(self, blocks: int, outer: Sequence[tuple[int, list[int]]], least: int) -> int:
        """The blocks of a task that adds. The shapes alone decide it, and so the sums' order."""
        first = len(self.program.operands)
        whole = blocks // outer[-1][0] if outer and outer[-1][0] >= 8 else 1
        copied = sum(
            8 * math.prod(own.shape)
            for k, own in enumerate(self.results, first)
            if own.adds and not (whole > 1 and outer[-1][1][k])
        )
        tasks = min(_MOST_TASKS, max(4, _PARTIAL_BYTES // max(1, copied)))
        return -(-max(least, -(-blocks // tasks)) // whole) * whole

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        addresses = _addresses(operands, self.reaches)
        if addresses is None:
            return self.program.replayed(*operands)
        results = []
        for k, (shape, strides, dtype, adds, copies, lanes) in enumerate(self.results):
            if self.overwrites:
                x = operands[k]
            elif adds:
                x = torch.zeros(copies, *shape, lanes, dtype=torch.float64, device=_CPU)
            else:
                x = torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)
                x = x if self.is_simple else on_huge_pages(x)
            results.append(x)
            addresses.append(x.data_ptr())
        if not self.is_empty:
            runner()(0, self.tasks, self.grain, self.kernel, self.pack(*addresses) + self.walk)
        return results if self.is_simple else self._finished(operands, results)

    def _finished(self, operands: Sequence[Tensor], written: list[Tensor]) -> list[Tensor]:
        results = [
            cast(x.sum((0, -1)), own.dtype) if own.adds else x
            for x, own in zip(written, self.results)
        ]
        for k, port in enumerate(self.program.results):
            if port.alias is not None:
                x = operands[port.alias].detach()
                if port.like is not None and x.shape != operands[port.like].shape:
                    x = x.double().sum_to_size(operands[port.like].shape).to(port.dtype)
                results.insert(k, x)
        return results


def _is_apart(x: Tensor) -> bool:
    reach = 1
    for stride, size in sorted(zip(x.stride(), x.shape)):
        if size > 1 and stride < reach:
            return False
        reach += (size - 1) * stride
    return True


def _addresses(tensors: Sequence[Any], reaches: Sequence[tuple[int, int]]) -> list[int] | None:
    """None if a tensor is not its memory: it may wrap another, or stand for zeros or a negative."""
    addresses = []
    for x, (size, reach) in zip(tensors, reaches):
        try:
            address, room = x.data_ptr(), x.untyped_storage().nbytes()
        except RuntimeError:
            return None
        if reach and room < x.storage_offset() * size + reach:
            raise RuntimeError("a tensor's storage has been freed, or is too small for its shape")
        if x.is_neg() or (reach and not address):
            return None
        addresses.append(address)
    return addresses


def _leading(shape: Sequence[int], port: Port) -> Sequence[int]:
    return shape[:-1] if port.has_axis else shape


def _reach(x: Tensor) -> int:
    """The bytes from a tensor's first entry to the end of its last."""
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride()))
    return (last + 1) * x.dtype.itemsize if x.numel() else 0


def _place(
    shape: Sequence[int], strides: Sequence[int], port: Port, leading: Sequence[int]
) -> _Place:
    own = [0 if size == 1 else stride for size, stride in zip(_leading(shape, port), strides)]
    return _Place([0] * (len(leading) - len(own)) + own, strides[-1] if port.width > 1 else 1)


def _result(
    port: Port, rows: Sequence[int], leading: Sequence[int], models: Sequence[_Place]
) -> _Result:
    """Contiguous, unless an operand has its coordinates apart, as images with channels first do."""
    shape, adds = [*rows, port.width], math.prod(rows) != math.prod(leading)
    order = list(range(len(shape)))
    if port.by_column:
        order.insert(0, order.pop())
    for model in (
        models
        if len(rows) == len(leading) and port.width > 1 and not (adds or port.by_column)
        else ()
    ):
        strides = [*model.strides, model.column_stride]
        if all(stride or size == 1 for size, stride in zip(shape, strides)):
            if any(0 < stride < model.column_stride for stride in model.strides):
                order.sort(key=lambda axis: -(strides[axis] or math.inf))
            break
    steps, step = [0] * len(shape), 1
    for axis in reversed(order):
        steps[axis], step = step, step * max(1, shape[axis])
    kept = len(shape) - (not port.has_axis)
    return _Result(shape[:kept], steps[:kept], port.dtype, adds)


def _axes(leading: Sequence[int], places: Sequence[_Place]) -> list[tuple[int, list[int]]]:
    """The size and every tensor's stride on as few axes as can be, with the run's axis first."""
    axes = [
        (size, [own.strides[k] for own in places]) for k, size in enumerate(leading) if size > 1
    ]
    merged: list[tuple[int, list[int]]] = []
    for size, strides in reversed(axes):
        if merged and strides == [merged[-1][0] * stride for stride in merged[-1][1]]:
            merged[-1] = merged[-1][0] * size, merged[-1][1]
        else:
            merged.append((size, strides))
    if merged and merged[0][0] < 8:  # so short a run would leave most lanes empty
        merged.insert(0, merged.pop(max(range(len(merged)), key=lambda k: merged[k][0])))
    return merged or [(1, [1] * len(places))]


def _layout(
    ports: Sequence[Port],
    places: Sequence[_Place],
    row_strides: Sequence[int],
    adds: Sequence[bool],
    lanes: int,
    with_vectors: Collection[int],
) -> Layout:
    steps = [own.column_stride if own.column_stride <= 1 else None for own in places]
    rows_in_lanes = any(steps[k] is None for k in with_vectors)
    slots = []
    for k, (port, step, stride) in enumerate(zip(ports, steps, row_strides)):
        repeated = not stride and (adds[k] or rows_in_lanes or port.width <= SIDE_BY_SIDE)
        by_lane = adds[k] and rows_in_lanes and port.like == NO_ROWS
        long = port.width > 2 * SIDE_BY_SIDE and step != 0 and not (adds[k] or repeated)
        step = None if by_lane else step
        slots.append(Slot(*port[:2], step, repeated, adds[k], by_lane, long and k in with_vectors))
    return Layout(tuple(slots), lanes, rows_in_lanes)
