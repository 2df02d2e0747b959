"""The Poincaré ball."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..... import manifolds as native
from ....._core.dtypes import cast, widen
from ..._lacking import MANIFOLDS, explain_missing
from .._axes import along, per_point, reduced
from .._hyperbolic import Follower, Hyperbolic, as_curvature
from ..base import FINE, Device, Size, Verdict, verdict
from ._midpoint import weighted_midpoint

__all__ = ["PoincareBall", "PoincareBallExact"]

_SOFTPLUS_THRESHOLD = 20  # from which torch's softplus is the identity


class _Ball(Follower, native.PoincareBall):
    pass


class PoincareBall(Hyperbolic):
    """The ball of curvature ``k = -c``, where ``c = softplus(isp_c)``.

    Its optimizers step along straight lines, as :meth:`retr` does.

    >>> geoopt.PoincareBall(c=1.0).lambda_x(torch.tensor([[0.5], [0.0]]), dim=0)
    tensor([2.6667])
    """

    _model = _Ball

    def __init__(self, c: float | Tensor = 1.0, learnable: bool = False) -> None:
        super().__init__()
        self.name = type(self).__name__
        given = as_curvature(self.name, "c", c)
        wide = widen(given)
        inverse = torch.where(wide > _SOFTPLUS_THRESHOLD, wide, wide.expm1().log())
        self.isp_c = nn.Parameter(cast(inverse, given.dtype), requires_grad=learnable)
        self._lead()

    @property
    def c(self) -> Tensor:
        """Minus the curvature."""
        return nn.functional.softplus(self.isp_c)

    @property
    def k(self) -> Tensor:
        """The curvature."""
        return -self.c

    @property
    def radius(self) -> Tensor:
        """The Euclidean radius of the ball."""
        return self.c.rsqrt()

    def _wide_c(self) -> Tensor:
        return widen(self.c).reshape(())

    def to_hypermath(self) -> native.PoincareBall:
        return native.PoincareBall(self._wide_c().detach())

    def extra_repr(self) -> str:
        return self._describe("c", self.c)

    def lambda_x(self, x: Tensor, *, dim: int = -1, keepdim: bool = False) -> Tensor:
        """The conformal factor 2 / (1 - c‖x‖²)."""
        return reduced(dim, keepdim, self._factor, x)

    def _factor(self, x: Tensor) -> Tensor:
        """The length of a unit coordinate vector, since 1 - c‖x‖² as written cancels."""
        return self._native.norm(x, torch.eye(1, x.shape[-1], dtype=x.dtype, device=x.device)[0])

    def inner(
        self,
        x: Tensor,
        u: Tensor,
        v: Tensor | None = None,
        *,
        keepdim: bool = False,
        dim: int = -1,
    ) -> Tensor:
        return reduced(dim, keepdim, self._native.inner, x, u, *([] if v is None else [v]))

    def norm(self, x: Tensor, u: Tensor, *, keepdim: bool = False, dim: int = -1) -> Tensor:
        return reduced(dim, keepdim, self._native.norm, x, u)

    def projx(self, x: Tensor, *, dim: int = -1) -> Tensor:
        """Points in the ball stay. Others go where geoopt puts them, a little inside the rim."""
        return along(dim, self._inside, x)

    def _inside(self, x: Tensor) -> Tensor:
        valid = self._native.check_point(x).unsqueeze(-1)
        margin = 1e-5 if x.dtype == torch.float64 else max(4e-3, 2 * torch.finfo(x.dtype).eps)
        stray = widen(x.masked_fill(valid, 1))
        length = torch.linalg.vector_norm(stray, dim=-1, keepdim=True) * self._wide_c().sqrt()
        return torch.where(valid, x, cast(stray * ((1 - margin) / length), x.dtype))

    def proju(self, x: Tensor, u: Tensor, *, dim: int = -1) -> Tensor:
        return torch.broadcast_tensors(x, u)[1]

    def retr(self, x: Tensor, u: Tensor, *, dim: int = -1) -> Tensor:
        """x + u, pulled back if it has left the ball."""
        return self.projx(x + u, dim=dim)

    def expmap(self, x: Tensor, u: Tensor, *, project: bool = True, dim: int = -1) -> Tensor:
        return along(dim, self._native.expmap, x, u)

    def expmap0(self, u: Tensor, *, dim: int = -1, project: bool = True) -> Tensor:
        """:meth:`expmap` at the origin."""
        return along(dim, self._native.expmap0, u)

    def logmap0(self, x: Tensor, *, dim: int = -1) -> Tensor:
        """The inverse of :meth:`expmap0`."""
        return along(dim, self._native.logmap0, x)

    def transp0back(self, y: Tensor, u: Tensor, *, dim: int = -1) -> Tensor:
        """Parallel transport of u from y to the origin."""
        return along(dim, self._native.transp0back, y, u)

    def geodesic(self, t: float | Tensor, x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
        """The point at time t on the geodesic that passes x at 0 and y at 1."""
        return along(dim, self._native.geodesic, per_point("geodesic", "t", t, dim, x, y), x, y)

    def antipode(self, x: Tensor, *, dim: int = -1) -> Tensor:
        """The point opposite x, as seen from the origin."""
        return -x

    def gyration(self, x: Tensor, y: Tensor, z: Tensor, *, dim: int = -1) -> Tensor:
        """gyr[x, y] z."""
        return along(dim, self._native.gyration, x, y, z)

    def mobius_add(self, x: Tensor, y: Tensor, *, dim: int = -1, project: bool = True) -> Tensor:
        """x ⊕ y."""
        return along(dim, self._native.mobius_add, x, y)

    def mobius_sub(self, x: Tensor, y: Tensor, *, dim: int = -1, project: bool = True) -> Tensor:
        """x ⊕ (-y)."""
        return self.mobius_add(x, -y, dim=dim)

    def mobius_coadd(self, x: Tensor, y: Tensor, *, dim: int = -1, project: bool = True) -> Tensor:
        """x ⊞ y, which is twice their midpoint."""

        def coadd(x: Tensor, y: Tensor) -> Tensor:
            return self._native.mobius_scalar_mul(2, self._native.geodesic(0.5, x, y))

        return along(dim, coadd, x, y)

    def mobius_cosub(self, x: Tensor, y: Tensor, *, dim: int = -1, project: bool = True) -> Tensor:
        """x ⊞ (-y)."""
        return self.mobius_coadd(x, -y, dim=dim)

    def mobius_scalar_mul(
        self, r: float | Tensor, x: Tensor, *, dim: int = -1, project: bool = True
    ) -> Tensor:
        """r ⊗ x."""
        factor = per_point("mobius_scalar_mul", "r", r, dim, x)
        return along(dim, self._native.mobius_scalar_mul, factor, x)

    def mobius_pointwise_mul(
        self, w: Tensor, x: Tensor, *, dim: int = -1, project: bool = True
    ) -> Tensor:
        """diag(w) ⊗ x."""
        return self.expmap0(w * self.logmap0(x, dim=dim), dim=dim)

    def mobius_matvec(self, m: Tensor, x: Tensor, *, dim: int = -1, project: bool = True) -> Tensor:
        """m ⊗ x. A batch of matrices needs the coordinates last."""
        if m.dim() > 2 and dim not in (-1, x.dim() - 1):
            raise ValueError(
                f"mobius_matvec: a batch of matrices needs dim=-1, got dim={dim} and m of shape "
                f"{tuple(m.shape)}; move the axis last"
            )
        return along(dim, partial(self._native.mobius_matvec, m), x)

    def mobius_fn_apply(
        self,
        fn: Callable[..., Tensor],
        x: Tensor,
        *args: Any,
        dim: int = -1,
        project: bool = True,
        **kwargs: Any,
    ) -> Tensor:
        """``fn``, with any further arguments, applied in the origin's tangent space."""
        return self.expmap0(fn(self.logmap0(x, dim=dim), *args, **kwargs), dim=dim)

    def mobius_fn_apply_chain(
        self, x: Tensor, *fns: Callable[[Tensor], Tensor], project: bool = True, dim: int = -1
    ) -> Tensor:
        """Each of ``fns`` in turn, applied in the origin's tangent space."""
        if not fns:
            return self.projx(x, dim=dim) if project else x
        u = self.logmap0(x, dim=dim)
        for fn in fns:
            u = fn(u)
        return self.expmap0(u, dim=dim)

    def dist2plane(
        self,
        x: Tensor,
        p: Tensor,
        a: Tensor,
        *,
        dim: int = -1,
        keepdim: bool = False,
        signed: bool = False,
        scaled: bool = False,
    ) -> Tensor:
        """The distance from x to the plane through p with the normal a, times ‖a‖ if ``scaled``."""

        def height(x: Tensor, p: Tensor, a: Tensor) -> Tensor:
            flat = (a == 0).all(-1)  # all of space is that plane
            normal = a.masked_fill(flat.unsqueeze(-1), 1)
            found = self._native.dist2plane(x, p, normal, signed).masked_fill(flat, 0)
            return found * torch.linalg.vector_norm(a, dim=-1) if scaled else found

        return reduced(dim, keepdim, height, x, p, a)

    def weighted_midpoint(
        self,
        xs: Tensor,
        weights: Tensor | None = None,
        *,
        reducedim: Sequence[int] | None = None,
        dim: int = -1,
        keepdim: bool = False,
        lincomb: bool = False,
        posweight: bool = False,
        project: bool = True,
    ) -> Tensor:
        """The centroid over the axes ``reducedim``, which are all by default.

        With ``posweight``, a negative weight counts as a positive one of the opposite point. With
        ``lincomb``, the result is scaled by the sum of the weights.
        """
        options = reducedim, dim, keepdim, lincomb, posweight
        return weighted_midpoint(self._native, xs, weights, *options)

    def sproj(self, x: Tensor, *, dim: int = -1) -> Tensor:
        """From the hyperboloid, whose time comes last here, to the ball."""
        root = self._wide_c().sqrt()
        return along(dim, lambda x: x[..., :-1] / (1 + root * x[..., -1:]), x)

    def inv_sproj(self, x: Tensor, *, dim: int = -1) -> Tensor:
        """The inverse of :meth:`sproj`."""
        factor = self.lambda_x(x, dim=dim, keepdim=True)
        return torch.cat([factor * x, (factor - 1) * self._wide_c().rsqrt()], dim)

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
        mean: float | Tensor = 0,
        std: float | Tensor = 1,
        dtype: torch.dtype | None = None,
        device: Device = None,
    ) -> Tensor:
        """:meth:`expmap0` of normal vectors, whose n coordinates each deviate by std / √n."""
        noise = torch.randn(self._sized(size), **self._like(dtype, device))
        return self._tagged(self.expmap0(mean + std * noise / noise.shape[-1] ** 0.5))

    random = random_normal

    def wrapped_normal(
        self,
        *size: Size,
        mean: Tensor,
        std: float | Tensor = 1,
        dtype: torch.dtype | None = None,
        device: Device = None,
    ) -> Tensor:
        """:meth:`expmap` of normal vectors at ``mean``, with the Riemannian deviation ``std``."""
        noise = std * torch.randn(self._sized(size), **self._like(dtype, device))
        return self._tagged(self.expmap(mean, noise / self.lambda_x(mean, keepdim=True)))

    def _check_point_on_manifold(
        self, x: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5, dim: int = -1
    ) -> Verdict:
        valid = reduced(dim, False, self._native.check_point, x)
        return verdict(valid, "x lies outside the ball of radius 1/sqrt(c), or is not finite")

    def _check_vector_on_tangent(
        self, x: Tensor, u: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5, dim: int = -1
    ) -> Verdict:
        return FINE


class PoincareBallExact(PoincareBall):
    """A :class:`PoincareBall` whose :meth:`retr`, and so its optimizers, follow geodesics.

    >>> geoopt.PoincareBallExact().retr(torch.zeros(2), torch.tensor([0.5, 0.0]))
    tensor([0.4621, 0.0000])
    """

    reversible = True

    def retr(self, x: Tensor, u: Tensor, *, project: bool = True, dim: int = -1) -> Tensor:
        """:meth:`expmap`."""
        return self.expmap(x, u, project=project, dim=dim)

    retr_transp = PoincareBall.expmap_transp
    transp_follow_retr = PoincareBall.transp_follow_expmap


__getattr__ = explain_missing(__name__, MANIFOLDS)
