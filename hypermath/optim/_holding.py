"""Keep a module's points through whatever loads or replaces its parameters.

Pickles of such a module name its table and its two hooks, so those must stay where they are.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .._core.callers import is_called_from
from .._core.loading import FLAG, check_state, is_loaded
from ..manifolds import RiemannianManifold
from ..manifolds._casts import cast_points
from ._foreign import guard_shards
from ._parameter import ManifoldParameter


def adopt(parameter: Any, manifold: RiemannianManifold) -> None:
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
            _succeed(old, new, manifold)
        super().__setitem__(name, new)


def _succeed(old: Tensor, new: Tensor, manifold: RiemannianManifold) -> None:
    if old.is_meta and is_loaded(new) and new.dtype == torch.float64:
        kept = cast_points("from_pretrained", manifold, new.data, old.dtype)
        Tensor.__setattr__(new, "data", kept)  # which is checked already
    elif old.is_meta and _is_raw(new):
        new.data.copy_(manifold.origin(manifold._dimension(new.shape[-1]), dtype=new.dtype))
        vars(new)[FLAG] = False  # so that the model's own _init_weights may fill it
    adopt(new, manifold)


def _is_raw(new: Tensor) -> bool:
    """Whether ``from_pretrained`` assigns empty memory, for points that its checkpoint lacks."""
    return type(new) is nn.Parameter and not is_loaded(new) and is_called_from("transformers")


def _before_loading(
    module: nn.Module, state: dict[str, Any], prefix: str, metadata: dict[str, Any], *_: Any
) -> None:
    check_state(module, state, prefix, holds_points=True)
    if metadata.get("assign_to_params_buffers"):  # which casts nothing
        return
    for name, own in module.named_parameters(prefix[:-1], recurse=False):
        saved, manifold = state.get(name), _manifold_of(own)
        fits = isinstance(saved, Tensor) and saved.is_floating_point() and saved.shape == own.shape
        if manifold is not None and fits:
            state[name] = cast_points("load_state_dict", manifold, state[name], own.dtype)


def _ask_for_every_digit(module: nn.Module, state: dict[str, Any], prefix: str, _: Any) -> None:
    """``from_pretrained`` casts to the dtypes in the empty model's state, and checks nothing."""
    for name, own in module.named_parameters(prefix[:-1], recurse=False):
        if own.is_meta and isinstance(own, ManifoldParameter) and is_called_from("transformers"):
            state[name] = own.detach().double()
