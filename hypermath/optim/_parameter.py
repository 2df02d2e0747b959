"""A parameter whose rows are points."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._core.callers import running, uncompiled
from .._core.loading import FLAG
from ..manifolds import RiemannianManifold
from ..manifolds._casts import cast_points
from ..manifolds._checks import check_manifold
from ..manifolds._unit_curvature import keeps_points_valid
from ._foreign import refuse_euclidean_step

_GRAD: Any = Tensor.grad
_GRAD_FN: Any = Tensor.grad_fn


def check_holds_points(owner: str, data: Tensor, manifold: RiemannianManifold) -> None:
    check_manifold(owner, "manifold", manifold, RiemannianManifold)
    manifold._check_shapes(owner, {"data": data})
    if not keeps_points_valid(manifold):
        raise ValueError(
            f"{owner}: stored points would leave {manifold!r} as c moves; use hm.nn.Embedding, or "
            "Lorentz(store_time=False)"
        )
    manifold._require_points(owner, "data", data)


@uncompiled
def _read_grad(parameter: "ManifoldParameter") -> Tensor | None:
    grad = _GRAD.__get__(parameter)
    stepping = "step", "_init_group"  # the compiler runs the second alone
    if grad is not None and (optimizer := running(torch.optim.Optimizer, stepping)) is not None:
        refuse_euclidean_step(optimizer, parameter)
    return grad


@uncompiled
def _read_grad_fn(parameter: "ManifoldParameter") -> Any:
    if (module := running(nn.Module, ["register_parameter"])) is not None:
        from ._holding import guard_points  # which imports this module

        guard_points(module)
    return _GRAD_FN.__get__(parameter)


class ManifoldParameter(nn.Parameter):
    """A parameter of points, which the optimizers of :mod:`hypermath.optim` keep on ``manifold``.

    Any other optimizer raises a ``TypeError`` before it moves them, and a cast or a load that
    cannot keep them raises a ``ValueError``. In a module, a parameter of the same shape that takes
    this one's place is points too, as after ``to_empty`` or Hugging Face's ``from_pretrained``.

    >>> ball = hm.PoincareBall()
    >>> hm.ManifoldParameter(ball.random_normal(10, 2), ball).manifold
    PoincareBall(c=1)
    """

    manifold: RiemannianManifold

    def __new__(
        cls, data: Tensor, manifold: RiemannianManifold, requires_grad: bool = True
    ) -> Self:
        check_holds_points("ManifoldParameter", data, manifold)
        return cls._wrap(data, manifold, requires_grad)

    def __init__(
        self, data: Tensor, manifold: RiemannianManifold, requires_grad: bool = True
    ) -> None:
        """Everything happens in ``__new__``, as for any tensor."""

    @classmethod
    def _wrap(cls, data: Tensor, manifold: RiemannianManifold, requires_grad: bool) -> Self:
        """Without checks: copies must work on any values, as must empty storage."""
        parameter = nn.Parameter.__new__(cls, data.detach(), requires_grad)
        parameter.manifold = manifold
        return parameter

    # Torch has only global hooks for what optimizers and modules do with a parameter. But every
    # step reads grad first, a module reads grad_fn as it takes a parameter, and a cast sets data.

    grad: Any = property(_read_grad, _GRAD.__set__, _GRAD.__delete__)
    grad_fn: Any = property(_read_grad_fn)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data" and _is_cast(self.data, value):
            value = cast_points("cast", self.manifold, self.data, value.dtype).to(value.device)
        super().__setattr__(name, value)

    @property
    def _is_hf_initialized(self) -> bool:
        """Hugging Face's ``post_init`` redraws a table without this flag, and draws no points."""
        return vars(self).get(FLAG, not self.is_meta)

    @_is_hf_initialized.setter
    def _is_hf_initialized(self, loaded: bool) -> None:
        vars(self)[FLAG] = loaded

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if id(self) not in memo:
            manifold = copy.deepcopy(self.manifold, memo)
            memo[id(self)] = self._wrap(self.data.clone(), manifold, self.requires_grad)
        return memo[id(self)]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _rebuild, (self.data, self.manifold, self.requires_grad)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"ManifoldParameter on {self.manifold!r} containing:\n{self.data!r}"


def _rebuild(data: Tensor, manifold: RiemannianManifold, requires_grad: bool) -> ManifoldParameter:
    """Pickles name this function, so it must stay where it is."""
    return ManifoldParameter._wrap(data, manifold, requires_grad)


def _is_cast(old: Tensor, new: Tensor) -> bool:
    if old.dtype == new.dtype or old.shape != new.shape or old.is_meta or new.is_meta:
        return False
    return new.is_floating_point() and torch.allclose(old.to(new), new, 0, 0, equal_nan=True)
