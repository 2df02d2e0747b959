"""Riemannian Adam."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from ._optimizer import ActiveRows, Group, Optimizer

__all__ = ["RiemannianAdam", "SparseRiemannianAdam"]


class RiemannianAdam(Optimizer):
    """Adam that steps by each manifold's ``retr``. Gradients may be dense or sparse.

    ``weight_decay`` adds a multiple of the stored coordinates to the Euclidean gradient. Every
    ``stabilize`` steps, the points are projected.

    >>> point = geoopt.ManifoldParameter(torch.zeros(2), manifold=geoopt.PoincareBall())
    >>> optimizer = geoopt.optim.RiemannianAdam([point], lr=0.1, stabilize=10)
    >>> point[0].backward()
    >>> optimizer.step()
    >>> point.detach()
    tensor([-0.0500,  0.0000])
    """

    _momentum = "exp_avg"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        stabilize: int | None = None,
        **unknown: Any,
    ) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(
                f"{type(self).__name__}: betas must be two numbers in [0, 1), got {betas}"
            )
        numbers = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, {**numbers, "amsgrad": amsgrad, "stabilize": stabilize}, unknown)

    def _step_rows(self, rows: ActiveRows, state: dict[str, Any], group: Group) -> None:
        if rows.parameter.dtype == torch.float16:
            raise TypeError(
                f"{type(self).__name__}: the second moment underflows in float16; keep parameters "
                "in float32 and use autocast, or use hypermath.optim.RiemannianAdam"
            )
        for name in ("exp_avg", "exp_avg_sq", *(["max_exp_avg_sq"] if group["amsgrad"] else [])):
            if name not in state:
                state[name] = torch.zeros_like(rows.parameter)
        count = state["step"] = int(state.get("step", 0)) + 1
        beta1, beta2 = group["betas"]
        square = rows.manifold.component_inner(rows.points, rows.gradient)
        first = rows.read(state["exp_avg"]).lerp(rows.gradient, 1 - beta1)
        second = rows.read(state["exp_avg_sq"]).lerp(square, 1 - beta2)
        rows.write(state["exp_avg_sq"], second)
        if group["amsgrad"]:
            second = second.maximum(rows.read(state["max_exp_avg_sq"]))
            rows.write(state["max_exp_avg_sq"], second)
        divisor = ((second / (1 - beta2**count)).sqrt() + group["eps"]) * (1 - beta1**count)
        rows.move(first / divisor * -group["lr"], (state["exp_avg"], first))


class SparseRiemannianAdam(RiemannianAdam):
    """:class:`RiemannianAdam` without ``weight_decay``. Only the rows with a gradient move.

    >>> table = geoopt.ManifoldParameter(torch.zeros(3, 1), manifold=geoopt.PoincareBall())
    >>> nn.functional.embedding(torch.tensor(1), table, sparse=True).backward()
    >>> geoopt.optim.SparseRiemannianAdam([table], lr=0.1).step()
    >>> table.detach().T
    tensor([[ 0.0000, -0.0500,  0.0000]])
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        amsgrad: bool = False,
        *,
        stabilize: int | None = None,
    ) -> None:
        super().__init__(params, lr, betas, eps, 0, amsgrad, stabilize=stabilize)
