"""Refuse a set of points that the last radius has stopped, as it does raw rows of features."""

import math

import torch
from torch import Tensor

from .._core.dtypes import cast, widen, working_dtype
from .._core.modes import is_traced
from ._klein import Klein
from ._lorentz import Lorentz
from ._manifold import Manifold
from ._poincare import PoincareBall
from ._product import Product
from ._rescaling import to_unit_space
from ._riemannian import RiemannianManifold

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
