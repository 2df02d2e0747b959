"""A parameter of points, and the guards that keep it one through whatever loads or replaces it.

Pickles name ``_rebuild``, and the table and the two hooks that :func:`guard_points` gives a module.
"""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._core.callers import is_called_from, running, uncompiled
from .._core.loading import FLAG, check_state, is_loaded
from ..manifolds import RiemannianManifold
from ..manifolds._casts import cast_points
from ..manifolds._checks import check_manifold
from ..manifolds._unit_curvature import keeps_points_valid
from ._step_guard import guard_shards, refuse_euclidean_step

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


def make_points(parameter: Any, manifold: RiemannianManifold) -> None:
    """Make a parameter points in place, so that a tied layer or an optimizer still holds it."""
    if getattr(parameter, "manifold", None) is None:
        parameter.manifold = manifold
    if type(parameter) is nn.Parameter:
        parameter.__class__ = ManifoldParameter
    elif hasattr(parameter, "device_mesh"):
        guard_shards()


def guard_points(module: nn.Module) -> None:
    """Give the module its table and its hooks, once."""
    if not isinstance(table := vars(module)["_parameters"], _Parameters):
        vars(module)["_parameters"] = _Parameters(table)
        module.register_load_state_dict_pre_hook(_before_loading)
        module.register_state_dict_post_hook(_ask_for_every_digit)


def _manifold_of(parameter: object) -> RiemannianManifold | None:
    manifold = getattr(parameter, "manifold", None)
    return manifold if isinstance(manifold, RiemannianManifold) else None


class _Parameters(dict[str, Any]):
    """A module's table of parameters, in which a plain one that replaces points becomes points."""

    def __setitem__(self, name: str, new: Any) -> None:
        old: Any = self.get(name)
        manifold = _manifold_of(old)
        if manifold is not None and isinstance(new, nn.Parameter) and new.shape == old.shape:
            _take_over_points(old, new, manifold)
        super().__setitem__(name, new)


def _take_over_points(old: Tensor, new: Tensor, manifold: RiemannianManifold) -> None:
    if old.is_meta and is_loaded(new) and new.dtype == torch.float64:
        kept = cast_points("from_pretrained", manifold, new.data, old.dtype)
        Tensor.__setattr__(new, "data", kept)  # which is checked already
    elif old.is_meta and _is_empty_memory(new):
        new.data.copy_(manifold.origin(manifold._dimension(new.shape[-1]), dtype=new.dtype))
        vars(new)[FLAG] = False  # so that the model's own _init_weights may fill it
    make_points(new, manifold)


def _is_empty_memory(new: Tensor) -> bool:
    """Whether ``from_pretrained`` assigns empty memory, for points that its checkpoint lacks."""
    return type(new) is nn.Parameter and not is_loaded(new) and is_called_from("transformers")


def _before_loading(
    module: nn.Module, state: dict[str, Any], prefix: str, metadata: dict[str, Any], *_: Any
) -> None:
    check_state(module, state, prefix, holds_points=True)
    if metadata.get("assign_to_params_buffers"):  # which casts nothing
        return
    for name, parameter in module.named_parameters(prefix[:-1], recurse=False):
        saved, manifold = state.get(name), _manifold_of(parameter)
        fits = (
            isinstance(saved, Tensor)
            and saved.is_floating_point()
            and saved.shape == parameter.shape
        )
        if manifold is not None and fits:
            state[name] = cast_points("load_state_dict", manifold, state[name], parameter.dtype)


def _ask_for_every_digit(module: nn.Module, state: dict[str, Any], prefix: str, _: Any) -> None:
    """``from_pretrained`` casts to the dtypes in the empty model's state, and checks nothing."""
    for name, parameter in module.named_parameters(prefix[:-1], recurse=False):
        if (
            parameter.is_meta
            and isinstance(parameter, ManifoldParameter)
            and is_called_from("transformers")
        ):
            state[name] = parameter.detach().double()
