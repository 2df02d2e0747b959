"""Every call of a private torch function, with a plain fallback for a release that lacks it."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils import _pytree

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _find(path: str, fallback: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return attrgetter(path)(torch)
    except AttributeError:
        return fallback


class _Probe(torch.autograd.Function):
    """``torch.func`` refuses a function that has no ``setup_context``."""

    @staticmethod
    def forward(ctx: Any) -> None:
        return None


def _refuses_probe() -> bool:
    try:
        _Probe.apply()
    except RuntimeError:
        return True
    return False


def _lacks_storage(tensor: Tensor) -> bool:
    try:
        tensor.untyped_storage()
    except NotImplementedError:
        return True
    return False


dispatch_modes = _find("_C._len_torch_dispatch_stack", lambda: 1)
"""How many modes see each of torch's calls, as ``make_fx`` and the counters of work do."""

_function_modes = _find("_C._len_torch_function_stack", lambda: 1)


def has_function_modes() -> bool:
    """Whether a mode may see or exchange a call's tensors. That of a default device does not."""
    if not _function_modes():
        return False
    modes = _find("overrides._get_current_function_mode_stack", lambda: [None])()
    return any(type(mode).__name__ != "DeviceContext" for mode in modes)


forward_mode_is_on = _find("_C._is_fwd_grad_enabled", lambda: True)
"""False only in inference mode, and inside the ``forward`` of an ``autograd.Function``."""

tree_flatten, tree_unflatten = _pytree.tree_flatten, _pytree.tree_unflatten

in_func_transform = _find("_C._are_functorch_transforms_active", _refuses_probe)
"""Whether a transform of ``torch.func`` is running."""

is_batched_gradient = _find("_C._functorch.is_legacy_batchedtensor", _lacks_storage)
"""Whether a gradient stands for many, as under ``is_grads_batched=True``."""

cpu_has_tf32 = _find("cpu._is_amx_fp16_supported", lambda: True)
"""Whether this processor has the instructions with which oneDNN rounds products to TF32."""

if TYPE_CHECKING:
    BatchNormBase = nn.BatchNorm1d
else:
    BatchNormBase = _find("nn.modules.batchnorm._BatchNorm", nn.BatchNorm1d)
    """The class by which torch's tools know a batch norm."""


def run_while_tracing(function: _Function) -> _Function:
    """``torch.compiler.assume_constant_result``, without its import of the whole compiler."""
    vars(function).update(_dynamo_marked_constant=True)
    return function


def is_exporting() -> bool:
    """``torch.compiler.is_exporting``, which in torch 2.9 is also true under ``torch.compile``."""
    flag = getattr(torch.compiler, "_is_exporting_flag", None)
    return torch.compiler.is_exporting() if flag is None else flag


def is_symbolic() -> bool:
    """Whether ``make_fx`` traces, or tensors are fake. No value can then be read."""
    try:
        mode, keys = attrgetter("_C._get_dispatch_mode", "_C._TorchDispatchModeKey")(torch)
        return mode(keys.PROXY) is not None or mode(keys.FAKE) is not None
    except AttributeError:
        return False


def may_have_duals() -> bool:
    """False only outside forward-mode differentiation."""
    return getattr(torch.autograd.forward_ad, "_current_level", 0) >= 0


def version(tensor: Tensor) -> object:
    """A value that stays equal only while the tensor is not changed in place."""
    return getattr(tensor, "_version", object())


def has_forward_hooks(module: nn.Module) -> bool:
    """Whether hooks run before or after the module's own ``forward``."""
    return any(hooks for name, hooks in vars(module).items() if name.startswith("_forward_"))


def is_hooked(module: nn.Module) -> bool:
    """Whether a call of this module may do more than its class's ``forward``, in either pass."""
    kinds = "forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks"
    return "forward" in vars(module) or any(getattr(module, f"_{kind}", True) for kind in kinds)


def wrap_call(module: nn.Module, wrapper: Callable[..., Any]) -> None:
    """Put ``wrapper(call, *args)`` in the place of a compiled module's call, if torch has one."""
    compiled, call = (getattr(module, name, None) for name in ("_compiled_call_impl", "_call_impl"))
    if compiled is not None and call is not None:
        vars(module).update(_compiled_call_impl=partial(wrapper, call))
