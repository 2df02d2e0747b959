"""What the optimizers share: rows and their gradients, and ``stabilize``."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import ParamsT

from ...._core.checks import check_count, check_positive
from ..manifolds import Euclidean, Manifold
from ..tensor import ManifoldTensor

Group = dict[str, Any]

_FLAT = Euclidean()


class ActiveRows:
    """The rows of a parameter that have a gradient: all of them, unless it is sparse."""

    def __init__(self, parameter: Tensor, grad: Tensor, weight_decay: float) -> None:
        self.parameter = parameter
        self.manifold = parameter.manifold if isinstance(parameter, ManifoldTensor) else _FLAT
        self.index: Tensor | None = None
        if grad.is_sparse and parameter.dim() > self.manifold.ndim:
            grad = grad.coalesce()
            self.index = grad.indices()[0].unique_consecutive()
            grad = grad.values() if grad.sparse_dim() == 1 else grad.index_select(0, self.index)
        self.points, grad = self.read(parameter.detach()), grad.to_dense()
        if weight_decay:
            grad = grad.add(self.points, alpha=weight_decay)
        self.gradient = self.manifold.egrad2rgrad(self.points, grad)

    def read(self, whole: Tensor) -> Tensor:
        return whole if self.index is None else whole[self.index]

    def write(self, whole: Tensor, rows: Tensor) -> None:
        if self.index is None:
            whole.copy_(rows)
        else:
            whole[self.index] = rows

    def move(self, step: Tensor, momentum: tuple[Tensor, Tensor] | None = None) -> None:
        """Take the step, and carry the rows of a momentum along into its whole buffer."""
        if momentum is None:
            (moved,) = self.manifold._step(self.points, step)
        else:
            moved, carried = self.manifold._step(self.points, step, momentum[1])
            self.write(momentum[0], carried)
        self.write(self.parameter, moved)


class Optimizer(torch.optim.Optimizer, ABC):
    _momentum: str
    """The key of the state that is a tangent vector."""

    def __init__(self, params: ParamsT, options: Group, unknown: dict[str, Any]) -> None:
        owner = type(self).__name__
        if unknown:
            raise TypeError(
                f"{owner}: {next(iter(unknown))} has no effect on geoopt's steps; drop it, or use "
                "hypermath.optim, which has maximize, decoupled_weight_decay and max_radius"
            )
        for name in ("lr", "eps", "weight_decay", "momentum", "dampening"):
            value = options.get(name, 0)
            number = value.item() if isinstance(value, Tensor) and value.numel() == 1 else value
            check_positive(owner, name, number, zero=True)
        if options["stabilize"] is not None:
            check_count(owner, "stabilize", options["stabilize"])
        super().__init__(params, options)

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        group = self.param_groups[-1]
        named = [group.get("manifold"), *(getattr(p, "manifold", None) for p in group["params"])]
        foreign = [m for m in named[1:] if isinstance(m, nn.Module) and not isinstance(m, Manifold)]
        if named[0] is not None or foreign:  # their points would take Euclidean steps
            self.param_groups.pop()
            raise TypeError(
                f"{type(self).__name__}: points must be in a ManifoldParameter of "
                "hypermath.compat.geoopt. Train hm.ManifoldParameter, hm.nn.Embedding and groups "
                "that name a manifold with hypermath.optim, and geoopt's own with geoopt.optim"
            )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, in place, and return the loss of ``closure`` if there is one."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        rows = ActiveRows(parameter, parameter.grad, group.get("weight_decay", 0))
                        self._step_rows(rows, self.state[parameter], group)
                group["step"] = group.get("step", 0) + 1
            for group in self.param_groups:  # now that every curvature has moved
                if group["stabilize"] is not None and group["step"] % group["stabilize"] == 0:
                    self.stabilize_group(group)
                    continue
                for parameter in _points(group):
                    if any(c.requires_grad for c in parameter.manifold.parameters()):
                        parameter.proj_()  # a ball that shrinks would leave it outside, and NaN
        return loss

    def stabilize(self) -> None:
        """Put all points back on their manifolds, and their momenta on the tangent spaces."""
        for group in self.param_groups:
            self.stabilize_group(group)

    @torch.no_grad()
    def stabilize_group(self, group: Group) -> None:
        """:meth:`stabilize` for one group."""
        for parameter in _points(group):
            parameter.proj_()
            momentum = self.state.get(parameter, {}).get(self._momentum)
            if momentum is not None:
                momentum.copy_(parameter.manifold._reprojected(parameter, momentum))

    @abstractmethod
    def _step_rows(self, rows: ActiveRows, state: dict[str, Any], group: Group) -> None: ...


def _points(group: Group) -> list[ManifoldTensor]:
    return [p for p in group["params"] if isinstance(p, ManifoldTensor)]
