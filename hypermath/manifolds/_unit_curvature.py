"""Points that are kept at c = 1, so that they stay valid while c is learned.

A curvature that may pass through 0 has no such scale, so its points are kept as their features.
"""

import torch
from torch import Tensor

from .._core.dtypes import cast, result_dtype, wide_dtype, widen, working_dtype
from .._core.modes import is_transformed
from .._core.scalars import over, with_value
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._geometry.hyperboloid import time_of
from ._chart import CHARTS
from ._euclidean import Euclidean
from ._halfspace import HalfSpace
from ._lorentz import Lorentz
from ._manifold import Manifold
from ._operations import FROM_SPACE
from ._product import Product
from ._riemannian import RiemannianManifold
from ._stereographic import Stereographic

UNIT = Lorentz(store_time=False)
"""The model that statistics and estimators compute in, whatever model their data comes in."""


def keeps_points_valid(manifold: RiemannianManifold) -> bool:
    """Whether stored points stay on the manifold while its c is learned."""
    if isinstance(manifold, Product):
        return all(map(keeps_points_valid, manifold.factors))
    if isinstance(manifold, Stereographic):
        return not manifold.learnable
    if not isinstance(manifold, Manifold) or not manifold.learnable:
        return True
    return (
        not manifold.store_time
        if isinstance(manifold, Lorentz)
        else isinstance(manifold, HalfSpace)
    )


def unit_manifold(manifold: RiemannianManifold) -> RiemannianManifold:
    """The same manifold with c fixed at 1, wherever it has a c."""
    if isinstance(manifold, Product):
        units = map(unit_manifold, manifold.factors)
        return Product(*zip(units, manifold.dimensions, strict=True))
    if not isinstance(manifold, Manifold):
        return Euclidean() if isinstance(manifold, Stereographic) else manifold
    unit: Manifold = manifold._model_class()()  # a user's subclass may take other arguments
    unit.store_time = manifold.store_time
    return unit


def from_unit_manifold(manifold: RiemannianManifold, x: Tensor) -> Tensor:
    """The points of ``manifold`` that the points x of its :func:`unit_manifold` stand for."""
    if isinstance(manifold, Product):
        return manifold.join(*map(from_unit_manifold, manifold.factors, manifold.split(x)))
    if isinstance(manifold, Stereographic):
        return manifold.from_euclidean(x)
    if isinstance(manifold, Euclidean):
        return cast(x, result_dtype(x))
    if not isinstance(manifold, Manifold):  # a weight average leaves its rows off the manifold
        x, rows = cast(x, result_dtype(x)), x.detach()
        valid = manifold.check_point(rows).unsqueeze(-1)
        return with_value(x, cast(torch.where(valid, rows, manifold.projx(rows)), x.dtype))
    root_c = manifold._c_beside(x).sqrt()
    scaled = widen(x) / root_c
    return cast(_retimed(scaled, root_c) if manifold.store_time else scaled, result_dtype(x))


def _retimed(x: Tensor, root_c: Tensor) -> Tensor:
    """Derive the time's value anew, in place if it can be: a weight average leaves it too large."""
    time, space = x.detach().split_with_sizes([1, x.shape[-1] - 1], -1)
    if is_transformed(x):
        derived = time_of((space * space).sum(-1, True), root_c * root_c)
        return with_value(x, torch.cat([derived, space], -1))
    norm = torch.linalg.vector_norm(space, dim=-1, keepdim=True)
    torch.hypot(norm, root_c.detach().reciprocal(), out=time)
    return x


def to_unit_manifold(manifold: RiemannianManifold, x: Tensor) -> Tensor:
    """The inverse of :func:`from_unit_manifold`."""
    if isinstance(manifold, Product):
        return manifold.join(*map(to_unit_manifold, manifold.factors, manifold.split(x)))
    if not isinstance(manifold, Manifold):
        return manifold.to_euclidean(x) if isinstance(manifold, Stereographic) else x
    space = to_unit_space(manifold, x)
    alg = Algebra(space.new_ones(()), x.dtype, manifold.store_time)
    return cast(manifold._chart.lower(alg, space), x.dtype)


def to_unit_space(manifold: Manifold, x: Tensor) -> Tensor:
    """Space coordinates on the hyperboloid of c = 1, in the widest dtype."""
    options = manifold._chart.name, manifold.store_time
    return _UNIT_SPACE(options, wide_dtype(x.device), (x, manifold._c_beside(x)))


def _unit_space(dtype: torch.dtype, chart: str, timed: bool, x: Tensor, c: Tensor) -> Tensor:
    return CHARTS[chart].lift(Algebra(c, dtype, timed), x) * c.sqrt()


_UNIT_SPACE = Formula(_unit_space)


def from_unit_space(manifold: Manifold, z: Tensor, dtype: torch.dtype) -> Tensor:
    """The inverse of :func:`to_unit_space`, stored as ``dtype``."""
    alg, c = manifold._algebra(dtype, z), manifold._c_or_number()
    z = over(z, (alg.c if isinstance(c, Tensor) else c) ** 0.5)
    if z.dtype == dtype == working_dtype(dtype) and manifold._chart.name in FROM_SPACE.formulas:
        return manifold._compute(FROM_SPACE, [z])
    return cast(manifold._chart.lower(alg, z), dtype)
