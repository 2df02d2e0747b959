"""What the Riemannian optimizers share: sorting parameters, sparse rows, and saved state."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..manifolds import RiemannianManifold
from ..manifolds.internal import steps_on
from ._parameter import ManifoldParameter, check_holds_points

Group = dict[str, Any]


class Rows:
    """The rows of a parameter that have a gradient: all of them, unless it is sparse."""

    def __init__(
        self, parameter: Tensor, grad: Tensor, manifold: RiemannianManifold, group: Group
    ) -> None:
        self.parameter, self.steps = parameter, steps_on(manifold)
        self.index: Tensor | None = None
        if grad.is_sparse and grad.sparse_dim() == 1 and grad.dim() > 1:
            grad = grad.coalesce()
            self.index, grad = grad.indices()[0], grad.values()
        self.points = self.read(parameter)
        self.gradient = self.steps.gradient(self.points, grad.to_dense())
        if group["maximize"]:
            self.gradient.neg_()

    def zeros(self, size: int) -> Tensor:
        """State for the whole parameter, with ``size`` numbers a point."""
        return self.parameter.new_zeros(*self.parameter.shape[:-1], size)

    def read(self, whole: Tensor) -> Tensor:
        return whole if self.index is None else whole.index_select(0, self.index)

    def write(self, whole: Tensor, rows: Tensor) -> None:
        if self.index is not None:
            whole.index_copy_(0, self.index, rows.to(whole.dtype))
        elif rows is not whole:
            whole.copy_(rows)

    def add_decay(self, weight_decay: float) -> None:
        """Add the gradient of ``weight_decay`` / 2 times the squared distance from the origin."""
        if weight_decay:
            self.gradient.add_(self.steps.outward(self.points), alpha=weight_decay)

    def shrink(self, factor: float, momentum: Tensor) -> Tensor:
        """Scale the distance from the origin, and carry the gradient and a momentum along."""
        carried = self.steps.shrink(self.points, self.gradient, momentum, factor=factor)
        self.points, self.gradient, momentum = carried
        return momentum

    def move(self, step: Tensor, momentum: tuple[Tensor, Tensor] | None) -> None:
        """Take the step, and carry the rows of a momentum along into its whole buffer."""
        moved = self.steps.advance(self.points, step)
        if momentum is not None:
            whole, rows = momentum
            self.write(whole, self.steps.transport(self.points, moved, rows))
        self.write(self.parameter, moved)


class RiemannianOptimizer(torch.optim.Optimizer, ABC):
    """Steps points itself, and hands ordinary parameters to torch's own implementation."""

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        group = self.param_groups[-1]
        if group.get("manifold") is not None:
            try:
                for parameter in group["params"]:
                    if not isinstance(parameter, ManifoldParameter):
                        check_holds_points(type(self).__name__, parameter, group["manifold"])
            except (TypeError, ValueError):
                self.param_groups.pop()
                raise

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, in place, and return the loss of ``closure`` if there is one."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                ordinary = []
                for parameter in group["params"]:
                    if parameter.grad is None:
                        continue
                    # Its own comes first: an Embedding stores its points at c = 1.
                    manifold = getattr(parameter, "manifold", group.get("manifold"))
                    if isinstance(manifold, RiemannianManifold):
                        self._step_points(Rows(parameter, parameter.grad, manifold, group), group)
                    else:
                        ordinary.append(parameter)
                self._step_ordinary(ordinary, group)
        return loss

    def state_dict(self) -> dict[str, Any]:
        """Tensors and numbers alone, so that it loads with ``weights_only=True``."""
        state = super().state_dict()
        for group in state["param_groups"]:
            group.pop("manifold", None)
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load a state, and keep each group's ``manifold``."""
        manifolds = [group.get("manifold") for group in self.param_groups]
        super().load_state_dict(state_dict)
        for group, manifold in zip(self.param_groups, manifolds, strict=True):
            if manifold is not None:
                group["manifold"] = manifold

    @abstractmethod
    def _step_points(self, rows: Rows, group: Group) -> None: ...

    @abstractmethod
    def _step_ordinary(self, parameters: list[Tensor], group: Group) -> None: ...
