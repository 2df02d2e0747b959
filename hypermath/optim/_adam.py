"""Riemannian Adam."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.optimizer import ParamsT

from .._core.checks import check_positive
from ._optimizer import Group, RiemannianOptimizer, Rows


class RiemannianAdam(RiemannianOptimizer):
    """``torch.optim.Adam``, with exponential-map steps for points (Bécigneul and Ganea, 2019).

    Each point has one second moment, of its gradient's Riemannian norm, so a step is about ``lr``
    long. The first moment is carried by parallel transport. ``weight_decay`` pulls towards the
    origin: through the gradient, or with ``decoupled_weight_decay`` by shrinking the radius.

    A sparse gradient updates only its own rows and their moments. A parameter group may name a
    ``manifold`` for plain parameters. On ordinary parameters it equals ``Adam``, ``AdamW`` or
    ``SparseAdam``.

    >>> table = hm.nn.Embedding(100, 5, manifold=hm.PoincareBall(), sparse=True)
    >>> optimizer = hm.optim.RiemannianAdam(table.parameters(), lr=0.1)
    >>> table.manifold.dist(*table(torch.tensor([3, 7]))).backward()
    >>> optimizer.step()
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        numbers: dict[str, Any] = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        for name, value in numbers.items():
            check_positive("RiemannianAdam", name, value, zero=True)
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"RiemannianAdam: betas must be two numbers in [0, 1), got {betas}")
        switches = {
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, numbers | switches | {"betas": betas})

    def _state(
        self,
        parameter: Tensor,
        group: Group,
        first: Callable[[], Tensor],
        second: Callable[[], Tensor],
    ) -> dict[str, Tensor]:
        state = self.state[parameter]
        if not state:
            step = torch.zeros((), dtype=torch.float32, device="cpu")
            state.update(step=step, exp_avg=first(), exp_avg_sq=second())
        if group["amsgrad"] and "max_exp_avg_sq" not in state:
            state["max_exp_avg_sq"] = second()
        return state

    def _step_points(self, rows: Rows, group: Group) -> None:
        lr, decay, (beta1, beta2) = group["lr"], group["weight_decay"], group["betas"]
        vectors = partial(rows.zeros, rows.gradient.shape[-1])
        state = self._state(rows.parameter, group, vectors, partial(rows.zeros, 1))
        step, first = state["step"].add_(1).item(), rows.read(state["exp_avg"])
        if not group["decoupled_weight_decay"]:
            rows.add_decay(decay)
        elif decay:
            first = rows.shrink(1 - lr * decay, first)
        first.lerp_(rows.gradient, 1 - beta1)
        square = rows.steps.square(rows.points, rows.gradient)
        second = rows.read(state["exp_avg_sq"]).lerp_(square, 1 - beta2)
        rows.write(state["exp_avg_sq"], second)
        if group["amsgrad"]:
            second = torch.maximum(rows.read(state["max_exp_avg_sq"]), second)
            rows.write(state["max_exp_avg_sq"], second)
        divisor = (second / (1 - beta2**step)).sqrt() + group["eps"]
        rows.move(first * (-lr / (1 - beta1**step) / divisor), (state["exp_avg"], first))

    def _step_ordinary(self, parameters: list[Tensor], group: Group) -> None:
        dense: list[Any] = []
        for parameter in parameters:
            zeros = partial(torch.zeros_like, parameter)
            state = self._state(parameter, group, zeros, zeros)
            if parameter.grad is not None and parameter.grad.is_sparse:
                _step_sparse(parameter, state, group)
            else:
                dense.append(parameter)

        def gather(key: str) -> list[Tensor]:
            return [self.state[p][key] for p in dense if key in self.state[p]]

        names = "amsgrad", "lr", "weight_decay", "eps", "maximize", "decoupled_weight_decay"
        adam(
            dense,
            [parameter.grad for parameter in dense],
            gather("exp_avg"),
            gather("exp_avg_sq"),
            gather("max_exp_avg_sq"),
            gather("step"),
            has_complex=any(parameter.is_complex() for parameter in dense),
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{name: group[name] for name in names},
        )


def _step_sparse(parameter: Tensor, state: dict[str, Tensor], group: Group) -> None:
    if group["weight_decay"] or group["amsgrad"]:
        raise ValueError(
            "RiemannianAdam: an ordinary parameter with sparse gradients steps as in SparseAdam, "
            "which has no weight_decay or amsgrad; put it in a group without them"
        )
    twin = torch.optim.SparseAdam([parameter])
    twin.param_groups[0].update({name: group[name] for name in ("betas", "eps", "lr", "maximize")})
    twin.state[parameter] = {**state, "step": int(state["step"])}  # the same moments, in place
    twin.step()
    state["step"].add_(1)
