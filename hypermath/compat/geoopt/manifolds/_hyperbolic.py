"""What the ball and the hyperboloid share: a hypermath manifold that does the work."""

from abc import abstractmethod
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from .... import manifolds as native
from ...._core.checks import check_positive
from ._axes import along, per_point, reduced
from .base import Manifold


def as_curvature(owner: str, name: str, value: float | Tensor) -> Tensor:
    """One positive number, in its own dtype or the default one."""
    if not isinstance(value, Real) and (count := torch.as_tensor(value).numel()) != 1:
        raise ValueError(
            f"{owner}: {name} must be one number, got {count}; for several curvatures, make one "
            "manifold each, or a ProductManifold"
        )
    tensor = torch.as_tensor(value).detach()
    if not tensor.is_floating_point():
        tensor = tensor.to(torch.get_default_dtype())
    if isinstance(value, Real) or not tensor.is_meta:
        number = value if isinstance(value, Real) else tensor.item()
        if number == 0:
            raise ValueError(f"{owner}: {name} must be positive; flat space is Euclidean(1)")
        check_positive(owner, name, number)
    return tensor


class Follower(native.Manifold):
    """A model whose c is read from its leader at every call, and so learns and loads with it."""

    leader: "Hyperbolic | None" = None  # while the model's constructor runs

    @property
    def c(self) -> Tensor:
        leader = self.leader
        return torch.ones((), dtype=torch.float64) if leader is None else leader._wide_c()

    @c.setter
    def c(self, c: float | Tensor) -> None:
        """The model's constructor assigns a c of its own, which is never read."""


class Hyperbolic(Manifold):
    """The curvature is a parameter with geoopt's name and meaning, so its checkpoints load.

    ``project=`` has no effect, since every result is on the manifold.
    """

    ndim = 1
    reversible = False
    _model: type[Any]
    _follower: Follower

    @abstractmethod
    def _wide_c(self) -> Tensor:
        """hypermath's c, as a 0-d tensor in the widest dtype."""

    def _lead(self) -> Any:
        """Neither is the other's submodule, so the state dict has the curvature alone."""
        follower = self._model()
        vars(follower)["leader"], vars(self)["_follower"] = self, follower
        return follower

    @property
    def _native(self) -> Any:
        follower = self._follower
        return follower if follower.leader is self else self._lead()  # after a shallow copy

    def dist(self, x: Tensor, y: Tensor, *, keepdim: bool = False, dim: int = -1) -> Tensor:
        return reduced(dim, keepdim, self._native.dist, x, y)

    def dist2(self, x: Tensor, y: Tensor, *, keepdim: bool = False, dim: int = -1) -> Tensor:
        return reduced(dim, keepdim, self._native.dist2, x, y)

    def dist0(self, x: Tensor, *, dim: int = -1, keepdim: bool = False) -> Tensor:
        """The distance from the origin."""
        return reduced(dim, keepdim, self._native.dist0, x)

    def logmap(self, x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
        return along(dim, self._native.logmap, x, y)

    def egrad2rgrad(self, x: Tensor, u: Tensor, *, dim: int = -1) -> Tensor:
        return along(dim, self._native.egrad2rgrad, x, u)

    def transp(self, x: Tensor, y: Tensor, v: Tensor, *, dim: int = -1) -> Tensor:
        return along(dim, self._native.transp, x, y, v)

    def transp0(self, y: Tensor, u: Tensor, *, dim: int = -1) -> Tensor:
        """Parallel transport of u from the origin to y."""
        return along(dim, self._native.transp0, y, u)

    def geodesic_unit(
        self, t: float | Tensor, x: Tensor, u: Tensor, *, dim: int = -1, project: bool = True
    ) -> Tensor:
        """The point at the distance t from x, in the direction of u."""

        def walk(t: Tensor, x: Tensor, u: Tensor) -> Tensor:
            length = self._native.norm(x, u, keepdim=True)
            return self._native.expmap(x, u / length.masked_fill(length == 0, 1) * t.to(u.dtype))

        return along(dim, walk, per_point("geodesic_unit", "t", t, dim, x, u), x, u)

    @abstractmethod
    def expmap(self, x: Tensor, u: Tensor, *, project: bool = True, dim: int = -1) -> Tensor: ...

    @abstractmethod
    def retr(self, x: Tensor, u: Tensor, *, dim: int = -1) -> Tensor: ...

    def expmap_transp(
        self, x: Tensor, u: Tensor, v: Tensor, *, dim: int = -1, project: bool = True
    ) -> tuple[Tensor, Tensor]:
        reached = self.expmap(x, u, dim=dim, project=project)
        return reached, self.transp(x, reached, v, dim=dim)

    def retr_transp(
        self, x: Tensor, u: Tensor, v: Tensor, *, dim: int = -1
    ) -> tuple[Tensor, Tensor]:
        reached = self.retr(x, u, dim=dim)
        return reached, self.transp(x, reached, v, dim=dim)

    def transp_follow_expmap(
        self, x: Tensor, u: Tensor, v: Tensor, *, dim: int = -1, project: bool = True
    ) -> Tensor:
        return self.expmap_transp(x, u, v, dim=dim, project=project)[1]

    def transp_follow_retr(self, x: Tensor, u: Tensor, v: Tensor, *, dim: int = -1) -> Tensor:
        return self.retr_transp(x, u, v, dim=dim)[1]

    def _like(self, dtype: torch.dtype | None, device: Any) -> dict[str, Any]:
        """Options for a new tensor, which default to the curvature's."""
        return {"dtype": dtype or self.dtype, "device": self.device if device is None else device}

    def _describe(self, name: str, value: Tensor) -> str:
        learnable = any(parameter.requires_grad for parameter in self.parameters())
        shown = "?" if value.is_meta else f"{value.item():g}"
        return f"{name}={shown}" + (", learnable=True" if learnable else "")
