"""The manifolds in stereographic coordinates: the ball, the sphere, and either."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..... import manifolds as native
from ....._core.dtypes import cast, widen
from .._arguments import Number
from .._curved import Curved, as_curvature, as_floating, method
from ..base import FINE, Device, Size, Verdict, verdict
from ..euclidean import Euclidean
from . import math
from ._model import Model

_SOFTPLUS_THRESHOLD = 20  # from which torch's softplus is the identity

_Ball = native.PoincareBall  # which pickles name


class Stereographic(Curved):
    """Space of the curvature k, which may have either sign, and be learned through 0.

    Its optimizers step along straight lines, as :meth:`retr` does.

    >>> geoopt.Stereographic(k=1.0).lambda_x(torch.tensor([[0.5], [0.0]]), dim=0)
    tensor([1.6000])
    """

    def __init__(self, k: Number = 0.0, learnable: bool = False) -> None:
        super().__init__()
        self.k = nn.Parameter(as_floating(k), requires_grad=learnable)

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self).__name__

    @property
    def radius(self) -> Tensor:
        """That of the ball, or of the sphere."""
        return self.k.abs().rsqrt()

    def to_hypermath(self) -> native.RiemannianManifold:
        return native.Stereographic(self.k.detach().clone().squeeze(-1))

    def extra_repr(self) -> str:
        return self._describe("k", self.k)

    antipode = method(math.antipode)
    dist = method(math.dist)
    dist0 = method(math.dist0)
    dist2plane = method(math.dist2plane)
    egrad2rgrad = method(math.egrad2rgrad, "x u")
    expmap = method(math.expmap, project=True)
    expmap0 = method(math.expmap0, project=True)
    geodesic = method(math.geodesic)
    geodesic_unit = method(math.geodesic_unit, project=True)
    gyration = method(math.gyration, "x y z")
    inner = method(math.inner)
    inv_sproj = method(math.inv_sproj)
    lambda_x = method(math.lambda_x)
    logmap = method(math.logmap)
    logmap0 = method(math.logmap0, "x")
    mobius_add = method(math.mobius_add, project=True)
    mobius_coadd = method(math.mobius_coadd, project=True)
    mobius_cosub = method(math.mobius_cosub, project=True)
    mobius_fn_apply = method(math.mobius_fn_apply, project=True)
    mobius_matvec = method(math.mobius_matvec, project=True)
    mobius_pointwise_mul = method(math.mobius_pointwise_mul, project=True)
    mobius_scalar_mul = method(math.mobius_scalar_mul, project=True)
    mobius_sub = method(math.mobius_sub, project=True)
    norm = method(math.norm)
    sproj = method(math.sproj)
    transp = method(math.parallel_transport)
    transp0 = method(math.parallel_transport0, "y u")
    transp0back = method(math.parallel_transport0back, "y u")
    weighted_midpoint = method(math.weighted_midpoint, project=True)

    def dist2(self, x: Tensor, y: Tensor, *, keepdim: bool = False, dim: int = -1) -> Tensor:
        return Model.call(Model.dist2, self.k, dim, x, y, keepdim=keepdim)

    def projx(self, x: Tensor, *, dim: int = -1) -> Tensor:
        """Valid points stay. Others go where geoopt puts them, a little inside the ball's rim."""
        valid = Model.call(Model.check_point, self.k, dim, x, keepdim=True)
        return torch.where(valid, x, math.project(x, k=self.k, dim=dim))

    def proju(self, x: Tensor, u: Tensor, *, dim: int = -1) -> Tensor:
        return torch.broadcast_tensors(x, u)[1]

    def retr(self, x: Tensor, u: Tensor, *, dim: int = -1) -> Tensor:
        """x + u, pulled back if it has left a ball."""
        return self.projx(x + u, dim=dim)

    def mobius_fn_apply_chain(
        self, x: Tensor, *fns: Callable[[Tensor], Tensor], project: bool = True, dim: int = -1
    ) -> Tensor:
        """Each of ``fns`` in turn, applied in the origin's tangent space."""
        found = math.mobius_fn_apply_chain(x, *fns, k=self.k, dim=dim)
        return self.projx(found, dim=dim) if project and not fns else found

    origin = Euclidean.origin

    def _origin_vectors(self, noise: Tensor, mean: Number, std: Number) -> Tensor:
        return mean + std * noise / noise.shape[-1] ** 0.5

    def wrapped_normal(
        self,
        *size: Size,
        mean: Tensor,
        std: Number = 1,
        dtype: torch.dtype | None = None,
        device: Device = None,
    ) -> Tensor:
        """:meth:`expmap` of normal vectors at ``mean``, with the Riemannian deviation ``std``."""
        noise = std * torch.randn(self._sized(size), **self._like(dtype, device))
        return self._tagged(self.expmap(mean, noise / self.lambda_x(mean, keepdim=True)))

    def _check_point_on_manifold(
        self, x: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5, dim: int = -1
    ) -> Verdict:
        valid = Model.call(Model.check_point, self.k, dim, x, keepdim=False)
        return verdict(valid, "x lies outside the ball of radius 1/sqrt(c), or is not finite")

    def _check_vector_on_tangent(
        self, x: Tensor, u: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5, dim: int = -1
    ) -> Verdict:
        return FINE


class StereographicExact(Stereographic):
    """A :class:`Stereographic` whose :meth:`retr`, and so its optimizers, follow geodesics.

    >>> geoopt.StereographicExact(1.0).retr(torch.zeros(2), torch.tensor([0.5, 0.0]))
    tensor([0.5463, 0.0000])
    """

    reversible = True
    retr = Stereographic.expmap
    retr_transp = Stereographic.expmap_transp
    transp_follow_retr = Stereographic.transp_follow_expmap


def _before_softplus(given: Tensor, learnable: bool) -> nn.Parameter:
    wide = widen(given)
    inverse = torch.where(wide > _SOFTPLUS_THRESHOLD, wide, wide.expm1().log())
    return nn.Parameter(cast(inverse, given.dtype), requires_grad=learnable)


class PoincareBall(Stereographic):
    """The ball of curvature ``k = -c``, where ``c = softplus(isp_c)``.

    >>> geoopt.PoincareBall(c=1.0).lambda_x(torch.tensor([[0.5], [0.0]]), dim=0)
    tensor([2.6667])
    """

    def __init__(self, c: Number = 1.0, learnable: bool = False) -> None:
        Curved.__init__(self)
        self.isp_c = _before_softplus(as_curvature(self.name, "c", c), learnable)

    @property
    def c(self) -> Tensor:
        """Minus the curvature."""
        return nn.functional.softplus(self.isp_c)

    @property
    def k(self) -> Tensor:  # type: ignore[override]
        """The curvature."""
        return -self.c

    def to_hypermath(self) -> native.PoincareBall:
        return native.PoincareBall(self.c.detach())

    def extra_repr(self) -> str:
        return self._describe("c", self.c)


class PoincareBallExact(PoincareBall, StereographicExact):
    """A :class:`PoincareBall` whose :meth:`retr`, and so its optimizers, follow geodesics.

    >>> geoopt.PoincareBallExact().retr(torch.zeros(2), torch.tensor([0.5, 0.0]))
    tensor([0.4621, 0.0000])
    """


class SphereProjection(Stereographic):
    """The sphere of curvature ``k = softplus(isp_k)``, projected from a pole.

    >>> geoopt.SphereProjection().antipode(torch.tensor([2.0, 1.0]))
    tensor([-0.4000, -0.2000])
    """

    def __init__(self, k: Number = 1.0, learnable: bool = False) -> None:
        Curved.__init__(self)
        self.isp_k = _before_softplus(as_curvature(self.name, "k", k), learnable)

    @property
    def k(self) -> Tensor:  # type: ignore[override]
        """The curvature."""
        return nn.functional.softplus(self.isp_k)


class SphereProjectionExact(SphereProjection, StereographicExact):
    """A :class:`SphereProjection` whose :meth:`retr`, and so its optimizers, follow geodesics.

    >>> geoopt.SphereProjectionExact().reversible
    True
    """
