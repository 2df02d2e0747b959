"""For ``torch.compile``, and all else that records calls, a formula is one custom operator."""

import ast
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from .._core import torch_private
from . import kernels, recompute
from .formula import FORMULAS, Job, program_of
from .program.batch import BatchProgram

_ARGUMENTS = "str formula, str options, ScalarType dtype, str form, Tensor[] tensors"
_library = torch.library.Library("hypermath", "DEF")
_library.define(f"kernel({_ARGUMENTS}) -> Tensor[]")
_library.define(f"kernel_backward({_ARGUMENTS}, bool[] needed, Tensor[] grads) -> Tensor[]")
_result_metadata: dict[tuple[Any, ...], list[tuple[torch.Size, torch.dtype, torch.device]]] = {}


@cache
def _job(name: str, options: str, dtype: torch.dtype, form: str) -> Job:
    return FORMULAS[name], ast.literal_eval(options), dtype, form


def _plain(names: Sequence[Any], *tensors: Tensor) -> list[Tensor]:
    formula, options, dtype, form = _job(*names)
    return formula.plain(options, dtype, tensors, form)


def _empty(x: Tensor, models: Sequence[Tensor]) -> Tensor:
    """Like x, with the strides that the compiler is promised: those that a kernel mostly gives."""
    for model in models:
        if model.dim() == x.dim() == 4 and model.shape[:-1] == x.shape[:-1] and model.shape[-1] > 1:
            if model.stride(-1) > model.stride(-2) > 0:  # an image with its channels first
                return x.new_empty(x.movedim(-1, 1).shape).movedim(1, -1).detach()
            break
    return x.new_empty(x.shape)


def _as_promised(x: Tensor, models: Sequence[Tensor], given: Sequence[Tensor]) -> Tensor:
    """An operator's result is also never one of its arguments."""
    promised = _empty(x, models)
    steps = zip(x.shape, x.stride(), promised.stride())
    fits = all(size == 1 or stride == wanted for size, stride, wanted in steps)
    if fits and not any(x.data_ptr() == argument.data_ptr() for argument in given):
        return x.as_strided(x.shape, promised.stride()).detach()
    return promised.copy_(x)


def _forward(*arguments: Any) -> list[Tensor]:
    *names, tensors = arguments
    program = program_of(_job(*names), tensors)
    found = kernels.launched(program, tensors)[: len(program.results)]
    return [_as_promised(x, tensors, tensors) for x in found]


def _fake_forward(*arguments: Any) -> list[Tensor]:
    """The compiler asks many times for each call, and the formula is slow on its tensors."""
    *names, tensors = arguments
    if all(type(size) is int for x in tensors for size in x.shape):
        key = *names, *((x.shape, x.dtype, x.device) for x in tensors)
        if key not in _result_metadata:
            _result_metadata[key] = [(x.shape, x.dtype, x.device) for x in _plain(names, *tensors)]
        found = [
            tensors[0].new_empty(shape, dtype=dtype, device=device)
            for shape, dtype, device in _result_metadata[key]
        ]
    else:
        found = _plain(names, *tensors)
    return [_empty(x, tensors) for x in found]


def _backward(*arguments: Any) -> list[Tensor]:
    *names, tensors, needed, grads = arguments
    program, kept = program_of(_job(*names), tensors), list[Tensor]()
    if isinstance(program, BatchProgram):
        steps = kernels.launch_of(program, tensors) or kernels.BatchLaunch(program, tensors)
        kept = steps(tensors)[len(program.results) :]
    found = kernels.launched(program.gradient(tuple(needed)), [*tensors, *kept, *grads])
    wanted = [x for x, need in zip(tensors, needed) if need]
    return [_as_promised(g, [x], grads) for x, g in zip(wanted, found)]


def _fake_backward(*arguments: Any) -> list[Tensor]:
    tensors, needed, grads = arguments[-3:]
    return [_empty(x.to(grads[0].device), [x]) for x, need in zip(tensors, needed) if need]


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    *ctx.names, tensors = inputs
    ctx.needed = [x.requires_grad for x in tensors]
    ctx.save_for_backward(*tensors)


def _differentiate(ctx: Any, grads: list[Tensor]) -> tuple[Any, ...]:
    tensors, needed = ctx.saved_tensors, ctx.needed
    if torch.is_grad_enabled() or any(map(torch_private.is_batched_gradient, grads)):
        found = recompute.gradients(partial(_plain, ctx.names), tensors, needed, *grads)
    else:
        given = iter(torch.ops.hypermath.kernel_backward(*ctx.names, tensors, needed, grads))
        found = [next(given) if need else None for need in needed]
    return *[None] * len(ctx.names), found


for _key in ("CPU", "CUDA"):
    _library.impl("kernel", _forward, _key)
    _library.impl("kernel_backward", _backward, _key)
torch.library.register_fake("hypermath::kernel", _fake_forward, lib=_library)
torch.library.register_fake("hypermath::kernel_backward", _fake_backward, lib=_library)
torch.library.register_autograd(
    "hypermath::kernel", _differentiate, setup_context=_save, lib=_library
)
