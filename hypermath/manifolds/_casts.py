"""Stored points never stop at a last radius: a format that cannot keep them is refused."""

import math

import torch
from torch import Tensor

from .._core.dtypes import widen
from .._core.validation import validate
from .._engine.algebra import Algebra
from ._chart import Chart
from ._manifold import Manifold
from ._poincare import PoincareBall
from ._product import Product
from ._riemannian import RiemannianManifold
from ._stereographic import Stereographic
from ._unit_curvature import from_unit_space, to_unit_space
from ._watching import watched_by

# Both are distances at c = 1. They let through what rounding does at the ball's last radius.
_OVERSHOOT = 0.25  # beyond the last radius
_SHIFT = 0.5  # between a point and its cast


def beyond_reach(manifold: Manifold, space: Tensor, dtype: torch.dtype) -> Tensor:
    """Which points the model cannot hold, by their space coordinates on the hyperboloid."""
    c = manifold._c_beside(space).detach()
    return is_beyond(manifold._chart, Algebra(c, dtype), space.detach()).squeeze(-1)


def is_beyond(chart: Chart, alg: Algebra, space: Tensor) -> Tensor:
    limit = math.sinh(chart.last_radius(alg.dtype) + _OVERSHOOT)
    return (alg.square(space) > limit * limit) & space.sum(-1, True).isfinite()


def _space_of(manifold: Manifold, x: Tensor) -> Tensor:
    return manifold._chart.lift(manifold._algebra(x.dtype, x), widen(x))


def _as_ball(manifold: RiemannianManifold) -> RiemannianManifold:
    """Where a :class:`Stereographic` has a rim, the ball with the same points."""
    if isinstance(manifold, Stereographic) and manifold.k < 0:
        return PoincareBall(-manifold.k.detach())
    return manifold


def require_kept(
    operation: str, manifold: RiemannianManifold, lost: Tensor, dtype: torch.dtype, remedy: str
) -> None:
    """Raise if any of the points is ``lost``."""
    if lost.is_meta or not lost.any():
        return
    which = "the point lies"
    if lost.dim():
        first = lost.nonzero()[0].tolist()
        which = f"{int(lost.sum()):,} of {lost.numel():,} points, the first at {first}, lie"
    raise ValueError(
        f"{operation}: {which} too far out for {type(manifold).__name__} in {dtype}, where points "
        f"would move or merge; {remedy}"
    )


def require_within_reach(operation: str, manifold: RiemannianManifold, x: Tensor) -> None:
    """Raise for points of x that lie beyond the last radius of their own dtype."""
    if isinstance(manifold, Product):
        for factor, part in zip(manifold.factors, manifold.split(x), strict=True):
            require_within_reach(operation, factor, part)
    elif isinstance(model := _as_ball(manifold), Manifold):
        lost = beyond_reach(model, _space_of(model, x), x.dtype)
        require_kept(operation, manifold, lost, x.dtype, "pass them in a wider dtype")


def cast_points(
    operation: str, manifold: RiemannianManifold, x: Tensor, dtype: torch.dtype
) -> Tensor:
    """The points x as valid points in ``dtype``, or a ``ValueError`` if that cannot keep them."""
    if x.dtype == dtype or x.is_meta or type(x.detach()) is not Tensor:  # such as a shard
        return x.to(dtype)
    if isinstance(manifold, Product):
        parts = zip(manifold.factors, manifold.split(x), strict=True)
        return manifold.join(*(cast_points(operation, *part, dtype) for part in parts))
    with torch.no_grad(), validate(False), watched_by(None):
        rounded = x.to(dtype)
        exact = (rounded.to(x.dtype) == x).all(-1) & manifold.check_point(rounded)
        if exact.all():
            return rounded
        untouched, model = exact | ~manifold.check_point(x), _as_ball(manifold)
        result = torch.where(untouched.unsqueeze(-1), rounded, _mended(model, rounded, x))
        remedy = f"keep the points in {x.dtype}, and use torch.autocast for speed"
        require_kept(operation, manifold, _lost(model, x, result) & ~exact, dtype, remedy)
    return result


def _mended(manifold: RiemannianManifold, rounded: Tensor, source: Tensor) -> Tensor:
    """Valid points again, which also bear the one further rounding of an embedding's lookup."""
    x = manifold.projx(rounded)
    if not isinstance(manifold, Manifold):
        return x
    stray = ~manifold.check_point(x)
    if not manifold.store_time:  # a stored time is derived anew, and has no rim
        stray |= ~manifold.check_point(widen(x) * (1 + torch.finfo(x.dtype).eps / 2))
    x[stray] = from_unit_space(manifold, to_unit_space(manifold, source[stray]), x.dtype)
    return x


def _lost(manifold: RiemannianManifold, source: Tensor, result: Tensor) -> Tensor:
    """Which points the cast has not kept. A row that was no point has nothing to lose."""
    if not isinstance(manifold, Manifold):
        return source.isfinite().all(-1) & ~result.isfinite().all(-1)
    space = _space_of(manifold, source)
    shift = manifold.dist(widen(source), widen(result)) * manifold._c_beside(source).sqrt()
    moved = space.isfinite().all(-1) & ~((shift <= _SHIFT) & widen(result).isfinite().all(-1))
    return moved | beyond_reach(manifold, space, result.dtype)
