"""Every call of a private torch function, with a plain fallback for a release that lacks it."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn


def _find(path: str, fallback: Callable[..., bool]) -> Callable[..., bool]:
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


in_func_transform = _find("_C._are_functorch_transforms_active", _refuses_probe)
"""Whether a transform of ``torch.func`` is running."""

is_batched_gradient = _find("_C._functorch.is_legacy_batchedtensor", _lacks_storage)
"""Whether a gradient stands for many, as under ``is_grads_batched=True``."""


def version(tensor: Tensor) -> object:
    """A value that stays equal only while the tensor is not changed in place."""
    return getattr(tensor, "_version", object())


def has_forward_hooks(module: nn.Module) -> bool:
    """Whether hooks run before or after the module's own ``forward``."""
    return any(hooks for name, hooks in vars(module).items() if name.startswith("_forward_"))
