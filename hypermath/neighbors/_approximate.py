"""Search through another library's indexes, and rescore what they find."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import Data, as_tensor, beside
from .._core.dtypes import cast, result_dtype, working_dtype
from .._core.memory import joined
from .._engine.formula import Formula
from .._geometry.hyperboloid import time_of
from ..manifolds import Manifold, RiemannianManifold
from ..manifolds._checks import check_manifold, refuse_stopped
from ..manifolds._unit_curvature import to_unit_space
from ._arguments import as_indexed_points, as_shaped, as_valid, check_sizes, is_valid
from ._ranking import POINT_BLOCK, QUERY_BLOCK, Neighbours, among_candidates, in_blocks

_THICKNESS = 1.0  # of a shell, at c = 1
_LEAST_CANDIDATES = 20  # from each search of a shell

Shell = tuple[Any, Tensor, float, float]  # its index, its rows, and its least and greatest radius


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
    c, dtype = manifold._wide_c(points), working_dtype(points.dtype)
    blocks = [
        _key((sign,), dtype, (to_unit_space(manifold, block), c))
        for block in points.reshape(-1, points.shape[-1]).split(POINT_BLOCK)
    ]
    return torch.cat(blocks).reshape(*points.shape[:-1], blocks[0].shape[-1])


@Formula
def _key(dtype: torch.dtype, sign: int, z: Tensor, c: Tensor) -> Tensor:
    return torch.cat([z, sign * time_of(z.square().sum(-1, keepdim=True))], -1) / c.sqrt()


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


class ApproximateIndex:
    """A search through Euclidean indexes of another library, such as FAISS's graphs.

    Each shell of radii gets an index of its points in the Poincaré ball. A query asks them twice.
    The first answers bound a hyperbolic ball that holds its neighbours. That is a Euclidean ball
    too, with another centre, and the second search is about that centre.

    Args:
        points: the ``(count, n)`` points to search. The index keeps copies of them and of their
            manifold on the CPU, so it does not follow a c that goes on learning.
        make_index: gives an empty Euclidean index for a number of coordinates. As in FAISS, its
            ``add(x)`` takes a float32 array, and its ``search(x, k)`` returns distances and rows,
            with -1 where it finds too few.

    >>> import faiss
    >>> points = torch.tensor([[0.0, 0.0], [0.5, 0.0], [0.9, 0.0]])
    >>> graphs = lambda n: faiss.IndexHNSWFlat(n, 32)
    >>> index = hm.neighbors.ApproximateIndex(points, hm.PoincareBall(), graphs)
    >>> index.query(torch.tensor([0.71, 0.0]), k=2)
    (tensor([0.6758, 1.1701]), tensor([1, 2]))
    """

    def __init__(self, points: Data, manifold: Manifold, make_index: Callable[[int], Any]) -> None:
        check_manifold("ApproximateIndex", "manifold", manifold)
        table = as_indexed_points("ApproximateIndex", points, manifold)
        self._points = table.detach().cpu().clone()
        self._manifold = copy.deepcopy(manifold).cpu().requires_grad_(False)
        if not callable(make_index):
            raise TypeError(
                "ApproximateIndex: make_index must be a function that makes an index, such as "
                f"lambda n: faiss.IndexHNSWFlat(n, 32); got {type(make_index).__name__}"
            )
        blocks = map(self._in_ball, self._points.split(POINT_BLOCK))
        keys, radii = joined(((x.float(), r) for x, r in blocks), len(self._points))
        numbers = (radii / _THICKNESS).long()
        self._shells: list[Shell] = []
        for number in numbers.unique():
            rows, index = (numbers == number).nonzero()[:, 0], make_index(keys.shape[1])
            if any(index is other for other, *_ in self._shells):
                raise ValueError("ApproximateIndex: make_index must give a new index at each call")
            index.add(keys[rows].numpy())
            self._shells.append((index, rows, float(radii[rows].min()), float(radii[rows].max())))

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        return f"ApproximateIndex({len(self):,} points, {self._manifold!r})"

    def query(self, queries: Data, k: int) -> tuple[Tensor, Tensor]:
        """Distances and indices as :func:`rescore` gives them, for ``(..., n)`` queries."""
        name = "ApproximateIndex.query"
        given = as_tensor(name, "queries", queries)
        queries = as_valid(name, "queries", given.detach().cpu(), self._manifold)
        k, dtype = check_sizes(name, queries, self._points, k), result_dtype(queries, self._points)
        flat = queries.reshape(-1, queries.shape[-1])
        found = in_blocks(lambda rows: self._search(flat[rows], k), flat, k, QUERY_BLOCK, dtype)
        distances, rows = (beside(part, given).reshape(*queries.shape[:-1], k) for part in found)
        return distances, rows

    def _search(self, queries: Tensor, k: int) -> Neighbours:
        (x, radii), count = self._in_ball(queries), max(_LEAST_CANDIDATES, 2 * k)
        first = [_ask(index, held, x, count) for index, held, _, _ in self._shells]
        distances, rows = self._rescore(queries, k, first)
        reach = distances[:, -1] * self._manifold.c.sqrt()
        # The centre is x (1 - t²) / (1 - t² ‖x‖²), with t = tanh(reach / 2). Far out both
        # differences cancel, and this form has none.
        centres = x / (1 + ((reach / 2).sinh() / (radii / 2).cosh()).square())[:, None]
        second = [rows]
        for index, held, inner, outer in self._shells:
            meets = (radii - reach <= outer) & (radii + reach >= inner)
            if meets.any():
                second.append(rows.new_full((len(x), count), -1))
                second[-1][meets] = _ask(index, held, centres[meets], count)
        return self._rescore(queries, k, second)

    def _rescore(self, queries: Tensor, k: int, candidates: list[Tensor]) -> Neighbours:
        return among_candidates(queries, self._points, self._manifold, k, torch.cat(candidates, 1))

    def _in_ball(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Coordinates in the unit ball, and radii, in float64."""
        space = to_unit_space(self._manifold, points)
        radii = space.norm(dim=1).asinh()
        return space / (1 + radii.cosh())[:, None], radii


def _ask(index: Any, rows: Tensor, x: Tensor, count: int) -> Tensor:
    found = torch.as_tensor(index.search(x.float().numpy(), count)[1], device="cpu").long()
    return rows[found].masked_fill(found < 0, -1)
