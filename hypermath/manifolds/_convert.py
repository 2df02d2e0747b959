"""The isometry between models."""

import torch
from torch import Tensor

from .._core.dtypes import cast, result_dtype
from .._core.modes import is_traced
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from ._casts import is_beyond, require_kept
from ._chart import CHARTS
from ._checks import check_manifold
from ._manifold import Manifold
from ._watching import watchable

_REMEDY = (
    "convert x.double(), or to stop them at the last radius, use "
    "target.from_euclidean(source.to_euclidean(x))"
)


@watchable(gives=-1, manifold="target")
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
        models = source._chart.name, source.store_time, target._chart.name, target.store_time
        result, lost = _converted.results(models, dtype, (x, c))
        if not is_traced():
            require_kept("convert", target, lost.squeeze(-1) > 0, dtype, _REMEDY)
    return result if readable else result * torch.where(same.all(), 1.0, torch.nan)


@Formula
def _converted(
    dtype: torch.dtype, source: str, timed: bool, target: str, gets_time: bool, x: Tensor, c: Tensor
) -> tuple[Tensor, Tensor]:
    """The points, and 1 for each that the target cannot hold, which is NaN."""
    x, alg = torch.broadcast_tensors(x, c)[0], Algebra(c, dtype, gets_time)
    space = CHARTS[source].lift(Algebra(c, dtype, timed), x)
    lost = is_beyond(CHARTS[target], alg, space)
    return CHARTS[target].lower(alg, space).masked_fill(lost, torch.nan), lost.to(x.dtype)
