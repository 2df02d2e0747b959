"""What the Riemannian optimizers share: their options, sorting parameters, and saved state."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from .._core.checks import check_positive
from .._core.dtypes import working_dtype
from ..manifolds import RiemannianManifold
from ..manifolds._steps import stepper_on
from ._parameter import ManifoldParameter, check_holds_points
from ._step import Group, Rule, at_least_float32, is_half, manifold_of, step_

Plan = tuple[Rule, list[Tensor], dict[str, Any]]
"""A rule, with the moments and the numbers that it gets."""


def check_rate(owner: str, lr: float | Tensor) -> None:
    if not isinstance(lr, Tensor):
        check_positive(owner, "lr", lr, zero=True)
    elif lr.numel() != 1:
        raise ValueError(f"{owner}: a tensor lr must hold one number, got shape {tuple(lr.shape)}")
    elif not lr.is_meta:
        check_positive(owner, "lr", lr.item(), zero=True)


def check_route(owner: str, foreach: bool | None, fused: bool | None) -> None:
    if foreach and fused:
        raise RuntimeError(f"{owner}: foreach and fused cannot both be True")


def zeros_for(points: Tensor, manifold: RiemannianManifold | None = None) -> Tensor:
    """A moment: one vector of ``manifold`` for each point, or else one number."""
    width = 1 if manifold is None else stepper_on(manifold).width(points.shape[-1])
    return points.new_zeros(*points.shape[:-1], width, dtype=working_dtype(points.dtype))


class RiemannianOptimizer(torch.optim.Optimizer, ABC):
    """Steps points itself, and hands ordinary parameters to torch's own implementation."""

    riemannian = True  # a ManifoldParameter refuses the steps of an optimizer without this

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            self._check_group(self.param_groups[-1])
        except (TypeError, ValueError):
            self.param_groups.pop()
            raise

    def _check_group(self, group: Group) -> None:
        owner = type(self).__name__
        if group.get("max_radius") is not None:
            group["max_radius"] = check_positive(owner, "max_radius", group["max_radius"])
        for parameter in group["params"]:
            manifold_of(owner, parameter, group)
            if group.get("manifold") is not None and not isinstance(parameter, ManifoldParameter):
                check_holds_points(owner, parameter, group["manifold"])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, in place, and return the loss of ``closure`` if there is one."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                self._step_group(group)
        return loss

    def _step_group(self, group: Group) -> None:
        ordinary, values, grads = [], [], []
        for parameter in group["params"]:
            if (grad := parameter.grad) is None:
                continue
            master = None
            if is_half(parameter):
                state = self.state[parameter]
                if "master" not in state:  # an older pickle has its moments in half precision
                    state.update(_float32_moments(state), master=parameter.detach().float())
                master = state["master"]
            manifold = manifold_of(type(self).__name__, parameter, group)
            if manifold is not None:
                copies = [parameter] if master is None else [parameter, master]
                self._step_points(copies, grad, manifold, group)
                continue
            if master is not None:  # where it no longer gives the value, the user has written that
                master.copy_(torch.where(master.to(parameter) == parameter, master, parameter))
            ordinary.append(parameter)
            values.append(parameter if master is None else master)
            grads.append(at_least_float32(grad))
        if ordinary:
            self._step_ordinary(ordinary, values, grads, group)
        for parameter, value in zip(ordinary, values, strict=True):
            if value is not parameter:
                parameter.copy_(value)

    def _step_points(
        self, copies: list[Tensor], grad: Tensor, manifold: RiemannianManifold, group: Group
    ) -> None:
        (rule, moments, numbers), lr = self._plan(copies[0], manifold, group), group["lr"]
        numbers["lr"] = lr.reshape(()) if isinstance(lr, Tensor) else lr
        if group.get("maximize"):
            numbers["sign"] = -1
        if group["weight_decay"]:
            name = "shrinkage" if group.get("decoupled_weight_decay") else "weight_decay"
            numbers[name] = group["weight_decay"]
        if group.get("max_radius") is not None:
            numbers["max_radius"] = group["max_radius"]
        step_(rule, manifold, copies, moments, grad, numbers)

    def state_dict(self) -> dict[str, Any]:
        """Tensors and numbers alone, so that it loads with ``weights_only=True``."""
        state = super().state_dict()
        for group in state["param_groups"]:
            group.pop("manifold", None)
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load a state. A group keeps its ``manifold``, and any option that the state lacks."""
        groups = self.param_groups
        seen: list[dict[str, Any]] = []

        def restore(_: torch.optim.Optimizer) -> None:
            for group, old, saved in zip(
                self.param_groups, groups, seen[0]["param_groups"], strict=True
            ):
                group.update({key: value for key, value in old.items() if key not in group})
                for parameter, key in zip(group["params"], saved["params"], strict=True):
                    if is_half(parameter) and key in seen[0]["state"]:  # torch has rounded it
                        state = _float32_moments(seen[0]["state"][key], parameter.device, copy=True)
                        self.state[parameter].update(state)

        # Moments follow their parameter's dtype. Newer releases of torch warn unless told so.
        preserve_dtype = getattr(torch.optim, "preserve_state_dtype_on_load", nullcontext)
        with (
            preserve_dtype(False),
            # As hooks, these see the state after the user's own have adapted it.
            self.register_load_state_dict_pre_hook(lambda _, adapted: seen.append(adapted)),
            self.register_load_state_dict_post_hook(restore, prepend=True),
        ):
            super().load_state_dict(state_dict)

    @abstractmethod
    def _plan(self, points: Tensor, manifold: RiemannianManifold, group: Group) -> Plan:
        """For the next step of these points. The first one makes their state."""

    @abstractmethod
    def _step_ordinary(
        self, parameters: list[Tensor], values: list[Tensor], grads: list[Tensor], group: Group
    ) -> None:
        """Step ``values`` in place. They are the parameters, or their masters in float32."""


def _float32_moments(
    state: dict[str, Any], device: torch.device | None = None, copy: bool = False
) -> dict[str, Tensor]:
    """The moments and the master among one parameter's state, in float32."""
    return {
        name: value.to(device=device, dtype=torch.float32, copy=copy)
        for name, value in state.items()
        if name != "step" and isinstance(value, Tensor)
    }
