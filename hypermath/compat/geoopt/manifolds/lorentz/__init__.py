"""The hyperboloid, with geoopt's ``k``."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..... import manifolds as native
from ....._core.dtypes import widen
from .._arguments import Number
from .._curved import Curved, as_curvature, method
from ..base import Device, Size, Verdict, verdict
from . import math
from ._model import Model, minkowski

__all__ = ["Lorentz", "math"]

_Hyperboloid = native.Lorentz  # which pickles name


class Lorentz(Curved):
    """The upper sheet of -x0² + ‖x‖² = -k, whose curvature is ``-1 / k``. The time comes first.

    >>> geoopt.Lorentz(k=4.0).expmap0(torch.tensor([0.0, 2.0, 0.0]))
    tensor([3.0862, 2.3504, 0.0000])
    """

    name = "Lorentz"

    def __init__(self, k: float | Tensor = 1.0, learnable: bool = False) -> None:
        super().__init__()
        self.k = nn.Parameter(as_curvature("Lorentz", "k", k), requires_grad=learnable)

    def to_hypermath(self) -> native.Lorentz:
        return native.Lorentz(1 / widen(self.k.detach()))

    def extra_repr(self) -> str:
        return self._describe("k", self.k)

    dist = method(math.dist)
    dist0 = method(math.dist0)
    egrad2rgrad = method(math.egrad2rgrad, "x u")
    expmap0 = method(math.expmap0, project=True)
    geodesic_unit = method(math.geodesic_unit, project=True)
    inner0 = method(math.inner0)
    logmap = method(math.logmap)
    logmap0 = method(math.logmap0)
    logmap0back = method(math.logmap0back)
    projx = method(math.project)
    proju = method(math.project_u)
    transp = method(math.parallel_transport)
    transp0 = method(math.parallel_transport0, "y u")
    transp0back = method(math.parallel_transport0back, "x u")

    def dist2(self, x: Tensor, y: Tensor, *, keepdim: bool = False, dim: int = -1) -> Tensor:
        return Model.call(Model.dist2, self.k, dim, x, y, keepdim=keepdim)

    def inner(
        self,
        x: Tensor | None,
        u: Tensor,
        v: Tensor | None = None,
        *,
        keepdim: bool = False,
        dim: int = -1,
    ) -> Tensor:
        """The Minkowski product of any u and v. x is not read, and may be None."""
        return math.inner(u, u if v is None else v, keepdim=keepdim, dim=dim)

    def component_inner(self, x: Tensor, u: Tensor, v: Tensor | None = None) -> Tensor:
        return Model(widen(self.k)).inner(x, u, v, keepdim=True)  # with x, nothing cancels far out

    def norm(self, u: Tensor, *, keepdim: bool = False, dim: int = -1) -> Tensor:  # type: ignore[override]
        """The Minkowski length of u, or 0 if it has none. Unlike the others, it takes no point."""
        return math.norm(u, keepdim=keepdim, dim=dim)

    def expmap(
        self, x: Tensor, u: Tensor, *, norm_tan: bool = True, project: bool = True, dim: int = -1
    ) -> Tensor:
        """With ``norm_tan``, u is first projected. Without it, the time of u is not read."""
        return math.expmap(x, self.proju(x, u, dim=dim) if norm_tan else u, k=self.k, dim=dim)

    retr = expmap

    def origin(
        self,
        *size: Size,
        dtype: torch.dtype | None = None,
        device: Device = None,
        seed: int | None = 42,
    ) -> Tensor:
        return self._tagged(self.projx(torch.zeros(self._sized(size), **self._like(dtype, device))))

    def _origin_vectors(self, noise: Tensor, mean: Number, std: Number) -> Tensor:
        return nn.functional.normalize(mean + std * noise, dim=-1)

    def _check_point_on_manifold(
        self, x: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5, dim: int = -1
    ) -> Verdict:
        x, k = x.movedim(dim, -1), widen(self.k.detach())
        square, rounding = minkowski(x, x)
        near = (square + k).abs() <= atol + rtol * k + rounding
        problem = "x is off the upper sheet of -time^2 + |space|^2 = -k; projx recomputes the time"
        return verdict(near & square.isfinite() & (x[..., 0] > 0), problem)

    def _check_vector_on_tangent(
        self, x: Tensor, u: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5, dim: int = -1
    ) -> Verdict:
        residual, rounding = minkowski(x.movedim(dim, -1), u.movedim(dim, -1))
        near = (residual.abs() <= atol + rounding) & residual.isfinite()
        return verdict(near, "u is not orthogonal to x in the Minkowski product; proju makes it so")

    # hypermath derives a vector's time, so a projection could only add the rounding of cosh² r.

    def _step(self, x: Tensor, u: Tensor, *momentum: Tensor) -> Sequence[Tensor]:
        if (type(self).retr, type(self).retr_transp) != (Lorentz.retr, Lorentz.retr_transp):
            return super()._step(x, u, *momentum)  # a subclass has a step of its own
        reached = self.retr(x, u, norm_tan=False)
        return [reached, *(self.transp(x, reached, v) for v in momentum)]

    def _reprojected(self, x: Tensor, momentum: Tensor) -> Tensor:
        return momentum
