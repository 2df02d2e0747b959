"""Search through another library's inner-product index, and rescore what it finds."""

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import Data, as_tensor, beside
from .._core.dtypes import cast, result_dtype, widen, working_dtype
from .._engine.formula import Formula
from .._geometry.hyperboloid import time_of
from ..manifolds import Manifold, RiemannianManifold
from ..manifolds._checks import check_manifold, refuse_stopped
from ..manifolds._unit_curvature import to_unit_space
from ._arguments import as_shaped, as_valid, check_sizes, is_valid
from ._ranking import POINT_BLOCK, among_candidates


def inner_product_keys(x: Data, manifold: Manifold) -> Tensor:
    """What to store in an inner-product index, such as FAISS's or a vector database's.

    These are the hyperboloid's n space coordinates and then its time, without a gradient and in at
    least float32. Their product with :func:`inner_product_queries` is -cosh(√c d) / c, which is
    greatest for the nearest point. It cancels far out, so :func:`rescore` what the index finds.

    >>> hm.neighbors.inner_product_keys(torch.tensor([0.5, 0.0]), hm.PoincareBall())
    tensor([1.3333, 0.0000, 1.6667])
    """
    return _ambient("inner_product_keys", x, manifold, 1)


def inner_product_queries(x: Data, manifold: Manifold) -> Tensor:
    """What to ask an index of :func:`inner_product_keys`: the same, with the time negated.

    >>> hm.neighbors.inner_product_queries(torch.tensor([0.5, 0.0]), hm.PoincareBall())
    tensor([ 1.3333,  0.0000, -1.6667])
    """
    return _ambient("inner_product_queries", x, manifold, -1)


@torch.no_grad()
def _ambient(operation: str, x: Data, manifold: Manifold, sign: int) -> Tensor:
    check_manifold(operation, "manifold", manifold)
    points = as_valid(operation, "x", x, manifold)
    c, dtype = widen(manifold._c_beside(points)), working_dtype(points.dtype)
    blocks = [
        _KEY((sign,), dtype, (to_unit_space(manifold, block), c))
        for block in points.reshape(-1, points.shape[-1]).split(POINT_BLOCK)
    ]
    return torch.cat(blocks).reshape(*points.shape[:-1], blocks[0].shape[-1])


def _key(dtype: torch.dtype, sign: int, z: Tensor, c: Tensor) -> Tensor:
    return torch.cat([z, sign * time_of(z.square().sum(-1, keepdim=True))], -1) / c.sqrt()


_KEY = Formula(_key)


def rescore(
    queries: Data, points: Data, manifold: RiemannianManifold, k: int, candidates: Data
) -> tuple[Tensor, Tensor]:
    """:func:`knn` among each query's own candidates, by float64 distances and without a gradient.

    Args:
        candidates: indices into ``points``, of shape ``(..., m)`` with m at least k. A repeated one
            counts once, and -1, which FAISS gives where it finds too few, not at all. If fewer than
            k are left, the result ends in the index -1 at an infinite distance.

    >>> points = torch.tensor([[0.0, 0.0], [0.5, 0.0], [0.9, 0.0]])
    >>> hm.neighbors.rescore(points[1], points, hm.PoincareBall(), 2, candidates=[2, -1, 0])
    (tensor([1.0986, 1.8458]), tensor([0, 2]))
    """
    queries = as_valid("rescore", "queries", queries, manifold, points)
    if isinstance(points, np.ndarray) and points.flags.carray and points.dtype in ("f4", "f8"):
        points = torch.from_numpy(points)  # it is only read, and a copy would outlast the rescoring
    points = as_shaped("rescore", "points", points, manifold)
    k, rows = check_sizes("rescore", queries, points, k), _as_rows(candidates, len(points))
    if rows.shape[:-1] != queries.shape[:-1] or not rows.dim() or rows.shape[-1] < k:
        raise ValueError(
            f"rescore: candidates must have at least k = {k} indices for each of the queries of "
            f"shape {tuple(queries.shape)}, got shape {tuple(rows.shape)}"
        )
    rows = rows.reshape(-1, rows.shape[-1]).to(points.device)
    used = rows[rows >= 0].unique().split(POINT_BLOCK)  # to check all would outlast a full search
    if not all(is_valid(points.detach()[block], manifold) for block in used):
        manifold._require_points("rescore", "points", points)
    refuse_stopped("rescore", "points", points, manifold)
    distances, rows = among_candidates(
        beside(queries, points).reshape(-1, points.shape[1]), points, manifold, k, rows
    )
    distances, shape = cast(distances, result_dtype(queries, points)), (*queries.shape[:-1], k)
    return beside(distances, queries).reshape(shape), beside(rows, queries).reshape(shape)


def _as_rows(candidates: Data, count: int) -> Tensor:
    rows = as_tensor("rescore", "candidates", candidates)
    if rows.is_floating_point() or rows.dtype == torch.bool:
        raise TypeError(f"rescore: candidates must be integer indices, got {rows.dtype}")
    rows = rows.long()
    if len(stray := rows[(rows < -1) | (rows >= count)]):
        raise ValueError(
            f"rescore: candidates must be -1 or indices of the {count} points, got {int(stray[0])}"
        )
    return rows
