"""The hyperboloid, with geoopt's ``k``."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..... import manifolds as native
from ....._core.dtypes import cast, widen
from ....._core.scalars import root
from .._axes import along, reduced
from .._hyperbolic import Follower, Hyperbolic, as_curvature
from ..base import Device, Size, Verdict, verdict


class _Hyperboloid(Follower, native.Lorentz):
    pass


def _minkowski(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """⟨x, y⟩, and how far the rounding of the two can have moved it."""
    eps = max(torch.finfo(x.dtype).eps, torch.finfo(y.dtype).eps)
    terms = widen(x.detach()) * widen(y.detach())
    return terms[..., 1:].sum(-1) - terms[..., 0], 4 * eps * terms.abs().sum(-1)


class Lorentz(Hyperbolic):
    """The upper sheet of -x0² + ‖x‖² = -k, whose curvature is ``-1 / k``. The time comes first.

    >>> geoopt.Lorentz(k=4.0).expmap0(torch.tensor([0.0, 2.0, 0.0]))
    tensor([3.0862, 2.3504, 0.0000])
    """

    name = "Lorentz"
    _model = _Hyperboloid

    def __init__(self, k: float | Tensor = 1.0, learnable: bool = False) -> None:
        super().__init__()
        self.k = nn.Parameter(as_curvature("Lorentz", "k", k), requires_grad=learnable)
        self._lead()

    def _wide_c(self) -> Tensor:
        return widen(self.k).reshape(()).reciprocal()

    def to_hypermath(self) -> native.Lorentz:
        return native.Lorentz(self._wide_c().detach())

    def extra_repr(self) -> str:
        return self._describe("k", self.k)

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
        return reduced(dim, keepdim, self._native.minkowski_inner, u, u if v is None else v)

    def inner0(self, v: Tensor, *, keepdim: bool = False, dim: int = -1) -> Tensor:
        """The Minkowski product of the origin and v."""
        time = self._wide_c().rsqrt()
        return reduced(dim, keepdim, lambda v: cast(-time * v[..., 0], v.dtype), v)

    def component_inner(self, x: Tensor, u: Tensor, v: Tensor | None = None) -> Tensor:
        return self._native.inner(x, u, v, keepdim=True)  # with x, nothing cancels far out

    def norm(self, u: Tensor, *, keepdim: bool = False, dim: int = -1) -> Tensor:  # type: ignore[override]
        """The Minkowski length of u, or 0 if it has none. Unlike the others, it takes no point."""
        return root(self.inner(None, u, keepdim=keepdim, dim=dim))

    def projx(self, x: Tensor, *, dim: int = -1) -> Tensor:
        return along(dim, self._native.projx, x)

    def proju(self, x: Tensor, v: Tensor, *, dim: int = -1) -> Tensor:
        return along(dim, self._tangent, x, v)

    def _tangent(self, x: Tensor, v: Tensor) -> Tensor:
        """A v that is tangent but for rounding stays: projecting multiplies that by cosh² r."""
        projected = self._native.proju(x, v)
        residual, rounding = _minkowski(x, v)
        as_given = v.detach() + (projected - projected.detach())  # with the projection's gradient
        return torch.where((residual.abs() <= rounding).unsqueeze(-1), as_given, projected)

    def expmap(
        self, x: Tensor, u: Tensor, *, norm_tan: bool = True, project: bool = True, dim: int = -1
    ) -> Tensor:
        """With ``norm_tan``, u is first projected. Without it, the time of u is not read."""
        return along(dim, self._native.expmap, x, self.proju(x, u, dim=dim) if norm_tan else u)

    retr = expmap

    def expmap0(self, u: Tensor, *, project: bool = True, dim: int = -1) -> Tensor:
        """:meth:`expmap` at the origin. As in geoopt, a time in u shortens the step."""
        return along(dim, self._from_origin, u)

    def _from_origin(self, u: Tensor) -> Tensor:
        """Scripts pass raw features, whose space part geoopt scales by their Minkowski length."""
        model, wide = self._native, widen(u)
        space, time2 = model.space(u), wide[..., :1].square()
        space2 = wide[..., 1:].square().sum(-1, keepdim=True)
        steep = (time2 >= space2) & (time2 > 0)  # which has no such length, and is not scaled
        share = 1 - time2.masked_fill(steep, 0) / space2.masked_fill(steep | (space2 == 0), 1)
        ratio = cast(share.sqrt(), u.dtype)  # exactly 1 for a tangent vector
        reached = model.space(model.from_euclidean(space * ratio)) / ratio
        return model.from_space(torch.where(steep, space, reached))

    def logmap0(self, y: Tensor, *, dim: int = -1) -> Tensor:
        """The vector at the origin that :meth:`expmap0` takes to y."""
        return along(dim, self._native.logmap0, y)

    def logmap0back(self, x: Tensor, *, dim: int = -1) -> Tensor:
        """The vector at x that :meth:`expmap` takes to the origin."""
        model = self._native
        return along(dim, lambda x: model.logmap(x, self._origins(x.shape[-1:], x)), x)

    def transp0back(self, x: Tensor, u: Tensor, *, dim: int = -1) -> Tensor:
        """Parallel transport of u from x to the origin."""
        return along(dim, self._native.transp0back, x, u)

    def _origins(self, shape: Sequence[int], like: Tensor) -> Tensor:
        return self._native.projx(like.new_zeros(shape))

    def origin(
        self,
        *size: Size,
        dtype: torch.dtype | None = None,
        device: Device = None,
        seed: int | None = 42,
    ) -> Tensor:
        like = torch.empty(0, **self._like(dtype, device))
        return self._tagged(self._origins(self._sized(size), like))

    def random_normal(
        self,
        *size: Size,
        mean: float | Tensor = 0,
        std: float | Tensor = 1,
        dtype: torch.dtype | None = None,
        device: Device = None,
    ) -> Tensor:
        """:meth:`expmap0` of normal vectors cut to the length 1, so ``std`` sets no radius."""
        noise = mean + std * torch.randn(self._sized(size), **self._like(dtype, device))
        unit = noise / torch.linalg.vector_norm(noise, dim=-1, keepdim=True)
        return self._tagged(self.expmap0(unit))

    random = random_normal

    def _check_point_on_manifold(
        self, x: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5, dim: int = -1
    ) -> Verdict:
        x, k = x.movedim(dim, -1), self._wide_c().detach().reciprocal()
        square, rounding = _minkowski(x, x)
        near = (square + k).abs() <= atol + rtol * k + rounding
        problem = "x is off the upper sheet of -time^2 + |space|^2 = -k; projx recomputes the time"
        return verdict(near & square.isfinite() & (x[..., 0] > 0), problem)

    def _check_vector_on_tangent(
        self, x: Tensor, u: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5, dim: int = -1
    ) -> Verdict:
        residual, rounding = _minkowski(x.movedim(dim, -1), u.movedim(dim, -1))
        near = (residual.abs() <= atol + rounding) & residual.isfinite()
        return verdict(near, "u is not orthogonal to x in the Minkowski product; proju makes it so")

    # hypermath derives a vector's time, so a projection could only add the rounding of cosh² r.

    def _step(self, x: Tensor, u: Tensor, *momentum: Tensor) -> Sequence[Tensor]:
        if (type(self).retr, type(self).retr_transp) != (Lorentz.retr, Lorentz.retr_transp):
            return super()._step(x, u, *momentum)  # a subclass has a step of its own
        reached = self.retr(x, u, norm_tan=False)
        return [reached, *(self.transp(x, reached, v) for v in momentum)]

    def _settled(self, x: Tensor, momentum: Tensor) -> Tensor:
        return momentum
