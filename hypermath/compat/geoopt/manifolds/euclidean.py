"""Flat space."""

import torch
from torch import Tensor

from .... import manifolds as native
from ...._core.checks import check_count
from ..tensor import ManifoldBase
from .base import FINE, Device, Manifold, Size, Verdict

__all__ = ["Euclidean"]


class Euclidean(Manifold):
    """Flat space whose points take up the last ``ndim`` axes. By default each number is a point.

    >>> step = torch.tensor([3.0, 4.0])
    >>> geoopt.Euclidean().dist(0 * step, step), geoopt.Euclidean(1).dist(0 * step, step)
    (tensor([3., 4.]), tensor(5.))
    """

    name = "Euclidean"
    reversible = True

    def __init__(self, ndim: int = 0) -> None:
        super().__init__()
        self.ndim = check_count("Euclidean", "ndim", ndim, 0)

    def to_hypermath(self) -> native.RiemannianManifold:
        if self.ndim != 1:
            raise ValueError(
                f"to_hypermath: hypermath's points have one axis, as in Euclidean(1); got {self!r}"
            )
        return native.Euclidean()

    def extra_repr(self) -> str:
        return f"ndim={self.ndim}"

    def _total(self, x: Tensor, keepdim: bool) -> Tensor:
        return x.sum(tuple(range(-self.ndim, 0)), keepdim) if self.ndim else x

    def component_inner(self, x: Tensor, u: Tensor, v: Tensor | None = None) -> Tensor:
        return self.proju(x, u * (u if v is None else v))

    def inner(
        self, x: Tensor, u: Tensor, v: Tensor | None = None, *, keepdim: bool = False
    ) -> Tensor:
        return self._total(self.component_inner(x, u, v), keepdim)

    def norm(self, x: Tensor, u: Tensor, *, keepdim: bool = False) -> Tensor:
        if not self.ndim:
            return u.abs()
        return torch.linalg.vector_norm(u, 2, tuple(range(-self.ndim, 0)), keepdim)

    def dist(self, x: Tensor, y: Tensor, *, keepdim: bool = False) -> Tensor:
        return self.norm(x, y - x, keepdim=keepdim)

    def dist2(self, x: Tensor, y: Tensor, *, keepdim: bool = False) -> Tensor:
        return self._total((y - x).square(), keepdim)

    def expmap(self, x: Tensor, u: Tensor) -> Tensor:
        return x + u

    retr = expmap

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        return y - x

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return torch.broadcast_tensors(x, y, v)[2]

    def projx(self, x: Tensor) -> Tensor:
        return x

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        return torch.broadcast_tensors(x, u)[1]

    egrad2rgrad = proju

    def origin(
        self,
        *size: Size,
        dtype: torch.dtype | None = None,
        device: Device = None,
        seed: int | None = 42,
    ) -> Tensor:
        return self._tagged(torch.zeros(self._sized(size), dtype=dtype, device=device))

    def random_normal(
        self,
        *size: Size,
        mean: float | Tensor = 0.0,
        std: float | Tensor = 1.0,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> Tensor:
        """Normal numbers, by default in the dtype and on the device of ``std``."""
        scale = torch.as_tensor(std, dtype=dtype, device=device)
        kind = scale.dtype if scale.is_floating_point() else None
        noise = torch.randn(self._sized(size), dtype=kind, device=scale.device)
        return self._tagged(torch.as_tensor(mean, dtype=kind, device=scale.device) + scale * noise)

    random = random_normal

    def _check_point_on_manifold(
        self, x: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5
    ) -> Verdict:
        return FINE

    def _check_vector_on_tangent(
        self, x: Tensor, u: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5
    ) -> Verdict:
        return FINE


ManifoldBase.flat = Euclidean
