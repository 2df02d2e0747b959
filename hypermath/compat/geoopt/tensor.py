"""Tensors and parameters that know their manifold."""

import copy
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

__all__ = ["ManifoldParameter", "ManifoldTensor"]


class ManifoldBase(nn.Module):
    """The base of the manifolds, which make these tensors, and so import this module."""

    flat: ClassVar[type["ManifoldBase"]]
    """The class of the manifold of a tensor that is given none."""


def _forward(name: str) -> Any:
    def method(self: "ManifoldTensor", *args: Any, **kwargs: Any) -> Any:
        return getattr(self.manifold, name)(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"The manifold's ``{name}``, at these points."
    return method


class ManifoldTensor(Tensor):
    """A tensor with a ``manifold``, whose methods it offers with itself as the base point.

    It takes a tensor, whose memory it shares, or the arguments of ``torch.Tensor``. Only the shape
    is checked, so the values may be filled in later. Operations on it give plain tensors.

    >>> point = geoopt.ManifoldTensor(torch.zeros(2), manifold=geoopt.PoincareBall())
    >>> point.expmap(torch.tensor([0.5, 0.0]))
    tensor([0.4621, 0.0000])
    """

    manifold: Any

    __torch_function__ = nn.Parameter.__torch_function__  # which is switched off

    def __new__(
        cls,
        *args: Any,
        manifold: Any = None,
        requires_grad: bool = False,
        device: torch.device | str | None = None,
    ) -> Self:
        given = len(args) == 1 and isinstance(args[0], Tensor)
        data = args[0] if given else Tensor(*args)
        return _make(cls, data.data.to(device), manifold, requires_grad)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Everything happens in ``__new__``, as for any tensor."""

    retr = _forward("retr")
    expmap = _forward("expmap")
    logmap = _forward("logmap")
    inner = _forward("inner")
    proju = _forward("proju")
    transp = _forward("transp")
    retr_transp = _forward("retr_transp")
    expmap_transp = _forward("expmap_transp")
    transp_follow_retr = _forward("transp_follow_retr")
    transp_follow_expmap = _forward("transp_follow_expmap")
    unpack_tensor = _forward("unpack_tensor")

    def proj_(self) -> Tensor:
        """Put stray points on the manifold, in place."""
        return self.copy_(self.manifold.projx(self))

    def dist(self, other: Tensor, p: Any = 2, **kwargs: Any) -> Tensor:
        """The geodesic distance if p is ``"g"``, and else ``torch.dist``."""
        if isinstance(p, str) and p == "g":
            return self.manifold.dist(self, other, **kwargs)
        return torch.dist(self, other, p, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if id(self) not in memo:
            manifold = copy.deepcopy(self.manifold, memo)
            memo[id(self)] = _rebuild(type(self), self.data.clone(), manifold, self.requires_grad)
        return memo[id(self)]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.data, self.manifold, self.requires_grad)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"{type(self).__name__} on {self.manifold!r} containing:\n{self.data!r}"


class ManifoldParameter(ManifoldTensor, nn.Parameter):
    """A parameter of points, for the optimizers of this module's ``optim``.

    Without a ``manifold``, it takes that of ``data``, or else is Euclidean.

    >>> geoopt.ManifoldParameter(geoopt.Lorentz().origin(10, 3)).manifold
    Lorentz(k=1)
    """

    def __new__(
        cls,
        data: Tensor | None = None,
        manifold: Any = None,
        requires_grad: bool = True,
    ) -> Self:
        if isinstance(data, ManifoldTensor):
            if manifold is not None and manifold is not data.manifold:
                raise ValueError(
                    f"ManifoldParameter: data lies on {data.manifold!r}, another object than the "
                    f"given {manifold!r}; pass data.detach() to move it"
                )
            manifold = data.manifold
        elif not isinstance(data, Tensor):
            data = Tensor() if data is None else Tensor(data)
        return _make(cls, data.data, manifold, requires_grad)


def _make(cls: type, data: Tensor, manifold: Any, requires_grad: bool) -> Any:
    manifold = ManifoldBase.flat() if manifold is None else manifold
    if not isinstance(manifold, ManifoldBase):
        came = type(manifold)
        raise TypeError(
            f"{cls.__name__}: manifold must be a Manifold of hypermath.compat.geoopt, got "
            f"{came.__module__}.{came.__name__}; hypermath's own go with hm.ManifoldParameter"
        )
    manifold.assert_check_point(data)  # type: ignore[operator]
    return _rebuild(cls, data, manifold, requires_grad)


def _rebuild(cls: Any, data: Tensor, manifold: Any, requires_grad: bool) -> Any:
    """Pickles name this function, so it must stay where it is."""
    tensor = nn.Parameter.__new__(cls, data, requires_grad)  # makes a leaf of any tensor subclass
    tensor.manifold = manifold
    return tensor
