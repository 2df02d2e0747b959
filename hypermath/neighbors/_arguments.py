"""Check what a search is given."""

from torch import Tensor

from .._core.arrays import Data, as_tensor_beside
from .._core.checks import check_count
from .._core.modes import is_traced
from ..manifolds import RiemannianManifold
from ..manifolds._checks import check_manifold, refuse_stopped
from ._ranking import POINT_BLOCK


def as_shaped(
    operation: str, name: str, x: Data, manifold: RiemannianManifold, other: object = None
) -> Tensor:
    check_manifold(operation, "manifold", manifold, RiemannianManifold)
    points = as_tensor_beside(operation, name, x, other)
    manifold._check_shapes(operation, {name: points})
    return points


def as_valid(
    operation: str, name: str, x: Data, manifold: RiemannianManifold, other: object = None
) -> Tensor:
    """Checked in blocks, since a check of all at once takes several times their memory."""
    points = as_shaped(operation, name, x, manifold, other)
    if not (is_traced() or points.is_meta):
        blocks = points.detach().reshape(-1, points.shape[-1]).split(POINT_BLOCK)
        if not all(is_valid(block, manifold) for block in blocks):
            manifold._require_points(operation, name, points)
        refuse_stopped(operation, name, points, manifold)
    return points


def as_indexed_points(operation: str, points: Data, manifold: RiemannianManifold) -> Tensor:
    table = as_valid(operation, "points", points, manifold)
    if table.dim() != 2 or not len(table):
        raise ValueError(
            f"{operation}: points must have the shape (count, coordinates) with at least 1 point, "
            f"got {tuple(table.shape)}"
        )
    return table


def is_valid(points: Tensor, manifold: RiemannianManifold) -> bool:
    return bool(points.isfinite().all() and manifold.check_point(points).all())


def check_sizes(operation: str, queries: Tensor, points: Tensor, k: int) -> int:
    if points.dim() != 2 or points.shape[-1] != queries.shape[-1]:
        raise ValueError(
            f"{operation}: points must have the shape (count, {queries.shape[-1]}) to match "
            f"queries, got {tuple(points.shape)}"
        )
    if check_count(operation, "k", k) > len(points):
        raise ValueError(
            f"{operation}: k must be at most the number of points, {len(points)}; got {k}"
        )
    return int(k)
