"""Several manifolds side by side."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from .... import manifolds as native
from ...._core.scalars import root
from .._missing import MANIFOLDS, explain_missing
from ..tensor import ManifoldTensor
from .base import FINE, Device, Manifold, Size, Verdict
from .euclidean import Euclidean

__all__ = ["ProductManifold"]


class ProductManifold(Manifold):
    """The product of manifolds, each with the shape of its part, which counts a stored time.

    The parts lie flattened on the last axis, and each may hold several points of its manifold.

    >>> product = geoopt.ProductManifold((geoopt.Lorentz(), 3), (geoopt.PoincareBall(), (4, 2)))
    >>> [tuple(part.shape) for part in product.unpack_tensor(product.origin(10, 11))]
    [(10, 3), (10, 4, 2)]
    """

    ndim = 1
    manifolds: Sequence[Manifold]

    def __init__(self, *manifolds_with_shape: tuple[Manifold, Size]) -> None:
        super().__init__()
        if not manifolds_with_shape:
            raise ValueError("ProductManifold: pass at least one pair (manifold, shape)")
        for pair in manifolds_with_shape:
            paired = isinstance(pair, tuple | list) and len(pair) == 2
            if not (paired and isinstance(pair[0], Manifold)):
                raise TypeError(
                    "ProductManifold: each factor must be a pair of a manifold from "
                    f"hypermath.compat.geoopt and a shape; got {pair!r}"
                )
        self.add_module("manifolds", nn.ModuleList(pair[0] for pair in manifolds_with_shape))
        self.shapes = [factor._sized([shape]) for factor, shape in manifolds_with_shape]
        ends = list(accumulate(map(math.prod, self.shapes), initial=0))
        self.slices = [slice(start, stop) for start, stop in pairwise(ends)]
        self.n_elements, self.n_manifolds = ends[-1], len(self.shapes)
        self.name = "x".join(f"({getattr(factor, 'name', None)})" for factor in self.manifolds)
        self.reversible = all(getattr(factor, "reversible", False) for factor in self.manifolds)

    @classmethod
    def from_point(cls, *parts: ManifoldTensor, batch_dims: int = 0) -> Self:
        """The product that has these parts, whose first ``batch_dims`` axes are a batch."""
        batches = {tuple(part.shape[:batch_dims]) for part in parts}
        if len(batches) > 1:
            raise ValueError(f"from_point: the parts must have one batch shape, got {batches}")
        return cls(*((part.manifold, part.shape[batch_dims:]) for part in parts))

    def to_hypermath(self) -> native.Product:
        factors: list[tuple[native.RiemannianManifold, int]] = []
        for factor, shape in zip(self.manifolds, self.shapes, strict=True):
            if isinstance(factor, Euclidean):
                factors.append((native.Euclidean(), math.prod(shape)))
                continue
            twin = factor.to_hypermath()
            if isinstance(twin, native.Product):
                n = sum(twin.dimensions)
            else:
                n = shape[-1] - isinstance(twin, native.Lorentz)
            factors += [(twin, n)] * math.prod(shape[:-1])
        return native.Product(*factors)

    def take_submanifold_value(self, x: Tensor, i: int, reshape: bool = True) -> Tensor:
        """Part i of x, in its own shape or flat."""
        self._assert_check_shape(x.shape, "x")
        part = x[..., self.slices[i]]
        return part.reshape(x.shape[:-1] + self.shapes[i]) if reshape else part

    def unpack_tensor(self, tensor: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.take_submanifold_value(tensor, i) for i in range(self.n_manifolds))

    def pack_point(self, *tensors: Tensor) -> Tensor:
        fit = len(tensors) == self.n_manifolds and all(
            x.dim() >= len(shape) and x.shape[x.dim() - len(shape) :] == shape
            for x, shape in zip(tensors, self.shapes, strict=True)
        )
        if not fit:
            raise ValueError(
                f"pack_point: the parts' shapes must end in {self.shapes}, got "
                f"{[tuple(x.shape) for x in tensors]}"
            )
        parts = zip(tensors, self.shapes, strict=True)
        return torch.cat([x.unsqueeze(-1).flatten(-len(shape) - 1) for x, shape in parts], -1)

    def _each(self, method: str, *tensors: Tensor | None, **options: Any) -> list[Any]:
        """Each factor's method, on its parts of the tensors."""
        parts = [self.unpack_tensor(x) for x in tensors if x is not None]
        each = zip(self.manifolds, *parts, strict=True)
        return [getattr(factor, method)(*arguments, **options) for factor, *arguments in each]

    def _packed(self, method: str, *tensors: Tensor) -> Tensor:
        return self.pack_point(*self._each(method, *tensors))

    def _all_packed(self, method: str, *tensors: Tensor) -> Any:
        results = zip(*self._each(method, *tensors), strict=True)
        return tuple(self.pack_point(*parts) for parts in results)

    def _total(self, method: str, keepdim: bool, *tensors: Tensor | None) -> Tensor:
        parts = zip(self._each(method, *tensors, keepdim=True), self.shapes, strict=True)
        flat = [x.unsqueeze(-1).flatten(-len(shape) - 1) for x, shape in parts]
        first, *others = (x.sum(-1, keepdim) for x in flat)
        return sum(others, first)

    def dist2(self, x: Tensor, y: Tensor, *, keepdim: bool = False) -> Tensor:
        return self._total("dist2", keepdim, x, y)

    def dist(self, x: Tensor, y: Tensor, *, keepdim: bool = False) -> Tensor:
        return root(self.dist2(x, y, keepdim=keepdim))

    def inner(
        self, x: Tensor, u: Tensor, v: Tensor | None = None, *, keepdim: bool = False
    ) -> Tensor:
        return self._total("inner", keepdim, x, u, v)

    def component_inner(self, x: Tensor, u: Tensor, v: Tensor | None = None) -> Tensor:
        parts = zip(self._each("component_inner", x, u, v), self.unpack_tensor(x), strict=True)
        return self.pack_point(*(torch.broadcast_tensors(*pair)[0] for pair in parts))

    def expmap(self, x: Tensor, u: Tensor) -> Tensor:
        return self._packed("expmap", x, u)

    def retr(self, x: Tensor, u: Tensor) -> Tensor:
        return self._packed("retr", x, u)

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        return self._packed("logmap", x, y)

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return self._packed("transp", x, y, v)

    def egrad2rgrad(self, x: Tensor, u: Tensor) -> Tensor:
        return self._packed("egrad2rgrad", x, u)

    def projx(self, x: Tensor) -> Tensor:
        return self._packed("projx", x)

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        return self._packed("proju", x, u)

    def retr_transp(self, x: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        return self._all_packed("retr_transp", x, u, v)

    def _step(self, x: Tensor, u: Tensor, *momentum: Tensor) -> Sequence[Tensor]:
        return self._all_packed("_step", x, u, *momentum)

    def _reprojected(self, x: Tensor, momentum: Tensor) -> Tensor:
        return self._packed("_reprojected", x, momentum)

    def _made(self, method: str, size: Sequence[Size], **options: Any) -> Tensor:
        batch, each = self._sized(size)[:-1], zip(self.manifolds, self.shapes, strict=True)
        parts = [getattr(factor, method)(batch + shape, **options) for factor, shape in each]
        return self._tagged(self.pack_point(*parts))

    def origin(
        self,
        *size: Size,
        dtype: torch.dtype | None = None,
        device: Device = None,
        seed: int | None = 42,
    ) -> Tensor:
        return self._made("origin", size, dtype=dtype, device=device, seed=seed)

    def random_combined(
        self, *size: Size, dtype: torch.dtype | None = None, device: Device = None
    ) -> Tensor:
        """Points made of each factor's ``random``."""
        return self._made("random", size, dtype=dtype, device=device)

    random = random_combined

    def _check_shape(self, shape: Sequence[int], name: str) -> Verdict:
        if tuple(shape[-1:]) == (self.n_elements,):
            return FINE
        return False, (
            f"{name} must have {self.n_elements} numbers on its last axis, for parts of the shapes "
            f"{self.shapes}; got shape {tuple(shape)}"
        )

    def _check_point_on_manifold(
        self, x: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5
    ) -> Verdict:
        return _first_fault(self._each("_check_point_on_manifold", x, atol=atol, rtol=rtol))

    def _check_vector_on_tangent(
        self, x: Tensor, u: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5
    ) -> Verdict:
        return _first_fault(self._each("_check_vector_on_tangent", x, u, atol=atol, rtol=rtol))


def _first_fault(verdicts: list[Verdict]) -> Verdict:
    faults = (f"in part {i}, {reason}" for i, (fine, reason) in enumerate(verdicts) if not fine)
    return next(((False, fault) for fault in faults), FINE)


__getattr__ = explain_missing(__name__, MANIFOLDS)
