"""Who is calling. A tensor has no other way to learn its module or optimizer but global hooks."""

import inspect
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator
from itertools import takewhile
from types import FrameType
from typing import Any, TypeVar

import torch

_Owner = TypeVar("_Owner")


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    frame = frame and frame.f_back  # a frame that holds itself would keep its callers' tensors
    while frame is not None:
        yield frame
        frame = frame.f_back


def running(kind: type[_Owner], methods: Collection[str]) -> _Owner | None:
    """The innermost instance of ``kind`` that is running one of these methods."""
    for frame in _frames():
        if frame.f_code.co_name in methods and isinstance(own := frame.f_locals.get("self"), kind):
            return own
    return None


def locals_of(function: str) -> dict[str, Any] | None:
    """The variables of the innermost running function of this name, if there is one."""
    return next((dict(f.f_locals) for f in _frames() if f.f_code.co_name == function), None)


def is_called_from(package: str) -> bool:
    return any(f.f_globals.get("__name__", "").startswith(f"{package}.") for f in _frames())


def uncompiled(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """``torch.compiler.disable``, without its import of the whole compiler."""
    disabled = None

    def call(argument: Any) -> Any:
        nonlocal disabled
        if disabled is None and "torch._dynamo" in sys.modules:
            disabled = torch.compiler.disable(function)
        return function(argument) if disabled is None else disabled(argument)

    return call


def warn_caller(message: str) -> None:
    """Give a ``RuntimeWarning`` at the nearest code that is neither ours nor torch's."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    inside = list(takewhile(lambda name: name.startswith(("hypermath.", "torch.")), modules))
    warnings.warn(message, RuntimeWarning, stacklevel=len(inside) + 1)
