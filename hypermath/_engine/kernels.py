"""Run a traced program as one kernel each way, under autograd."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .._core import modes
from .._core.torch_private import dispatch_modes
from .._core.warning import warn_caller
from . import recompute
from .cpu.launch import Launch, is_plain
from .cpu.machine import BuildError, machine
from .program.program import Program

_MOST_LAUNCHES = 4096
_launches: dict[Hashable, Launch | None] = {}
_failures: list[str] = []


def can_build() -> bool:
    return not _failures and _has_machine()


@cache
def _has_machine() -> bool:
    try:
        machine()
    except (ImportError, OSError, RuntimeError) as error:
        _give_up(error)
    return not _failures


def _give_up(error: Exception) -> None:
    _failures.append(str(error))
    warn_caller(
        f"hypermath cannot build kernels here ({error}), and runs its formulas as tensor code, "
        "which is slower; set HYPERMATH_KERNELS=0 to choose that without this warning"
    )


def are_used(*tensors: Tensor) -> bool:
    return modes.runs_kernels(*tensors) and all(map(is_plain, tensors)) and can_build()


def launch_of(
    job: Hashable, tensors: Sequence[Tensor], trace: Callable[..., Program] | None = None
) -> Launch | None:
    """For a program, or for what ``trace(job, tensors)`` makes one of. None if no kernel suits."""
    key: tuple[Hashable, ...] = (job,)
    for x in tensors:
        key += type(x), x.is_cpu, x.dtype, x.shape, x.stride()
    try:
        return _launches[key]
    except KeyError:
        pass
    launch = None
    if all(map(is_plain, tensors)) and can_build():
        program: Any = job if trace is None else trace(job, tensors)
        try:
            launch = Launch(program, tensors)
        except BuildError as error:
            _give_up(error)
    if len(_launches) >= _MOST_LAUNCHES:
        _launches.clear()
    _launches[key] = launch
    return launch


def run(launch: Launch, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    return _apply(launch, *tensors) if modes.needs_grad(*tensors) else launch(tensors)


def run_program(program: Program, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    launch = launch_of(program, tensors) if modes.runs_kernels(*tensors) else None
    return program.replayed(*tensors) if launch is None else run(launch, tensors)


def gradients(
    program: Program, tensors: Sequence[Tensor], needed: tuple[bool, ...], grads: Sequence[Tensor]
) -> Sequence[Tensor | None]:
    """The gradient by each tensor, or None. The kernel computes the forward values again."""
    for grad in grads:
        if modes.needs_plain_backward(grad):
            return recompute.gradients(program.replayed, tensors, needed, *grads)
    backward, given = program.gradient(needed), (*tensors, *grads)
    launch = None if dispatch_modes() else launch_of(backward, given)
    found = iter(backward.replayed(*given) if launch is None else launch(given))
    return [next(found) if need else None for need in needed]


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, launch: Launch, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.program = launch.program
        if len(launch.results) > 1:  # the zeros of an unused result could meet an infinite slope
            ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        return tuple(launch(tensors))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        program, needed = ctx.program, ctx.needs_input_grad[1:]
        if len(grads) > 1:
            program = program.part(tuple(grad is not None for grad in grads))
            grads = tuple(grad for grad in grads if grad is not None)
            if not grads:
                return None, *[None] * len(needed)
        return None, *gradients(program, ctx.saved_tensors, needed, grads)


_apply = super(torch.autograd.Function, _Kernel).apply  # without the layer that serves torch.func
