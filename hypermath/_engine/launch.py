"""Plan a program's run on tensors of given shapes and strides, and check those tensors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from .._core.callers import warn_caller
from .._core.checks import broadcast
from .._core.dtypes import cast
from .program.program import NO_ROWS, Program, TensorSpec
from .program.schedule import can_overwrite

_FLOATS = torch.float64, torch.float32, torch.float16, torch.bfloat16
_DTYPES = {*_FLOATS, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}

Axis = tuple[int, list[int]]
"""A size, and the stride of each operand and each written result."""


build_failures: list[Exception] = []


class NoKernelError(Exception):
    """``for_now`` if a later call may build one."""

    def __init__(self, for_now: bool = False) -> None:
        self.for_now = for_now


def report_failure(error: Exception) -> None:
    """Where a kernel cannot be had, the formula runs, and the user hears of it once."""
    if not build_failures:
        build_failures.append(error.with_traceback(None))
        cause = (str(error).strip() or repr(error)).splitlines()[-1]
        warn_caller(
            f"hypermath cannot build kernels here ({cause}), and runs formulas as tensor code in "
            "their place, which is slower; HYPERMATH_KERNELS=0 chooses that without this warning"
        )


class Strides(NamedTuple):
    """Where a tensor's rows lie. They count entries, and are 0 along a broadcast axis."""

    rows: list[int]  # along each leading axis
    column: int


class Allocation(NamedTuple):
    """The tensor that a kernel writes a result to."""

    shape: Sequence[int]
    strides: Sequence[int]
    dtype: torch.dtype
    adds: bool  # whether rows share a place, to which they are added in float64
    copies: int = 1  # if tasks add to the same place, each has a copy of its own
    lanes: int = 1  # and so may each lane


class Grid(NamedTuple):
    """Rows lie in runs of one stride, which are cut into blocks. A task is a range of blocks."""

    run: int
    blocks_in_run: int
    blocks: int
    blocks_in_task: int

    def tasks(self) -> int:
        return -(-self.blocks // self.blocks_in_task)


def grid_of(axes: Sequence[Axis], lanes: int) -> Grid:
    (run, _), *outer = axes
    in_run = -(-run // lanes)
    return Grid(run, in_run, in_run * math.prod(size for size, _ in outer), 1)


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
        described = list(zip(operands, program.operands, strict=True))
        for x, spec in described:
            if (x.dtype, x.shape[-1] if spec.has_axis else 1) != spec[:2]:
                raise RuntimeError(f"a kernel for {spec} got {x.dtype} of shape {tuple(x.shape)}")
        shapes = [_leading(x.shape, spec) for x, spec in described]
        leading = broadcast(*shapes)
        self.program, self.is_empty = program, 0 in leading
        self.extents = extents_of(operands)
        strides = [_strides(x.shape, x.stride(), spec, leading) for x, spec in described]
        # The first operands can take the results if each of their entries has a place of its own.
        targets = operands[: len(program.results)] if program.in_place else ()
        self.overwrites = bool(targets) and can_overwrite(program.schedule, len(targets))
        self.overwrites &= all(
            list(shape) == leading and _is_non_overlapping(x) for x, shape in zip(targets, shapes)
        )
        models = [
            model
            for model, spec in zip(strides, program.operands)
            if spec.width > 1 and not spec.by_column
        ]
        self.results: list[Allocation] = []
        for k, spec in enumerate(program.written):
            like = [] if spec.like in (None, NO_ROWS) else [spec.like]
            rows = shapes[like[0]] if like else leading if spec.like is None else ()
            result = _allocation(spec, rows, leading, [strides[j] for j in like] + models)
            if self.overwrites:
                result = result._replace(strides=targets[k].stride())
            self.results.append(result)
            strides.append(_strides(result.shape, result.strides, spec, leading))
        self.adds = [False] * len(operands) + [result.adds for result in self.results]
        self.specs = [
            spec._replace(dtype=torch.float64) if adds else spec
            for spec, adds in zip([*program.operands, *program.written], self.adds)
        ]
        self.is_empty |= not self.results
        if not self.is_empty:
            self._plan(operands, _axes(leading, strides), [x.column for x in strides])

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

    def _built(self, signature: Hashable, build: Callable[[], Any]) -> Any:
        """The program's kernel for a signature. Each is tried once."""
        kernels = self.program.kernels
        if signature not in kernels:
            try:
                kernels[signature] = build()
            except (MemoryError, torch.OutOfMemoryError):
                raise
            except Exception as error:  # compilers raise all kinds
                kernels[signature] = None
                report_failure(error)
        if kernels[signature] is None:
            raise NoKernelError
        return kernels[signature]

    def _divide_into_tasks(
        self, axes: Sequence[Axis], lanes: int, least: int
    ) -> tuple[Grid, list[int]]:
        """Tasks of at least so many blocks, and the strides between their copies of each tensor.

        The shapes alone decide them, and so the order of every sum over rows.
        """
        grid, task_strides = grid_of(axes, lanes), [0] * len(self.specs)
        if not any(self.adds):
            return grid, task_strides
        first, (size, strides) = len(self.program.operands), axes[-1]
        whole = grid.blocks // size if len(axes) > 1 and size >= 8 else 1
        sums = {k: result for k, result in enumerate(self.results, first) if result.adds}
        copied = [math.prod(x.shape) for k, x in sums.items() if not (whole > 1 and strides[k])]
        tasks = min(self.most_tasks, max(4, self.partial_bytes // max(1, 8 * sum(copied))))
        span = -(-max(least, -(-grid.blocks // tasks)) // whole) * whole
        grid = grid._replace(blocks_in_task=span)
        for k, result in sums.items():
            if not (len(axes) > 1 and strides[k] and span % (grid.blocks // size) == 0):
                self.results[k - first] = result._replace(copies=grid.tasks())
                task_strides[k] = math.prod(result.shape)
        return grid, task_strides

    def _finished(self, operands: Sequence[Tensor], written: list[Tensor]) -> list[Tensor]:
        results = [
            cast(_total(x), result.dtype) if result.adds else x
            for x, result in zip(written, self.results)
        ]
        for k, spec in enumerate(self.program.results):
            if spec.alias is not None:
                x = operands[spec.alias].detach()
                if spec.like is not None and x.shape != operands[spec.like].shape:
                    x = x.double().sum_to_size(operands[spec.like].shape).to(spec.dtype)
                results.insert(k, x)
        return results


def _total(partials: Tensor) -> Tensor:
    is_one = partials.shape[0] == partials.shape[-1] == 1
    return partials[0, ..., 0].detach() if is_one else partials.sum((0, -1))


def _is_non_overlapping(x: Tensor) -> bool:
    extent = 1
    for stride, size in sorted(zip(x.stride(), x.shape)):
        if size > 1 and stride < extent:
            return False
        extent += (size - 1) * stride
    return True


def addresses_of(tensors: Sequence[Any], extents: Sequence[tuple[int, int]]) -> list[int] | None:
    """None if a tensor is not its memory: it may wrap another, or stand for zeros or a negative."""
    addresses = []
    for x, (size, extent) in zip(tensors, extents):
        try:
            address, room = x.data_ptr(), x.untyped_storage().nbytes()
        except RuntimeError:
            return None
        if extent and room < x.storage_offset() * size + extent:
            raise RuntimeError("a tensor's storage has been freed, or is too small for its shape")
        if x.is_neg() or (extent and not address):
            return None
        addresses.append(address)
    return addresses


def _leading(shape: Sequence[int], spec: TensorSpec) -> Sequence[int]:
    return shape[:-1] if spec.has_axis else shape


def extents_of(tensors: Sequence[Tensor]) -> list[tuple[int, int]]:
    return [(x.dtype.itemsize, _extent(x)) for x in tensors]


def _extent(x: Tensor) -> int:
    """The bytes from a tensor's first entry to the end of its last."""
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride()))
    return (last + 1) * x.dtype.itemsize if x.numel() else 0


def _strides(
    shape: Sequence[int], strides: Sequence[int], spec: TensorSpec, leading: Sequence[int]
) -> Strides:
    rows = [0 if size == 1 else stride for size, stride in zip(_leading(shape, spec), strides)]
    return Strides([0] * (len(leading) - len(rows)) + rows, strides[-1] if spec.width > 1 else 1)


def _allocation(
    spec: TensorSpec, rows: Sequence[int], leading: Sequence[int], models: Sequence[Strides]
) -> Allocation:
    """Contiguous, unless an operand has its coordinates apart, as images with channels first do."""
    shape, adds = [*rows, spec.width], math.prod(rows) != math.prod(leading)
    order = list(range(len(shape)))
    if spec.by_column:
        order.insert(0, order.pop())
    may_follow = len(rows) == len(leading) and spec.width > 1 and not (adds or spec.by_column)
    for model in models if may_follow else ():
        strides = [*model.rows, model.column]
        if all(stride or size == 1 for size, stride in zip(shape, strides)):
            if any(0 < stride < model.column for stride in model.rows):
                order.sort(key=lambda axis: -(strides[axis] or math.inf))
            break
    steps, step = [0] * len(shape), 1
    for axis in reversed(order):
        steps[axis], step = step, step * max(1, shape[axis])
    kept = len(shape) - (not spec.has_axis)
    return Allocation(shape[:kept], steps[:kept], spec.dtype, adds)


def _axes(leading: Sequence[int], tensors: Sequence[Strides]) -> list[Axis]:
    """The size and every tensor's stride on as few axes as can be, with the run's axis first."""
    axes = [(size, [x.rows[k] for x in tensors]) for k, size in enumerate(leading) if size > 1]
    merged: list[Axis] = []
    for size, strides in reversed(axes):
        if merged and strides == [merged[-1][0] * stride for stride in merged[-1][1]]:
            merged[-1] = merged[-1][0] * size, merged[-1][1]
        else:
            merged.append((size, strides))
    if merged and merged[0][0] < 8:  # so short a run would leave most lanes empty
        merged.insert(0, merged.pop(max(range(len(merged)), key=lambda k: merged[k][0])))
    return merged or [(1, [1] * len(tensors))]
