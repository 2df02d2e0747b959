"""Approximate search through another library's Euclidean indexes, one for each shell of radii."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._core.arrays import Data, as_tensor, beside
from .._core.dtypes import result_dtype
from .._core.memory import joined
from ..manifolds import Manifold
from ..manifolds._checks import check_manifold
from ..manifolds._unit_curvature import to_unit_space
from ._arguments import as_table, as_valid, check_sizes
from ._ranking import POINT_BLOCK, QUERY_BLOCK, Found, among_candidates, in_blocks

_THICKNESS = 1.0  # of a shell, at c = 1
_LEAST_CANDIDATES = 20  # from each search of a shell

Shell = tuple[Any, Tensor, float, float]  # its index, its rows, and its least and greatest radius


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
        self._points = as_table("ApproximateIndex", points, manifold).detach().cpu().clone()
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

    def _search(self, queries: Tensor, k: int) -> Found:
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

    def _rescore(self, queries: Tensor, k: int, candidates: list[Tensor]) -> Found:
        return among_candidates(queries, self._points, self._manifold, k, torch.cat(candidates, 1))

    def _in_ball(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Coordinates in the unit ball, and radii, in float64."""
        space = to_unit_space(self._manifold, points)
        radii = space.norm(dim=1).asinh()
        return space / (1 + radii.cosh())[:, None], radii


def _ask(index: Any, rows: Tensor, x: Tensor, count: int) -> Tensor:
    found = torch.as_tensor(index.search(x.float().numpy(), count)[1], device="cpu").long()
    return rows[found].masked_fill(found < 0, -1)
