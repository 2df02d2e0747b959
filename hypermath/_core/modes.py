"""What torch and the user are doing to the running code."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from . import torch_private


class Switch(threading.local):  # a ContextVar would break torch.compile(fullgraph=True)
    """A setting of one thread, which is off at first."""

    on = False

    @contextmanager
    def set(self, on: bool) -> Iterator[None]:
        previous, self.on = self.on, on
        try:
            yield
        finally:
            self.on = previous


def _wants_kernels() -> bool:
    setting = os.environ.get("HYPERMATH_KERNELS") or "1"
    if setting not in ("0", "1"):
        raise ValueError(f"HYPERMATH_KERNELS must be 0 or 1, got {setting!r}")
    return setting == "1"


class _Reference(Switch):
    on = not _wants_kernels()


class _Tracing(threading.local):
    trace: Any = None  # that of the row program which this thread is tracing


_reference, tracing = _Reference(), _Tracing()


@contextmanager
def reference_mode(enabled: bool = True) -> Iterator[None]:
    """Run every operation and layer as its plain formula under autograd, in this thread.

    There are then no kernels, no tiles and no advice on huge pages. The results are the same up to
    rounding, and take more time and memory. Use it to rule out a fast route when a result surprises
    you. Under checkpointing, call ``backward`` inside it too. The environment variable
    ``HYPERMATH_KERNELS=0`` does the same for a whole process.

    >>> with hm.reference_mode():
    ...     ball.dist(x, y)
    tensor(1.6807)
    """
    with _reference.set(enabled):
        yield


@contextmanager
def training_mode() -> Iterator[None]:
    """An estimator takes gradients in its own dtype, whatever mode its caller is in.

    What it makes lies on the CPU. A default device slows every call, so it is set only if need be.
    """
    on_cpu = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with (
        on_cpu,
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        yield


def is_reference() -> bool:
    return _reference.on


def is_traced() -> bool:
    """Whether values are out of reach: under compile, export, tracing or ``torch.func``."""
    return (
        torch.compiler.is_compiling()
        or tracing.trace is not None
        or torch_private.in_func_transform()
        or torch.jit.is_tracing()
    )


def is_exported() -> bool:
    """Whether the code is being recorded as a graph that another runtime may run."""
    return torch_private.is_exporting() or torch.jit.is_tracing()


def is_transformed(*tensors: Tensor) -> bool:
    """Whether anything but ordinary autograd follows these tensors: a trace, or forward mode."""
    return is_traced() or (torch_private.may_have_duals() and any(map(_is_dual, tensors)))


def _is_dual(tensor: Tensor) -> bool:
    return unpack_dual(tensor).tangent is not None


def allows_custom_backward(*tensors: Tensor) -> bool:
    """Whether to use an ``autograd.Function``, which has no ``jvp`` or ``vmap`` rule here."""
    return not (is_transformed(*tensors) or _reference.on)


def runs_kernels(*tensors: Tensor) -> bool:
    """Whether nothing has to see the calls that a kernel would replace."""
    if is_transformed(*tensors) or _reference.on:
        return False
    return not (torch_private.dispatch_modes() or torch_private.has_function_modes())


def records_kernels(*tensors: Tensor) -> bool:
    """Whether calls are recorded by something that can take a kernel as one of them."""
    if not (is_merely_compiled() or allows_custom_backward(*tensors)):
        return False
    return all(type(x) in (Tensor, torch.nn.Parameter) for x in tensors)


def is_merely_compiled() -> bool:
    """Whether ``torch.compile`` traces for one backward pass, with no export or transform."""
    if not torch.compiler.is_compiling() or is_exported() or _reference.on:
        return False
    return not (torch_private.in_func_transform() or torch_private.may_have_duals())


def is_differentiable(tensor: Tensor) -> bool:
    """Whether derivatives of any kind may be taken through this tensor."""
    return tensor.requires_grad or is_transformed(tensor)


def needs_plain_backward(*grads: Tensor) -> bool:
    """Whether this backward pass is itself differentiated or batched."""
    if torch.is_grad_enabled() or is_transformed(*grads):
        return True
    return any(map(torch_private.is_batched_gradient, grads))


def needs_grad(*tensors: Tensor) -> bool:
    for tensor in tensors:
        if tensor.requires_grad:
            return torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
    return False


def is_autocast(device: torch.device) -> bool:
    return device.type != "meta" and torch.is_autocast_enabled(device.type)


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, enabled=False) if is_autocast(device) else nullcontext()
