"""What the library's other parts may ask of a manifold, beyond its methods. It is not public."""

import copy

import torch
from torch import Tensor

from .._core.arrays import Data, as_tensor
from .._core.dtypes import cast, wide_dtype, working_dtype
from .._core.modes import is_traced
from . import _operations as ops
from ._aggregation import centroids, edge_spreads
from ._arguments import as_weights, require_weights
from ._chart import CHARTS
from ._checks import check_manifold
from ._curvature import flaws
from ._far_sums import all_distances
from ._keeping import cast_points, require_within_reach
from ._linear_maps import turned
from ._lorentz import Lorentz
from ._manifold import Manifold
from ._poincare import PoincareBall
from ._rescaling import (
    from_unit_manifold,
    from_unit_space,
    keeps_points_valid,
    to_unit_manifold,
    to_unit_space,
    unit_manifold,
)
from ._riemannian import RiemannianManifold
from ._steps import Steps, chart_of_steps, steps_in_chart, steps_on
from ._stopped import refuse_stopped
from ._sums import centroids_of_means, centroids_of_sums, summands
from ._watching import Call, at_last_radius, is_watched, step, watched_by
from ._zoom import at_any_scale, zoom_for, zoomed

__all__ = [
    "CHARTS",
    "UNIT",
    "Call",
    "Steps",
    "all_distances",
    "as_data",
    "as_points",
    "as_table",
    "as_weights",
    "at_any_scale",
    "at_last_radius",
    "cast_points",
    "centroids",
    "centroids_of_means",
    "centroids_of_sums",
    "chart_of",
    "chart_of_steps",
    "check_manifold",
    "check_points",
    "check_shapes",
    "curvature_beside",
    "dimension_of",
    "edge_spreads",
    "flaws",
    "from_unit_manifold",
    "from_unit_space",
    "is_watched",
    "keeps_points_valid",
    "lift",
    "log_at_origin",
    "lower",
    "model_for_points",
    "origin_scale",
    "refuse_stopped",
    "require_c",
    "require_points",
    "require_weights",
    "require_within_reach",
    "step",
    "steps_in_chart",
    "steps_on",
    "summands",
    "to_unit_manifold",
    "to_unit_space",
    "turned",
    "unit_manifold",
    "watched_by",
    "zoom_for",
    "zoomed",
]

UNIT = Lorentz(store_time=False)
"""The model that statistics and estimators compute in, whatever model their data comes in."""


def model_for_points(operation: str, manifold: Manifold | None) -> Manifold:
    """The unit ball by default. A learnable one is copied, so that fitted points keep their c."""
    manifold = PoincareBall() if manifold is None else manifold
    check_manifold(operation, "manifold", manifold)
    return copy.deepcopy(manifold) if manifold.learnable else manifold


def check_shapes(operation: str, manifold: RiemannianManifold, **points: Tensor) -> None:
    manifold._check_shapes(operation, points)


def check_points(operation: str, manifold: RiemannianManifold, **points: Tensor) -> None:
    """Check shapes, and values too inside ``validate``."""
    manifold._check(operation, points)


def require_c(operation: str, manifold: Manifold) -> None:
    """Raise a ``ValueError`` for an entry of a tensor c that is not positive and finite."""
    manifold._require_c(operation)


def require_points(operation: str, name: str, x: Tensor, manifold: RiemannianManifold) -> None:
    """Raise a ``ValueError`` for the first point that is not valid."""
    manifold._require_points(operation, name, x)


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


def curvature_beside(manifold: Manifold, x: Tensor) -> Tensor:
    """``manifold.c``, on a device and in a dtype that suit x."""
    return cast(manifold._c_beside(x), wide_dtype(x.device))


def dimension_of(manifold: RiemannianManifold, x: Tensor) -> int:
    return manifold._dimension(x.shape[-1])


def chart_of(manifold: Manifold) -> str:
    """Its key in ``CHARTS``, which a formula can take as an option."""
    return manifold._chart.name


def origin_scale(manifold: Manifold) -> float:
    """The length of a unit coordinate vector at the origin."""
    return manifold._chart.origin_scale


def log_at_origin(manifold: Manifold, x: Tensor, y: Tensor) -> Tensor:
    """``to_euclidean`` of (-x) ⊕ y, which here may lie beyond the last radius."""
    return manifold._run(ops.LOG_AT_ORIGIN, x, y)


def lift(manifold: Manifold, x: Tensor) -> Tensor:
    """The hyperboloid's space coordinates at the same c, in the dtype that x is computed in."""
    x = cast(x, working_dtype(x.dtype))
    return manifold._chart.lift(manifold._algebra(x.dtype, x), x)


def lower(manifold: Manifold, z: Tensor, dtype: torch.dtype) -> Tensor:
    """The inverse of :func:`lift`, stored as ``dtype``."""
    return cast(manifold._chart.lower(manifold._algebra(dtype, z), z), dtype)
