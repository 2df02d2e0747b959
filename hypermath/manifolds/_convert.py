"""The isometry between models."""

import torch
from torch import Tensor

from .._core.dtypes import cast, result_dtype, widen
from .._core.modes import is_traced
from .._engine.algebra import Algebra
from ._checks import check_manifold
from ._keeping import beyond_reach, require_kept
from ._manifold import Manifold
from ._watching import step

_REMEDY = (
    "convert x.double(), or to stop them at the last radius, use "
    "target.from_euclidean(source.to_euclidean(x))"
)


@step(gives=-1, manifold="target")
def convert(x: Tensor, source: Manifold, target: Manifold) -> Tensor:
    """The points of ``target`` that correspond to the points x of ``source``.

    The two are models of hyperbolic space with one curvature. The map is an isometry: it keeps
    every distance. A point beyond the target's last radius raises a ``ValueError``, or gives NaN
    where values cannot be read, as under ``torch.compile``.

    >>> hm.convert(torch.tensor([0.5, 0.0]), hm.PoincareBall(), hm.Lorentz())
    tensor([1.6667, 1.3333, 0.0000])
    """
    check_manifold("convert", "source", source, many_c=True)
    check_manifold("convert", "target", target, many_c=True)
    source._check("convert", {"x": x})
    source_c, target_c = (model._c_beside(x).detach() for model in (source, target))
    narrower = source_c.dtype if target_c.dtype == torch.float64 else target_c.dtype
    source_c, target_c = cast(source_c, narrower), cast(target_c, narrower)
    same = source_c == target_c if source_c.shape == target_c.shape else torch.tensor(False)
    readable = not is_traced() and same.is_cpu
    if readable and not same.all():
        is_single = source_c.dim() == target_c.dim() == 0
        got = f", got c={float(source_c)!r} and c={float(target_c)!r}" if is_single else ""
        raise ValueError(
            f"convert: source and target must have one curvature{got}; to change c, scale the "
            "points by sqrt(old c / new c)"
        )
    if source._chart is target._chart and not (source.store_time or target.store_time):
        result = source.proju(x, x)  # a copy, with NaN for what is no point
    else:
        dtype, c = result_dtype(x), source._algebra_at(x, "convert").c
        x = torch.broadcast_tensors(x, c)[0] if c.dim() else x
        space = source._chart.lift(Algebra(c, dtype, source.store_time), widen(x))
        result = cast(target._chart.lower(Algebra(c, dtype, target.store_time), space), dtype)
        lost = beyond_reach(target, space, dtype)
        if is_traced():
            result = result.masked_fill(lost.unsqueeze(-1), torch.nan)
        else:
            require_kept("convert", target, lost, dtype, _REMEDY)
    return result if readable else result * torch.where(same.all(), 1.0, torch.nan)
