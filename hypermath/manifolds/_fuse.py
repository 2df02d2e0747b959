"""A user's own row-wise function as one kernel."""

import sys
import traceback
from collections.abc import Callable
from functools import reduce, update_wrapper, wraps
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from torch import nn

from .._core import modes
from .._engine import fusing
from .._engine.tracing import NotRowWiseError
from ._watching import is_watched

_P = ParamSpec("_P")
_R = TypeVar("_R")


def fuse(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Run a row-wise function as one kernel, and its backward pass as another.

    The function may use the row-wise operations of any manifold, torch's elementwise functions, and
    sums, norms, slices and ``cat`` along the last axis. Any other call raises a ``ValueError`` that
    names it. All is computed in float64, and only the results are rounded. Tensors that it reads
    from outside, such as a learned c, get their gradients too. A module gives a module that
    holds it. See :doc:`/kernels`.

    >>> @hm.fuse
    ... def score(head, relation, tail, bias):
    ...     return bias - ball.dist2(ball.mobius_add(head, relation), tail)
    >>> score(x, y, -x, torch.tensor(10.0))
    tensor(2.6236)
    """
    if not callable(function):
        raise TypeError(f"fuse: function must be callable, got {type(function).__name__}")
    if isinstance(function, nn.Module):
        return _FusedModule(function)
    binds = isinstance(function, (FunctionType, _FusedFunction))
    return _FusedFunction(function) if binds else _Fused(function)


fuse.__module__ = "hypermath"  # as pickles name it


class _Fused:
    """A closure could not be pickled, and a model's copy would go on calling the original."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())
        self._function, self._fuser = function, fusing.Fuser()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _run(self._fuser, self._function, args, kwargs)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        module = sys.modules.get(self.__module__)
        named = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
        return name if named is self else (fuse, (self._function,))  # type: ignore[comparison-overlap]


class _FusedFunction(_Fused):
    """In a class it is a method. Torch 2.9's compiler would bind all else that has ``__get__``."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)

        @wraps(function, updated=())
        def method(*args: Any, **kwargs: Any) -> Any:  # the compiler binds only true functions
            return self(*args, **kwargs)

        self._method = method

    def __set_name__(self, owner: type, name: str) -> None:
        setattr(owner, name, self._method)  # torch 2.9's compiler cannot follow __get__

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else self._method.__get__(instance)


class _FusedModule(nn.Module):
    """It holds the module as a child, so that a model that holds this one has its parameters."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.training, self._fuser = module, module.training, fusing.Fuser()

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return _run(self._fuser, self.module, args, kwargs)

    def __reduce__(self) -> Any:
        state = self.__getstate__()
        del state["_fuser"]
        return fuse, (self.module,), state


def _run(fuser: fusing.Fuser, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if not modes.runs_kernels() or is_watched():
        return function(*args, **kwargs)
    try:
        return fuser.run(function, args, kwargs)
    except NotRowWiseError as error:
        error.call = _called_by_the_user(error) or error.call
        raise ValueError(str(error)).with_traceback(error.__traceback__) from None


def _called_by_the_user(error: Exception) -> str | None:
    """The public function of ours, such as ``cdist``, inside which the error arose."""
    name = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(("hypermath.", "torch.")):
            name = None
        elif name is None and module.startswith("hypermath.") and "._engine" not in module:
            own = frame.f_code.co_qualname
            name = None if module == __name__ or "<locals>" in own else own
    return name
