"""Run a traced program as kernels, under autograd."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from .._core import modes, torch_private
from .._core.devices import device_of, is_host_number
from .cpu.launch import CpuLaunch
from .gpu.launch import GpuLaunch, has_triton
from .launch import Launch, NoKernelError, addresses_of, extents_of, is_plain
from .program.batch import BatchProgram
from .program.program import Program


class Runner(Protocol):
    """A program for tensors of one layout. It returns the results, and then what is kept."""

    @property
    def program(self) -> Program: ...

    def __call__(self, tensors: Sequence[Tensor], /) -> list[Tensor]: ...


BACKENDS: dict[str, type[Launch]] = {"cpu": CpuLaunch, "cuda": GpuLaunch}

_MOST_LAUNCHES = 4096
_WORTH_FREEING = 1 << 14  # numbers
_launches: dict[Hashable, Runner | None] = {}


def _backend(tensors: Sequence[Tensor]) -> type[Launch] | None:
    device = device_of(tensors)
    if all(is_plain(x) and (x.device == device or is_host_number(x)) for x in tensors):
        backend = BACKENDS.get(device.type)
        return backend if backend and backend.can_build() else None
    return None


def are_used(*tensors: Tensor) -> bool:
    return modes.runs_kernels(*tensors) and _backend(tensors) is not None


def are_recorded(*tensors: Tensor) -> bool:
    """Whether something that records calls can take the kernel for these tensors as one call."""
    return modes.records_kernels(*tensors) and all(
        x.is_cpu or (x.is_cuda and has_triton()) for x in tensors
    )


def launch_of(
    job: Hashable, tensors: Sequence[Tensor], trace: Callable[..., Program] | None = None
) -> Runner | None:
    """For a program, or for what ``trace(job, tensors)`` makes one of. None if no kernel suits."""
    key: tuple[Hashable, ...] = (job,)
    for x in tensors:
        key += type(x), x.is_cpu or x.device, x.dtype, x.shape, x.stride()
    try:
        return _launches[key]
    except KeyError:
        pass
    launch: Runner | None = None
    if backend := _backend(tensors):
        program: Any = job if trace is None else trace(job, tensors)
        try:
            is_batch = isinstance(program, BatchProgram)
            launch = BatchLaunch(program, tensors) if is_batch else backend(program, tensors)
        except NoKernelError as error:
            if error.for_now:
                return None
    if len(_launches) >= _MOST_LAUNCHES:
        _launches.clear()
    _launches[key] = launch
    return launch


def launched(program: Program, tensors: Sequence[Tensor]) -> list[Tensor]:
    launch = launch_of(program, tensors)
    return program.replayed(*tensors) if launch is None else launch(tensors)


class BatchLaunch:
    """The operands' layout fixes that of every value, so the launches are looked up once."""

    def __init__(self, program: BatchProgram, operands: Sequence[Tensor]) -> None:
        self.program, self._extents = program, extents_of(operands)
        self._launches: list[CpuLaunch] = []

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        steps, met = self.program.partition.steps, list[Any]()
        are_memory = addresses_of(tensors, self._extents) is not None
        known = self._launches if are_memory else []
        values, results = list(tensors), [tensors[0]] * len(self.program.results)
        for k, (program, operands, places) in enumerate(steps):
            given = [values[j] for j in operands]
            if known:
                found = known[k].at(given, list(map(Tensor.data_ptr, given)))
            else:
                met.append(launch := launch_of(program, given))
                found = program.replayed(*given) if launch is None else launch(given)
            for place, x in zip(places, found):
                results[place] = x
            values += found[len(places) :]
        if met and are_memory and all(isinstance(launch, CpuLaunch) for launch in met):
            self._launches = met
        return results + values[len(tensors) :]


def run(launch: Runner, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """The results, and perhaps more tensors after them."""
    return _apply(launch, *tensors) if modes.needs_grad(*tensors) else launch(tensors)


def run_program(program: Program, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    launch = launch_of(program, tensors) if modes.runs_kernels(*tensors) else None
    return program.replayed(*tensors) if launch is None else run(launch, tensors)


class _Kernel(torch.autograd.Function):
    """The gradient's kernel computes the forward values again, from the operands that it needs."""

    @staticmethod
    def forward(ctx: Any, launch: Runner, *tensors: Tensor) -> tuple[Tensor, ...]:
        found, count = launch(tensors), len(launch.program.results)
        program = ctx.program = launch.program
        gradient = ctx.gradient = program.gradient(ctx.needs_input_grad[1:])
        if count > 1:  # the zeros of an unused result could meet an infinite slope
            ctx.set_materialize_grads(False)
        saved = [*tensors, *found[count:]]
        for k in gradient.unread:
            if k < len(tensors) and tensors[k].numel() > _WORTH_FREEING:
                saved[k] = tensors[k].new_empty(()).expand(tensors[k].shape)
        ctx.save_for_backward(*saved)
        return tuple(found[:count])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        gradient = ctx.gradient
        if len(grads) > 1:
            unused = tuple(k for k, grad in enumerate(grads) if grad is None)
            if len(unused) == len(grads):
                return (None,) * len(ctx.needs_input_grad)
            gradient = ctx.program.gradient(ctx.needs_input_grad[1:], unused)
            grads = tuple(grad for grad in grads if grad is not None)
        given = ctx.saved_tensors + grads
        plain = torch_private.dispatch_modes() or modes.needs_plain_backward(*grads)
        found = iter(gradient.replayed(*given) if plain else launched(gradient, given))
        return tuple([next(found) if need else None for need in ctx.needs_input_grad])


_apply = super(torch.autograd.Function, _Kernel).apply  # without the layer that serves torch.func
