"""Plan a program's run on tensors of given shapes and strides, and check those tensors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from .._core.checks import broadcast
from .._core.dtypes import cast
from .failures import NoKernelError, report
from .program.program import NO_ROWS, Port, Program
from .program.schedule import can_overwrite

_FLOATS = torch.float64, torch.float32, torch.float16, torch.bfloat16
_DTYPES = {*_FLOATS, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}

Axis = tuple[int, list[int]]
"""A size, and the stride of each operand and each written result."""


class Place(NamedTuple):
    """Where a tensor's rows lie. Strides count entries, and are 0 along a broadcast axis."""

    strides: list[int]
    column_stride: int


class Result(NamedTuple):
    shape: Sequence[int]
    strides: Sequence[int]
    dtype: torch.dtype
    adds: bool  # whether rows share a place, to which they are added in float64
    copies: int = 1  # if tasks add to the same place, each has a copy of its own
    lanes: int = 1  # and so may each lane


class Walk(NamedTuple):
    """Rows lie in runs of one stride, which are cut into blocks. A task is a range of blocks."""

    run: int
    blocks_in_run: int
    blocks: int
    blocks_in_task: int

    def tasks(self) -> int:
        return -(-self.blocks // self.blocks_in_task)


def walk_of(axes: Sequence[Axis], lanes: int) -> Walk:
    (run, _), *outer = axes
    in_run = -(-run // lanes)
    return Walk(run, in_run, in_run * math.prod(size for size, _ in outer), 1)


def is_plain(x: Tensor) -> bool:
    """Whether a tensor is just its memory. A subclass that watches calls must see them all."""
    kind = type(x)
    watches = kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ or (
        kind is not Tensor and kind.__torch_function__ is not torch.nn.Parameter.__torch_function__
    )
    return not watches and x.layout == torch.strided and x.dtype in _DTYPES


class Launch(ABC):
    """All that follows from a program and its operands' shapes, strides and dtypes."""

    most_tasks: ClassVar[int]  # that add to one result
    partial_bytes: ClassVar[int]  # that their copies of it should take

    def __init__(self, program: Program, operands: Sequence[Tensor]) -> None:
        shapes = [
            _leading(x.shape, port) for x, port in zip(operands, program.operands, strict=True)
        ]
        for x, port in zip(operands, program.operands):
            if (x.dtype, x.shape[-1] if port.has_axis else 1) != port[:2]:
                raise RuntimeError(f"a kernel for {port} got {x.dtype} of shape {tuple(x.shape)}")
        leading = broadcast(*shapes)
        self.program, self.is_empty = program, 0 in leading
        self.reaches = reaches_of(operands)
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
        self.adds = [False] * len(operands) + [own.adds for own in self.results]
        self.ports = [
            port._replace(dtype=torch.float64) if adds else port
            for port, adds in zip([*program.operands, *program.written], self.adds)
        ]
        self.is_empty |= not self.results
        if not self.is_empty:
            self._plan(operands, _axes(leading, places), [own.column_stride for own in places])

    @staticmethod
    @abstractmethod
    def can_build() -> bool: ...

    @abstractmethod
    def _plan(
        self, operands: Sequence[Tensor], axes: list[Axis], column_strides: list[int]
    ) -> None:
        """The first axis is the run's, and the others lead from run to run, fastest first."""

    @abstractmethod
    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]: ...

    def _built(self, layout: Hashable, build: Callable[[], Any]) -> Any:
        """The program's kernel for a layout. Each is tried once."""
        kernels = self.program.kernels
        if layout not in kernels:
            try:
                kernels[layout] = build()
            except (MemoryError, torch.OutOfMemoryError):
                raise
            except Exception as error:  # compilers raise all kinds
                kernels[layout] = None
                report(error)
        if kernels[layout] is None:
            raise NoKernelError
        return kernels[layout]

    def _share_out(self, axes: Sequence[Axis], lanes: int, least: int) -> tuple[Walk, list[int]]:
        """Tasks of at least so many blocks, and the strides between their copies of each tensor.

        The shapes alone decide them, and so the order of every sum over rows.
        """
        walk, task_strides = walk_of(axes, lanes), [0] * len(self.ports)
        if not any(self.adds):
            return walk, task_strides
        first, (size, strides) = len(self.program.operands), axes[-1]
        whole = walk.blocks // size if len(axes) > 1 and size >= 8 else 1
        sums = {k: own for k, own in enumerate(self.results, first) if own.adds}
        copied = [math.prod(own.shape) for k, own in sums.items() if not (whole > 1 and strides[k])]
        tasks = min(self.most_tasks, max(4, self.partial_bytes // max(1, 8 * sum(copied))))
        span = -(-max(least, -(-walk.blocks // tasks)) // whole) * whole
        walk = walk._replace(blocks_in_task=span)
        for k, own in sums.items():
            if not (len(axes) > 1 and strides[k] and span % (walk.blocks // size) == 0):
                self.results[k - first] = own._replace(copies=walk.tasks())
                task_strides[k] = math.prod(own.shape)
        return walk, task_strides

    def _finished(self, operands: Sequence[Tensor], written: list[Tensor]) -> list[Tensor]:
        results = [
            cast(_total(x), own.dtype) if own.adds else x for x, own in zip(written, self.results)
        ]
        for k, port in enumerate(self.program.results):
            if port.alias is not None:
                x = operands[port.alias].detach()
                if port.like is not None and x.shape != operands[port.like].shape:
                    x = x.double().sum_to_size(operands[port.like].shape).to(port.dtype)
                results.insert(k, x)
        return results


def _total(partials: Tensor) -> Tensor:
    is_one = partials.shape[0] == partials.shape[-1] == 1
    return partials[0, ..., 0].detach() if is_one else partials.sum((0, -1))


def _is_apart(x: Tensor) -> bool:
    reach = 1
    for stride, size in sorted(zip(x.stride(), x.shape)):
        if size > 1 and stride < reach:
            return False
        reach += (size - 1) * stride
    return True


def addresses_of(tensors: Sequence[Any], reaches: Sequence[tuple[int, int]]) -> list[int] | None:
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


def reaches_of(tensors: Sequence[Tensor]) -> list[tuple[int, int]]:
    return [(x.dtype.itemsize, _reach(x)) for x in tensors]


def _reach(x: Tensor) -> int:
    """The bytes from a tensor's first entry to the end of its last."""
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride()))
    return (last + 1) * x.dtype.itemsize if x.numel() else 0


def _place(
    shape: Sequence[int], strides: Sequence[int], port: Port, leading: Sequence[int]
) -> Place:
    own = [0 if size == 1 else stride for size, stride in zip(_leading(shape, port), strides)]
    return Place([0] * (len(leading) - len(own)) + own, strides[-1] if port.width > 1 else 1)


def _result(
    port: Port, rows: Sequence[int], leading: Sequence[int], models: Sequence[Place]
) -> Result:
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
    return Result(shape[:kept], steps[:kept], port.dtype, adds)


def _axes(leading: Sequence[int], places: Sequence[Place]) -> list[Axis]:
    """The size and every tensor's stride on as few axes as can be, with the run's axis first."""
    axes = [
        (size, [own.strides[k] for own in places]) for k, size in enumerate(leading) if size > 1
    ]
    merged: list[Axis] = []
    for size, strides in reversed(axes):
        if merged and strides == [merged[-1][0] * stride for stride in merged[-1][1]]:
            merged[-1] = merged[-1][0] * size, merged[-1][1]
        else:
            merged.append((size, strides))
    if merged and merged[0][0] < 8:  # so short a run would leave most lanes empty
        merged.insert(0, merged.pop(max(range(len(merged)), key=lambda k: merged[k][0])))
    return merged or [(1, [1] * len(places))]
