"""The small interface that optimizers, embeddings, neighbours, means and linkages ask for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from .._core.checks import (
    as_shape,
    check_broadcast,
    check_floating,
    check_positive,
    describe_shapes,
)
from .._core.dtypes import cast, result_dtype, working_dtype
from .._core.modes import allows_custom_backward, needs_grad
from .._core.scalars import root
from .._core.validation import is_validating, require, require_finite
from ._arguments import as_row_scalar

Named = dict[str, Tensor]

_BLOCK_ELEMENTS = 1 << 21


class RiemannianManifold(nn.Module, ABC):
    """The base of every manifold, and the class to subclass for one of your own.

    A subclass defines the ten abstract methods, and gets the others from them. It then works with
    :mod:`hypermath.optim`, :class:`~hypermath.nn.Embedding`, :func:`~hypermath.neighbors.knn`,
    :func:`~hypermath.stats.frechet_mean` and :func:`~hypermath.cluster.linkage`.

    Coordinates lie on the last axis, and leading axes must broadcast. Tangent vectors are shaped
    like points. :doc:`manifolds` builds a sphere.

    >>> isinstance(hm.Euclidean(), hm.RiemannianManifold)
    True
    """

    @abstractmethod
    def origin(
        self,
        *shape: int | Sequence[int],
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        """Copies of a fixed point. The last size is the dimension, and a point may be wider."""

    @abstractmethod
    def dist(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        """The geodesic distance. Between equal points it must be 0, with a finite gradient."""

    @abstractmethod
    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        """The point that the geodesic from x with velocity v reaches at time 1."""

    @abstractmethod
    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        """The vector at x that :meth:`expmap` takes to y. It is zero where y equals x."""

    @abstractmethod
    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """Parallel transport of v along the geodesic from x to y."""

    @abstractmethod
    def inner(self, x: Tensor, u: Tensor, v: Tensor | None = None, keepdim: bool = False) -> Tensor:
        """The Riemannian inner product at x, of u with itself if v is left out."""

    @abstractmethod
    def egrad2rgrad(self, x: Tensor, g: Tensor) -> Tensor:
        """The Riemannian gradient at x, from the gradient g by the stored coordinates."""

    @abstractmethod
    def projx(self, x: Tensor) -> Tensor:
        """Put stray points on the manifold."""

    @abstractmethod
    def proju(self, x: Tensor, v: Tensor) -> Tensor:
        """Project v onto the tangent space at x."""

    @abstractmethod
    def check_point(self, x: Tensor) -> Tensor:
        """Whether each point is finite and on the manifold, as a bool tensor."""

    def random_normal(
        self,
        *shape: int | Sequence[int],
        std: float = 1.0,
        generator: torch.Generator | None = None,
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        """The points that normal vectors at the origin reach, with the deviation ``std``."""
        check_positive("random_normal", "std", std, zero=True)
        origin = self.origin(*as_shape("random_normal", shape, dtype), dtype=dtype, device=device)
        noise = torch.empty(origin.shape, dtype=origin.dtype, device=origin.device)
        return self.expmap(origin, self.proju(origin, std * noise.normal_(generator=generator)))

    def dist2(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        """The squared distance."""
        return kept(self.dist(x, y).square(), keepdim)

    def dist0(self, x: Tensor, keepdim: bool = False) -> Tensor:
        """The distance from the origin."""
        return kept(self.dist(self._origin_like("dist0", x), x), keepdim)

    def cdist(self, x: Tensor, y: Tensor | None = None, *, exact: bool = True) -> Tensor:
        """All distances between ``(..., p, n)`` and ``(..., q, n)`` points, as ``(..., p, q)``.

        ``exact=False`` allows a faster form that rounds more, where a manifold has one.
        """
        self._check("cdist", {"x": x, "y": x if y is None else y}, trailing=2)
        return distances_in_blocks(self.dist, x, y, *self.parameters())

    def norm(self, x: Tensor, v: Tensor, keepdim: bool = False) -> Tensor:
        """The Riemannian length of v at x."""
        self._check("norm", {"x": x}, {"v": v})
        dtype = result_dtype(x, v)
        x, v = cast(x, working_dtype(dtype)), cast(v, working_dtype(dtype))
        return kept(cast(root(self.inner(x, v, v)), dtype), keepdim)

    def expmap0(self, v: Tensor) -> Tensor:
        """:meth:`expmap` at the origin."""
        return self.expmap(self._origin_like("expmap0", v), v)

    def logmap0(self, x: Tensor) -> Tensor:
        """:meth:`logmap` at the origin."""
        return self.logmap(self._origin_like("logmap0", x), x)

    def geodesic(self, t: float | Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The point at time t on the geodesic that passes x at 0 and y at 1."""
        v = self.logmap(x, y)
        return self.expmap(x, cast(as_row_scalar("geodesic", "t", t, {"x": v}) * v, v.dtype))

    def _has_many_c(self) -> bool:
        """Whether its curvature differs from row to row."""
        return False

    def _dimension(self, width: int) -> int:
        """The size that :meth:`origin` takes for points of ``width`` numbers."""
        for dimension in range(width, 0, -1):
            with suppress(ValueError, AssertionError):  # it may take one size only
                if self.origin(dimension).shape[-1] == width:
                    return dimension
        raise ValueError(f"{type(self).__name__}.origin gives no point of {width} numbers")

    def _origin_like(self, operation: str, x: Tensor) -> Tensor:
        self._check_shapes(operation, {"x": x})
        return self.origin(self._dimension(x.shape[-1]), dtype=x.dtype, device=x.device)

    def _check(
        self, operation: str, points: Named, vectors: Named | None = None, trailing: int = 1
    ) -> None:
        """Check types and shapes, and values too inside ``validate``."""
        self._check_shapes(operation, {**points, **(vectors or {})}, trailing=trailing)
        if is_validating():
            for name, x in points.items():
                self._require_points(operation, name, x)
            for name, v in (vectors or {}).items():
                require_finite(operation, name, v)

    def _check_shapes(
        self, operation: str, tensors: Named, features: Collection[str] = (), trailing: int = 1
    ) -> None:
        """The tensors named in ``features`` have n numbers, and the others are stored as points."""
        for name, x in tensors.items():
            check_floating(operation, name, x, trailing)
        if (expected := self._misfit(tensors, features)) is not None:
            raise ValueError(
                f"{operation}: points and tangent vectors must have {expected}; got "
                f"{describe_shapes(tensors)}"
            )
        check_broadcast(operation, tensors, trailing)

    def _misfit(self, tensors: Named, features: Collection[str]) -> str | None:
        """What the last axes must be, if they are not."""
        widths = [x.shape[-1] for x in tensors.values()]
        if min(widths) == max(widths) >= 1:
            return None
        return "n coordinates on the last axis, with one n >= 1"

    def _require_points(self, operation: str, name: str, x: Tensor) -> None:
        require_finite(operation, name, x)
        valid = self.check_point(x.detach())
        require(operation, name, valid, self._off_manifold())

    def _off_manifold(self) -> str:
        """What is wrong with a finite point that fails :meth:`check_point`, and the remedy."""
        return f"is not a point of this {type(self).__name__}; projx puts stray points on it"


def kept(numbers: Tensor, keepdim: bool) -> Tensor:
    return numbers.unsqueeze(-1) if keepdim else numbers


def distances_in_blocks(
    dist: Callable[..., Tensor], x: Tensor, y: Tensor | None, *parameters: Tensor
) -> Tensor:
    """All pairs by a row-wise ``dist``, which reads the ``parameters`` too."""
    others = x if y is None else y
    batch = math.prod(torch.broadcast_shapes(x.shape[:-2], others.shape[:-2]))
    step = max(1, _BLOCK_ELEMENTS // max(1, batch * others.shape[-2] * x.shape[-1]))
    tensors = x, others, *parameters
    if step < x.shape[-2] and needs_grad(*tensors) and allows_custom_backward(*tensors):
        dist = partial(checkpoint, dist, use_reentrant=False)  # or it keeps p x q x n numbers
    blocks = [dist(rows.unsqueeze(-2), others.unsqueeze(-3)) for rows in x.split(step, -2)]
    result = torch.cat(blocks, -2)
    if y is None:
        result.diagonal(dim1=-2, dim2=-1).mul_(0)  # a NaN row stays NaN
    return result
