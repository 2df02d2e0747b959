"""Refuse an optimizer that would take Euclidean steps on points."""

from functools import cache
from typing import Any

from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ..manifolds import Euclidean, Product, RiemannianManifold


def refuse_euclidean_step(optimizer: Optimizer, parameter: Any) -> None:
    """Raise if the optimizer knows no manifolds, and would move these points."""
    manifold = parameter.manifold
    if getattr(optimizer, "riemannian", False) or _is_flat(manifold):
        return
    if any(isinstance(inner, Optimizer) for inner in vars(optimizer).values()):
        return  # a wrapper; the optimizer inside it gets its own turn
    for group in optimizer.param_groups:
        if any(own is parameter for own in group["params"]) and group.get("lr") != 0:
            kind = type(optimizer)
            raise TypeError(
                f"{kind.__name__} of {kind.__module__} takes Euclidean steps, and a parameter of "
                f"shape {tuple(parameter.shape)} holds points of {type(manifold).__name__}; use "
                "hm.optim.RiemannianAdam or RiemannianSGD, which train ordinary parameters too, or "
                "freeze the points with requires_grad_(False)"
            )


@cache
def guard_shards() -> None:
    """FSDP's parameters cannot be a ``ManifoldParameter``, so only a global hook guards them."""

    def before_step(optimizer: Optimizer, *_: Any) -> None:
        for parameter in (p for group in optimizer.param_groups for p in group["params"]):
            points = isinstance(getattr(parameter, "manifold", None), RiemannianManifold)
            if points and parameter.requires_grad and hasattr(parameter, "device_mesh"):
                refuse_euclidean_step(optimizer, parameter)

    register_optimizer_step_pre_hook(before_step)


def _is_flat(manifold: RiemannianManifold) -> bool:
    if isinstance(manifold, Product):
        return all(map(_is_flat, manifold.factors))
    return isinstance(manifold, Euclidean)
