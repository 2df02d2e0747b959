"""Check a manifold that is an argument, and the points that come with it."""

import copy
import math

import torch
from torch import Tensor

from .._core.arrays import Data, as_tensor
from .._core.dtypes import cast, widen, working_dtype
from .._core.modes import is_traced
from ._klein import Klein
from ._lorentz import Lorentz
from ._manifold import Manifold
from ._poincare import PoincareBall
from ._product import Product
from ._riemannian import RiemannianManifold
from ._unit_curvature import to_unit_space

_NEEDS: dict[type, str] = {
    Manifold: "a hyperbolic Manifold object, such as PoincareBall or Lorentz",
    RiemannianManifold: "a RiemannianManifold object, such as PoincareBall or Lorentz",
}


def check_manifold(
    operation: str, name: str, value: object, model: type = Manifold, *, many_c: bool = False
) -> None:
    """Unless ``many_c``, it must have one curvature for all points."""
    if not isinstance(value, model):
        expected = _NEEDS.get(model, f"a {model.__name__} object")
        came = repr(value) if isinstance(value, (Manifold, type)) else type(value).__name__
        raise TypeError(f"{operation}: {name} must be {expected}, got {came}")
    if not many_c and isinstance(value, RiemannianManifold) and value._has_many_c():
        raise ValueError(
            f"{operation}: {name} must have a single c, got {value!r}; make a manifold for each "
            "curvature, and take their points one by one"
        )


def model_for_points(operation: str, manifold: Manifold | None) -> Manifold:
    """The unit ball by default. A learnable one is copied, so that fitted points keep their c."""
    manifold = PoincareBall() if manifold is None else manifold
    check_manifold(operation, "manifold", manifold)
    return copy.deepcopy(manifold) if manifold.learnable else manifold


def as_points(
    operation: str, name: str, x: Data, manifold: RiemannianManifold, model: type = Manifold
) -> Tensor:
    """Valid points with any leading axes, on a manifold of the class ``model``."""
    check_manifold(operation, "manifold", manifold, model)
    points = as_tensor(operation, name, x)
    manifold._check_shapes(operation, {name: points})
    if not is_traced():
        manifold._require_points(operation, name, points)
    return points


def as_table(
    operation: str,
    name: str,
    x: Data,
    manifold: RiemannianManifold,
    model: type = Manifold,
    least: int = 1,
) -> Tensor:
    """:func:`as_points` with one point a row, detached."""
    points = as_points(operation, name, x, manifold, model)
    if points.dim() != 2 or len(points) < least:
        raise ValueError(
            f"{operation}: {name} must have the shape (points, coordinates) with at least {least} "
            f"{'point' if least == 1 else 'points'}, got {tuple(points.shape)}"
        )
    return points.detach()


def as_data(
    operation: str,
    name: str,
    x: Data,
    manifold: RiemannianManifold,
    model: type = Manifold,
    least: int = 1,
) -> Tensor:
    """:func:`as_table` for data to learn from, which the last radius must not have stopped."""
    points = as_table(operation, name, x, manifold, model, least)
    refuse_stopped(operation, name, points, manifold)
    return points


_GLANCED, _BLOCK = 64, 8192  # points
# A norm is tanh(radius / stretch). The second number is how far rounding moves a radius at the rim.
_RIMS = {PoincareBall: (2, 0.45), Klein: (1, 0.22)}


def refuse_stopped(operation: str, name: str, x: Tensor, manifold: RiemannianManifold) -> None:
    """Raise if most of the valid points x lie at the last radius. A few outliers may."""
    if is_traced() or x.is_meta or x.numel() < 2 * x.shape[-1]:
        return
    rows = x.detach().reshape(-1, x.shape[-1])
    if isinstance(manifold, Product):
        for factor, part in zip(manifold.factors, manifold.split(rows), strict=True):
            refuse_stopped(operation, name, part, factor)
    if not isinstance(manifold, Manifold):
        return
    glanced = rows[:: len(rows) // _GLANCED | 1]
    dtype = rows.dtype
    if isinstance(manifold, Lorentz) and _overflows(glanced):
        raise ValueError(
            f"{operation}: points in {name} lie so far beyond the last radius that their distances "
            "overflow; pull them back with projx, or standardise features before from_euclidean"
        )
    if dtype == torch.float64 and glanced.equal(glanced.float().double()):
        dtype = torch.float32  # they were made in it, and stopped at its last radius
    if not _count_stopped(glanced, manifold, dtype):
        return
    count = sum(_count_stopped(block, manifold, dtype) for block in rows.split(_BLOCK))
    if 2 * count > len(rows):
        raise ValueError(
            f"{operation}: {count:,} of the {len(rows):,} points in {name} lie at the last radius "
            f"of {dtype}, {float(manifold.max_radius(dtype)):.3g}, where results stop and keep "
            "only their direction. A row's length becomes its radius, so standardise or shorten "
            "the features before from_euclidean, or lower c"
        )


def _overflows(x: Tensor) -> bool:
    return bool(cast(x, working_dtype(x.dtype)).square().sum(-1).isinf().any())


@torch.no_grad()
def _count_stopped(x: Tensor, manifold: Manifold, dtype: torch.dtype) -> int:
    last = manifold._chart.last_radius(dtype)
    for model, (stretch, rounding) in _RIMS.items():
        if isinstance(manifold, model):
            rim = math.tanh((last - rounding) / stretch) / math.sqrt(manifold.c.item())
            return int((torch.linalg.vector_norm(widen(x), dim=-1) >= rim).sum())
    excess = torch.linalg.vector_norm(to_unit_space(manifold, x), dim=-1).asinh() - last
    # The other models hold points beyond the last radius too, and nothing stopped those.
    rounding = 2 * torch.finfo(dtype).eps * (last if dtype.itemsize > 2 else 1)
    return int((excess.abs() <= rounding).sum())
