"""Several manifolds side by side."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._core.checks import as_shape, check_broadcast, check_count, check_floating, describe_shapes
from .._core.dtypes import cast, result_dtype, working_dtype
from .._core.scalars import root
from ._riemannian import Named, RiemannianManifold, kept


class Product(RiemannianManifold):
    """The product of manifolds, each given with its dimension. Squared distances add up.

    A point holds one point of each factor, side by side on the last axis. Sizes, as in
    :meth:`~RiemannianManifold.origin` and :class:`~hypermath.nn.Embedding`, are the sum of the
    dimensions, and count no stored time.

    Attributes:
        factors: the manifolds.
        dimensions: the dimension of each.
        widths: how many numbers each stores.

    >>> product = hm.Product((hm.Lorentz(), 2), (hm.Euclidean(), 3))
    >>> [tuple(part.shape) for part in product.split(product.random_normal(10, 5))]
    [(10, 3), (10, 3)]
    """

    factors: Sequence[RiemannianManifold]

    def __init__(self, *factors: tuple[RiemannianManifold, int]) -> None:
        super().__init__()
        if not factors:
            raise ValueError("Product: pass at least one pair (manifold, dimension)")
        for factor in factors:
            paired = isinstance(factor, (tuple, list)) and len(factor) == 2
            if not (paired and isinstance(factor[0], RiemannianManifold)):
                raise TypeError(
                    "Product: each factor must be a pair (manifold, dimension), such as "
                    f"(hm.Lorentz(), 2); got {factor!r}"
                )
        self.add_module("factors", nn.ModuleList(manifold for manifold, _ in factors))
        self.dimensions = tuple(check_count("Product", "a dimension", n) for _, n in factors)
        self.widths = tuple(manifold.origin(n).shape[-1] for manifold, n in factors)

    def _has_many_c(self) -> bool:
        return any(factor._has_many_c() for factor in self.factors)

    def split(self, x: Tensor) -> tuple[Tensor, ...]:
        """Each factor's part of points or tangent vectors, as views."""
        self._check_shapes("split", {"x": x})
        return x.split_with_sizes(self.widths, -1)

    def join(self, *parts: Tensor) -> Tensor:
        """The inverse of :meth:`split`. Leading axes broadcast."""
        named = {f"parts[{place}]": part for place, part in enumerate(parts)}
        for name, part in named.items():
            check_floating("join", name, part)
        if tuple(part.shape[-1] for part in parts) != self.widths:
            raise ValueError(
                f"join: the parts must have the widths {self.widths}, got "
                f"{describe_shapes(named) or 'none'}"
            )
        check_broadcast("join", named)
        leading = torch.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return torch.cat([part.expand(*leading, -1) for part in parts], -1)

    def origin(
        self,
        *shape: int | Sequence[int],
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        sized = self._sized("origin", shape, dtype)
        return torch.cat([m.origin(*size, dtype=dtype, device=device) for m, size in sized], -1)

    def random_normal(
        self,
        *shape: int | Sequence[int],
        std: float = 1.0,
        generator: torch.Generator | None = None,
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        parts = [
            m.random_normal(*size, std=std, generator=generator, dtype=dtype, device=device)
            for m, size in self._sized("random_normal", shape, dtype)
        ]
        return torch.cat(parts, -1)

    def from_euclidean(self, v: Tensor) -> Tensor:
        """Each factor's ``from_euclidean`` of its share of the n features."""
        self._check_shapes("from_euclidean", {"v": v}, features=["v"])
        return torch.cat(self._each("from_euclidean", v, sizes=self.dimensions), -1)

    def to_euclidean(self, x: Tensor) -> Tensor:
        """The inverse of :meth:`from_euclidean`."""
        self._check_shapes("to_euclidean", {"x": x})
        return torch.cat(self._each("to_euclidean", x), -1)

    def dist(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        self._check("dist", {"x": x, "y": y})
        return kept(cast(root(self._total("dist2", x, y)), result_dtype(x, y)), keepdim)

    def dist2(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        self._check("dist2", {"x": x, "y": y})
        return kept(cast(self._total("dist2", x, y), result_dtype(x, y)), keepdim)

    def cdist(self, x: Tensor, y: Tensor | None = None, *, exact: bool = True) -> Tensor:
        points = {"x": x} if y is None else {"x": x, "y": y}
        self._check("cdist", points, trailing=2)
        dtype = result_dtype(*points.values())
        both = (cast(z, working_dtype(dtype)) for z in points.values())
        # A factor of the user's own may have a cdist without that argument.
        parts = self._each("cdist", *both) if exact else self._each("cdist", *both, exact=False)
        return cast(root(sum((d.square() for d in parts[1:]), parts[0].square())), dtype)

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        return self._joined("expmap", x=x, v=v)

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        return self._joined("logmap", x=x, y=y)

    def geodesic(self, t: float | Tensor, x: Tensor, y: Tensor) -> Tensor:
        self._check_shapes("geodesic", {"x": x, "y": y})
        each = zip(self.factors, self.split(x), self.split(y), strict=True)
        return torch.cat([m.geodesic(t, start, end) for m, start, end in each], -1)

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return self._joined("transp", x=x, y=y, v=v)

    def inner(self, x: Tensor, u: Tensor, v: Tensor | None = None, keepdim: bool = False) -> Tensor:
        v = u if v is None else v
        self._check("inner", {"x": x}, {"u": u, "v": v})
        return kept(cast(self._total("inner", x, u, v), result_dtype(x, u, v)), keepdim)

    def egrad2rgrad(self, x: Tensor, g: Tensor) -> Tensor:
        return self._joined("egrad2rgrad", x=x, g=g)

    def projx(self, x: Tensor) -> Tensor:
        return self._joined("projx", x=x)

    def proju(self, x: Tensor, v: Tensor) -> Tensor:
        return self._joined("proju", x=x, v=v)

    def check_point(self, x: Tensor) -> Tensor:
        self._check_shapes("check_point", {"x": x})
        return torch.stack(self._each("check_point", x)).all(0)

    def extra_repr(self) -> str:
        return f"dimensions={self.dimensions}"

    def _each(
        self, method: str, *tensors: Tensor, sizes: Sequence[int] = (), **options: Any
    ) -> list[Tensor]:
        """Each factor's method, on its parts of the tensors."""
        for manifold in self.factors:
            if not hasattr(manifold, method):
                raise TypeError(f"{method}: every factor must have it, and {manifold!r} does not")
        parts = [x.split_with_sizes(sizes or self.widths, -1) for x in tensors]
        return [
            getattr(m, method)(*own, **options)
            for m, *own in zip(self.factors, *parts, strict=True)
        ]

    def _joined(self, method: str, **tensors: Tensor) -> Tensor:
        self._check_shapes(method, tensors)
        return self.join(*self._each(method, *tensors.values()))

    def _total(self, method: str, *tensors: Tensor) -> Tensor:
        work = working_dtype(result_dtype(*tensors))
        first, *others = self._each(method, *(cast(x, work) for x in tensors))
        return sum(others, first)

    def _sized(
        self, operation: str, shape: Sequence[int | Sequence[int]], dtype: torch.dtype | None
    ) -> Iterator[tuple[RiemannianManifold, list[int]]]:
        *leading, total = as_shape(operation, shape, dtype)
        if total != sum(self.dimensions):
            raise ValueError(
                f"{operation}: the last size must be {sum(self.dimensions)}, the sum of the "
                f"product's dimensions {self.dimensions}; got {total}"
            )
        return zip(self.factors, ([*leading, n] for n in self.dimensions), strict=True)

    def _dimension(self, width: int) -> int:
        return sum(self.dimensions)

    def _misfit(self, tensors: Named, features: Collection[str]) -> str | None:
        sizes = self.dimensions if features else self.widths
        if all(x.shape[-1] == sum(sizes) for x in tensors.values()):
            return None
        return f"the width {sum(sizes)} on the last axis, for factors of the widths {sizes}"

    def _require_points(self, operation: str, name: str, x: Tensor) -> None:
        for manifold, part in zip(self.factors, self.split(x), strict=True):
            manifold._require_points(operation, name, part)
