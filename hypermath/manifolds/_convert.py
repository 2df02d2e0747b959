"""The isometry between models."""

import torch
from torch import Tensor

from .._modes import is_traced
from ._algebra import Algebra
from ._manifold import Manifold


def check_manifold(operation: str, name: str, value: object, model: type = Manifold) -> None:
    if not isinstance(value, model):
        expected = "PoincareBall or Lorentz" if model is Manifold else model.__name__
        came = repr(value) if isinstance(value, Manifold | type) else type(value).__name__
        raise TypeError(f"{operation}: {name} must be a {expected} object, got {came}")


def convert(x: Tensor, source: Manifold, target: Manifold) -> Tensor:
    """The points of ``target`` that correspond to the points x of ``source``.

    The two must have one curvature. The map is an isometry: it keeps every distance.

    >>> hm.convert(torch.tensor([0.5, 0.0]), hm.PoincareBall(), hm.Lorentz())
    tensor([1.6667, 1.3333, 0.0000])
    """
    check_manifold("convert", "source", source)
    check_manifold("convert", "target", target)
    source_c, target_c = source.c.detach(), target.c.detach()
    same = source_c == target_c
    readable = not is_traced() and same.is_cpu
    if readable and not same:
        raise ValueError(
            f"convert: source and target must have one curvature, got c={float(source_c)!r} and "
            f"c={float(target_c)!r}; to change c, scale the points by sqrt(old c / new c)"
        )

    def formula(s: Algebra, x: Tensor) -> Tensor:
        if type(source) is type(target) and not source.store_time and not target.store_time:
            return s.output(source._where_valid(s, x, x))
        return target._lower(s, source._lift(s, x))

    result = source._run("convert", formula, {"x": x}, timed_result=target.store_time)
    return result if readable else result * torch.where(same, 1.0, torch.nan)
