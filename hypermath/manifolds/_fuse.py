"""A user's own row-wise function as one kernel."""

import traceback
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from .._core import modes
from .._engine import fusing
from .._engine.tracing import NotRowWiseError
from ._watching import is_watched

_P, _R = ParamSpec("_P"), TypeVar("_R")


def fuse(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Run a row-wise function as one kernel, and its backward pass as another.

    The function may use the row-wise operations of any manifold, torch's elementwise functions, and
    sums, norms, slices and ``cat`` along the last axis. Any other call raises a ``ValueError`` that
    names it. All is computed in float64, and only the results are rounded. Tensors that it reads
    from outside, such as a learned c, get their gradients too. See :doc:`/kernels`.

    >>> @hm.fuse
    ... def score(head, relation, tail, bias):
    ...     return bias - ball.dist2(ball.mobius_add(head, relation), tail)
    >>> score(x, y, -x, torch.tensor(10.0))
    tensor(1.5286)
    """
    if not callable(function):
        raise TypeError(f"fuse: function must be callable, got {type(function).__name__}")

    @wraps(function, updated=())
    def fused(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if not modes.runs_kernels() or is_watched():
            return function(*args, **kwargs)
        try:
            return fuser.run(function, args, kwargs)
        except NotRowWiseError as error:
            error.call = _called_by_the_user(error) or error.call
            raise

    fuser = fusing.Fuser()
    return fused


def _called_by_the_user(error: Exception) -> str | None:
    """The public function of ours, such as ``cdist``, inside which the error arose."""
    name = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(("hypermath.", "torch.")):
            name = None
        elif name is None and module.startswith("hypermath.") and "._engine" not in module:
            name = frame.f_code.co_qualname if module != __name__ else None
    return name
