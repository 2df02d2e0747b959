"""``layer.compile(dynamic=True)``, with one compilation for all layers of a kind.

Torch fixes the sizes of a module's parameters, and its compiler those of a convolution's weights.
So only the functions marked here are compiled, and they get the parameters as plain tensors.
"""

import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, ParamSpec

import torch
from torch import Tensor, nn

from .._core import modes, torch_private
from .._core.loading import Loadable

_P = ParamSpec("_P")


class _ActiveCompiler(threading.local):
    compiler: Callable[..., Any] | None = None


_active = _ActiveCompiler()


def compiled_once(function: Callable[_P, Tensor]) -> Callable[_P, Tensor]:
    """Mark the part of a layer that is worth compiling."""

    @wraps(function)
    def perhaps_compiled(*args: _P.args, **kwargs: _P.kwargs) -> Tensor:
        if modes.is_traced() or _active.compiler is None:
            return function(*args, **kwargs)
        plain = [x.view_as(x) if isinstance(x, nn.Parameter) else x for x in args]
        return _active.compiler(function)(*plain, **kwargs)

    return perhaps_compiled


def _call_with_compiler(compiler: Callable[..., Any], call: Any, *args: Any, **kwargs: Any) -> Any:
    if modes.is_traced():
        return call(*args, **kwargs)
    previous, _active.compiler = _active.compiler, compiler
    try:
        return call(*args, **kwargs)
    finally:
        _active.compiler = previous


class CompilesOnce(Loadable):
    """A layer whose forward pass goes through :func:`compiled_once` functions."""

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """As torch's. With ``dynamic=True``, one compilation serves this layer at every width."""
        super().compile(*args, **kwargs)
        if kwargs.get("dynamic"):
            compiler = cache(lambda function: torch.compile(function, *args, **kwargs))
            torch_private.wrap_call(self, partial(_call_with_compiler, compiler))
