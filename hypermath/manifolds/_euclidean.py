"""Flat space."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from .._core import modes
from .._core.checks import as_shape
from .._core.dtypes import cast, product_dtype, result_dtype, widen, working_dtype
from .._core.modes import is_exported
from .._core.scalars import root, with_value
from .._engine import kernels
from .._engine.formula import Formula
from .._engine.tiles import TILE_NUMBERS, TiledPairs
from ._pairs import Side
from ._riemannian import Named, RiemannianManifold


class Euclidean(RiemannianManifold):
    """Ordinary flat space: a baseline for hyperbolic space, or a factor of a :class:`Product`.

    >>> hm.Euclidean().dist(torch.tensor([0.0, 0.0]), torch.tensor([3.0, 4.0]))
    tensor(5.)
    """

    def origin(
        self,
        *shape: int | Sequence[int],
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        return torch.zeros(as_shape("origin", shape, dtype), dtype=dtype, device=device)

    def from_euclidean(self, v: Tensor) -> Tensor:
        """A copy of v, so that code for the hyperbolic models runs unchanged."""
        return self._copy("from_euclidean", {}, {"v": v})

    def to_euclidean(self, x: Tensor) -> Tensor:
        """A copy of x."""
        return self._copy("to_euclidean", {}, {"x": x})

    def dist(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        dtype, (x, y) = self._working("dist", {"x": x, "y": y})
        return cast(root((y - x).square().sum(-1, keepdim)), dtype)

    def dist2(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        dtype, (x, y) = self._working("dist2", {"x": x, "y": y})
        return cast((y - x).square().sum(-1, keepdim), dtype)

    def cdist(self, x: Tensor, y: Tensor | None = None, *, exact: bool = True) -> Tensor:
        dtype, both = self._working("cdist", {"x": x, "y": x if y is None else y}, trailing=2)
        if not exact:
            narrow = product_dtype(dtype, x.device)
            return cast(_rough_distances(both[0], both[1], narrow, y is None), dtype)
        if is_exported():  # ONNX lacks the operations of the other forms
            return super().cdist(x, y)
        return cast(_exact_distances(*both), dtype)

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        dtype, (x, v) = self._working("expmap", {"x": x}, {"v": v})
        return cast(x + v, dtype)

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        dtype, (x, y) = self._working("logmap", {"x": x, "y": y})
        return cast(y - x, dtype)

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return self._copy("transp", {"x": x, "y": y}, {"v": v})

    def inner(self, x: Tensor, u: Tensor, v: Tensor | None = None, keepdim: bool = False) -> Tensor:
        dtype, (x, u, v) = self._working("inner", {"x": x}, {"u": u, "v": u if v is None else v})
        return cast((u * v + 0 * x).sum(-1, keepdim), dtype)

    def egrad2rgrad(self, x: Tensor, g: Tensor) -> Tensor:
        return self._copy("egrad2rgrad", {"x": x}, {"g": g})

    def projx(self, x: Tensor) -> Tensor:
        return self._copy("projx", {}, {"x": x})

    def proju(self, x: Tensor, v: Tensor) -> Tensor:
        return self._copy("proju", {"x": x}, {"v": v})

    def check_point(self, x: Tensor) -> Tensor:
        self._check_shapes("check_point", {"x": x})
        return x.isfinite().all(-1)

    def _dimension(self, width: int) -> int:
        return width

    def _working(
        self, operation: str, points: Named, vectors: Named | None = None, trailing: int = 1
    ) -> tuple[torch.dtype, list[Tensor]]:
        """The result's dtype, and the checked arguments in the dtype to compute in."""
        self._check(operation, points, vectors, trailing)
        tensors = [*points.values(), *(vectors or {}).values()]
        dtype = result_dtype(*tensors)
        return dtype, [cast(x, working_dtype(dtype)) for x in tensors]

    def _copy(self, operation: str, points: Named, vector: Named) -> Tensor:
        """The vector, broadcast against the points, with NaN where they are not finite."""
        dtype, (*bases, v) = self._working(operation, points, vector)
        return cast(sum((0 * x for x in bases), v.clone()), dtype)


def _rough_distances(x: Tensor, y: Tensor, dtype: torch.dtype, symmetric: bool) -> Tensor:
    """From one matrix product in ``dtype``."""
    result = root(_squares_by_product(x, y, dtype))
    return result.triu(1) + result.triu(1).mT + result * 0 if symmetric else result  # keeps NaN


def _exact_distances(x: Tensor, y: Tensor) -> Tensor:
    """From differences. ``torch.cdist`` has no second or forward derivative, so these are ours."""
    if kernels.are_used(x, y):
        return _entries(x.dtype, [x], [y])
    if not modes.is_transformed(x, y):
        tiled = TiledPairs(partial(_entries, x.dtype), 1, x.dtype, False, x.shape[-1])
        return tiled(widen(x), widen(y), x.new_zeros(()))
    value, (u, v) = _by_differences(x.detach(), y.detach()), map(widen, (x, y))
    squares = with_value(_squares_by_product(u, v, u.dtype), widen(value).square())
    return cast(root(squares), x.dtype)


def _squares_by_product(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    product = cast(cast(x, dtype) @ cast(y, dtype).mT, x.dtype)
    return (x.square().sum(-1, True) + y.square().sum(-1).unsqueeze(-2)).sub(product, alpha=2)


def _by_differences(x: Tensor, y: Tensor) -> Tensor:
    """Apple's kernel holds all the differences at once, so it gets a few rows at a time."""
    cdist = partial(torch.cdist, x2=y, compute_mode="donot_use_mm_for_euclid_dist")
    if x.is_cpu or x.is_cuda:
        return cdist(x)
    step = max(1, 8 * TILE_NUMBERS // max(1, y.numel()))
    return torch.cat([cdist(rows) for rows in x.split(step, -2)], -2)


def _entries(dtype: torch.dtype, rows: Side, columns: Side, c: Tensor | None = None) -> Tensor:
    return _distance((), dtype, (rows[0].unsqueeze(-2), columns[0].unsqueeze(-3)), False)


@Formula
def _distance(dtype: torch.dtype, x: Tensor, y: Tensor) -> Tensor:
    return root((x - y).square().sum(-1, True))
