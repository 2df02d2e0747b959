"""A parameter whose rows are points."""

import copy
import warnings
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._core.loading import FLAG, is_loaded
from ..manifolds import RiemannianManifold
from ..manifolds.internal import check_manifold, check_shapes, keeps_points_valid, require_points


def check_holds_points(owner: str, data: Tensor, manifold: RiemannianManifold) -> None:
    check_manifold(owner, "manifold", manifold, RiemannianManifold)
    check_shapes(owner, manifold, data=data)
    if not keeps_points_valid(manifold):
        raise ValueError(
            f"{owner}: stored points would leave {manifold!r} as c moves; use hm.nn.Embedding, or "
            "Lorentz(store_time=False)"
        )
    require_points(owner, "data", data, manifold)


class ManifoldParameter(nn.Parameter):
    """A parameter of points, which the optimizers of :mod:`hypermath.optim` keep on ``manifold``.

    ``to("meta")``, ``to_empty``, ``load_state_dict(assign=True)``, ``from_pretrained`` and FSDP
    replace any parameter by a plain one. :class:`~hypermath.nn.Embedding` restores its own; for
    others, name the ``manifold`` in the optimizer's parameter group. Making one under
    ``torch.device("meta")`` warns of this. A cast to a narrower dtype can round a far point onto
    the ball's rim, and ``manifold.projx`` pulls it back.

    >>> ball = hm.PoincareBall()
    >>> hm.ManifoldParameter(ball.random_normal(10, 2), ball).manifold
    PoincareBall(c=1)
    """

    manifold: RiemannianManifold

    def __new__(
        cls, data: Tensor, manifold: RiemannianManifold, requires_grad: bool = True
    ) -> Self:
        check_holds_points("ManifoldParameter", data, manifold)
        if data.is_meta and torch.get_default_device().type == "meta":
            warnings.warn(
                "ManifoldParameter: whatever loads a model that was built on the meta device, as "
                "from_pretrained does, puts a plain parameter in this one's place, which takes "
                "Euclidean steps; keep the points in an hm.nn.Embedding, or name the manifold in "
                "the optimizer's parameter group",
                stacklevel=2,
            )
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

    @property
    def _is_hf_initialized(self) -> bool:
        """Hugging Face's ``post_init`` redraws a table without this flag, and draws no points."""
        return is_loaded(self) or not self.is_meta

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
