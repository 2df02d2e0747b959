"""Where an audit, and ``validate``, get to see each operation and layer as a whole."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, NamedTuple, ParamSpec

import torch
from torch import Tensor

from .._core.callers import warn_caller
from .._core.modes import is_traced
from .._core.validation import is_validating, validate

_P = ParamSpec("_P")

_ROUNDING = 0.5  # how far short of the ball's last radius a stopped point's rounding can leave it


class Call(NamedTuple):
    """One operation or layer. Points are given with their coordinates last."""

    name: str
    manifold: Any
    run: Callable[..., Tensor]
    arguments: tuple[Any, ...]
    inputs: list[Tensor]  # the points among the arguments
    axis: int | None  # of the result's coordinates, if it holds points
    base: Tensor | None = None  # the point that the result is a tangent vector at


Watcher = Callable[[Call], Tensor]


class _Watching(threading.local):
    watcher: Watcher | None = None


_watching = _Watching()


@contextmanager
def watched_by(watcher: Watcher | None) -> Iterator[None]:
    """Hand this thread's outermost calls to ``watcher``, which must run them."""
    previous, _watching.watcher = _watching.watcher, watcher
    try:
        yield
    finally:
        _watching.watcher = previous


def is_watched() -> bool:
    return is_validating() or (_watching.watcher is not None and not is_traced())


def run_watched(call: Call) -> Tensor:
    watcher = _watching.watcher
    with watched_by(None):
        result = call.run(*call.arguments) if watcher is None else watcher(call)
        if call.axis is not None and call.name != "projx" and is_validating():
            _warn_if_stopped(call, result.movedim(call.axis, -1))
    return result


def at_last_radius(manifold: Any, radii: Tensor, dtype: torch.dtype) -> Tensor:
    least = manifold._chart.last_radius(dtype) - _ROUNDING
    return radii >= least / manifold._c_beside(radii).detach().sqrt()


def _warn_if_stopped(call: Call, points: Tensor) -> None:
    if points.is_meta:
        return
    if call.name in ("aggregate", "lorentz_attention"):  # a set has one c
        points = points.movedim(-2, 0)
    with torch.no_grad(), validate(False):
        stopped = at_last_radius(call.manifold, call.manifold.dist0(points), points.dtype)
    if count := int(stopped.sum()):
        share = (
            f"all {count:,}" if count == stopped.numel() else f"{count:,} of {stopped.numel():,}"
        )
        last = float(call.manifold.max_radius(points.dtype).min())
        warn_caller(
            f"{call.name}: {share} points reach the last radius of {points.dtype}, {last:.3g}, "
            "where results stop and keep only their direction; shorten the features, as ExpMap's "
            "max_norm does, or lower c"
        )


def watchable(
    gives: int | str | None = None, manifold: str = "manifold"
) -> Callable[[Callable[_P, Tensor]], Callable[_P, Tensor]]:
    """Make a function one step to those who watch, whatever operations it is made of.

    Args:
        gives: the axis of the result's coordinates, or the name of the argument that holds it,
            whose None means the channels. Without it, the result holds no points, and the first
            argument does, along the argument ``dim`` if there is one.
        manifold: the name of the argument that those points lie on.
    """

    def decorate(function: Callable[_P, Tensor]) -> Callable[_P, Tensor]:
        signature = inspect.signature(function)

        @wraps(function)
        def watched(*args: _P.args, **kwargs: _P.kwargs) -> Tensor:
            if not is_watched():
                return function(*args, **kwargs)
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            given = bound.arguments
            first, space = next(iter(given.values())), given[manifold]
            if not hasattr(space, "max_radius"):  # not hyperbolic, or for the function to refuse
                return function(*args, **kwargs)

            def run(*values: Any) -> Tensor:
                bound.arguments = dict(zip(given, values, strict=True))
                return function(*bound.args, **bound.kwargs)

            axis = given[gives] if isinstance(gives, str) else gives
            if isinstance(gives, str):
                like = first[0] if isinstance(first, (list, tuple)) and first else first
                axes = getattr(like, "ndim", 0)
                axis = min(1, axes - 1) if axis is None else axis
                if isinstance(axis, int) and axis >= 0:  # broadcasting may add axes in front
                    axis -= axes
            inputs = [first] if gives is None and isinstance(first, Tensor) else []
            dim = given.get("dim", -1)
            inputs = [x.movedim(dim, -1) for x in inputs if -x.dim() <= dim < x.dim()]
            return run_watched(
                Call(function.__name__, space, run, tuple(given.values()), inputs, axis)
            )

        return watched

    return decorate
