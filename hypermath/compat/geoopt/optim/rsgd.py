"""Riemannian stochastic gradient descent."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from ._optimizer import ActiveRows, Group, Optimizer

__all__ = ["RiemannianSGD", "SparseRiemannianSGD"]


class RiemannianSGD(Optimizer):
    """SGD that steps by each manifold's ``retr``. Gradients may be dense or sparse.

    The momentum starts at zero. ``weight_decay`` and ``stabilize`` are as in
    :class:`RiemannianAdam`.

    >>> point = geoopt.ManifoldParameter(torch.zeros(2), manifold=geoopt.PoincareBall())
    >>> point[0].backward()
    >>> geoopt.optim.RiemannianSGD([point], lr=0.1).step()
    >>> point.detach()
    tensor([-0.0250,  0.0000])
    """

    _momentum = "momentum_buffer"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        stabilize: int | None = None,
        **unknown: Any,
    ) -> None:
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError(f"{type(self).__name__}: nesterov needs a momentum and no dampening")
        numbers = {"momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        options = {"lr": lr, **numbers, "nesterov": nesterov, "stabilize": stabilize}
        super().__init__(params, options, unknown)

    def _step_rows(self, rows: ActiveRows, state: dict[str, Any], group: Group) -> None:
        lr, momentum = group["lr"], group["momentum"]
        if not momentum:
            rows.move(rows.gradient * -lr)
            return
        if "momentum_buffer" not in state:
            state["momentum_buffer"] = torch.zeros_like(rows.parameter)
        buffer = state["momentum_buffer"]
        velocity = momentum * rows.read(buffer) + (1 - group["dampening"]) * rows.gradient
        direction = rows.gradient + momentum * velocity if group["nesterov"] else velocity
        rows.move(direction * -lr, (buffer, velocity))


class SparseRiemannianSGD(RiemannianSGD):
    """:class:`RiemannianSGD` without ``weight_decay``. Only the rows with a gradient move.

    >>> table = geoopt.ManifoldParameter(torch.zeros(3, 1), manifold=geoopt.PoincareBall())
    >>> nn.functional.embedding(torch.tensor(1), table, sparse=True).backward()
    >>> geoopt.optim.SparseRiemannianSGD([table], lr=0.1).step()
    >>> table.detach().T
    tensor([[ 0.0000, -0.0250,  0.0000]])
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor,
        momentum: float = 0,
        dampening: float = 0,
        nesterov: bool = False,
        stabilize: int | None = None,
    ) -> None:
        super().__init__(params, lr, momentum, dampening, 0, nesterov, stabilize)
