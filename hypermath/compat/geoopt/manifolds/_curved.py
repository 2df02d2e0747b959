"""What the manifolds that have a curvature share. Their methods are the ``math`` functions."""

from abc import abstractmethod
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from ...._core.checks import check_positive
from ._arguments import Number
from .base import Device, Manifold, Size


def as_curvature(owner: str, name: str, value: Number) -> Tensor:
    """One positive number, in its own dtype or the default one."""
    if (count := (tensor := as_floating(value)).numel()) != 1:
        raise ValueError(
            f"{owner}: {name} must be one number, got {count}; for several curvatures, use "
            "Stereographic, or a ProductManifold"
        )
    if isinstance(value, Real) or not tensor.is_meta:
        number = value if isinstance(value, Real) else tensor.item()
        if number == 0:
            raise ValueError(f"{owner}: {name} must be positive; flat space is Euclidean(1)")
        check_positive(owner, name, number)
    return tensor


def as_floating(value: Number) -> Tensor:
    tensor = torch.as_tensor(value).detach()
    return tensor if tensor.is_floating_point() else tensor.to(torch.get_default_dtype())


def method(function: Callable[..., Tensor], names: str = "", project: bool = False) -> Any:
    """``function`` at the manifold's own k, with other ``names`` for its first arguments.

    With ``project``, it takes that option too.
    """
    original = signature(function)
    renamed = dict(zip(names.split(), original.parameters, strict=False))

    @wraps(function)
    def bound(self: "Curved", *args: Any, **options: Any) -> Tensor:
        passed = {renamed.get(n, n): x for n, x in options.items() if n != "project" or not project}
        return function(*args, k=self.k, **passed)

    taken = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *original.parameters.values()]
    taken[1 : 1 + len(renamed)] = [
        p.replace(name=new) for new, p in zip(renamed, taken[1:], strict=False)
    ]
    taken += [Parameter("project", Parameter.KEYWORD_ONLY, default=True, annotation=bool)] * project
    shown = sorted((p for p in taken if p.name != "k"), key=lambda p: p.kind)
    vars(bound)["__signature__"] = original.replace(parameters=shown)
    return bound


class Curved(Manifold):
    """The curvature is a parameter with geoopt's name and meaning, so its checkpoints load.

    ``project=`` has no effect, since every result is on the manifold.
    """

    ndim = 1
    reversible = False
    k: Tensor
    expmap: Any
    expmap0: Any
    retr: Any
    transp: Any

    @abstractmethod
    def _origin_vectors(self, noise: Tensor, mean: Number, std: Number) -> Tensor:
        """The vectors at the origin that :meth:`random_normal` makes of its noise."""

    def random_normal(
        self,
        *size: Size,
        mean: Number = 0,
        std: Number = 1,
        dtype: torch.dtype | None = None,
        device: Device = None,
    ) -> Tensor:
        """``expmap0`` of normal vectors, whose n coordinates each deviate by std / √n.

        ``Lorentz`` cuts them to the length 1 instead, so there ``std`` sets no radius.
        """
        noise = torch.randn(self._sized(size), **self._like(dtype, device))
        return self._tagged(self.expmap0(self._origin_vectors(noise, mean, std)))

    random = random_normal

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
        shown = "?" if value.is_meta or value.numel() != 1 else f"{value.item():g}"
        return f"{name}={shown}" + (", learnable=True" if learnable else "")
