"""Riemannian Adam."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.optimizer import ParamsT

from .._core.checks import check_positive
from .._core.dtypes import widen
from .._core.modes import is_traced
from ..manifolds import RiemannianManifold
from ..manifolds._steps import Stepper
from ._optimizer import Plan, RiemannianOptimizer, check_rate, check_route, zeros_for
from ._step import Group, Move, register_rule


@register_rule
def _adam(
    stepper: Stepper,
    x: Tensor,
    gradient: Tensor,
    first: Tensor,
    second: Tensor,
    largest: Tensor | None = None,
    *,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    eps: Tensor,
    correction1: Tensor,
    correction2: Tensor,
    shrinkage: Tensor | None = None,
) -> Move:
    first = beta1 * first + (1 - beta1) * gradient
    seconds = [beta2 * second + (1 - beta2) * stepper.square(x, gradient)]
    if largest is not None:
        seconds.append(torch.maximum(largest, seconds[0]))
    if shrinkage is not None:
        x, first = stepper.shrink(x, first, factor=1 - lr * shrinkage)
    rate = -lr / correction1 / ((seconds[-1] / correction2).sqrt() + eps)
    return x, rate * first, [first, *seconds]


class RiemannianAdam(RiemannianOptimizer):
    """``torch.optim.Adam``, with exponential-map steps for points (Bécigneul and Ganea, 2019).

    Each point has one second moment, of its gradient's Riemannian norm, so a step is about ``lr``
    long. The first moment is carried by parallel transport. ``weight_decay`` pulls towards the
    origin: through the gradient, or with ``decoupled_weight_decay`` by shrinking the radius.

    A sparse gradient updates only its own rows and their moments. A parameter group may name a
    ``manifold`` for plain parameters. On ordinary parameters it equals ``Adam``, ``AdamW`` or
    ``SparseAdam``. Half precision has its moments and a master copy in float32.

    A step leaves no point farther than ``max_radius`` from the origin. That is measured on the
    parameter's own manifold, which for an :class:`~hypermath.nn.Embedding` has c = 1.
    ``capturable`` keeps the count of steps on the device, as a CUDA graph needs. ``foreach`` and
    ``fused`` choose torch's implementation for the ordinary parameters.

    >>> table = hm.nn.Embedding(100, 5, manifold=hm.PoincareBall(), sparse=True)
    >>> optimizer = hm.optim.RiemannianAdam(table.parameters(), lr=0.1)
    >>> table.manifold.dist(*table(torch.tensor([3, 7]))).backward()
    >>> optimizer.step()
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
        max_radius: float | None = None,
    ) -> None:
        check_rate("RiemannianAdam", lr)
        check_route("RiemannianAdam", foreach, fused)
        numbers: dict[str, Any] = {"eps": eps, "weight_decay": weight_decay}
        for name, value in numbers.items():
            check_positive("RiemannianAdam", name, value, zero=True)
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"RiemannianAdam: betas must be two numbers in [0, 1), got {betas}")
        switches = {
            "amsgrad": amsgrad,
            "foreach": foreach,
            "fused": fused,
            "maximize": maximize,
            "capturable": capturable,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(
            params, {"lr": lr, **numbers, **switches, "betas": betas, "max_radius": max_radius}
        )

    def _step_group(self, group: Group) -> None:
        recording = not is_traced() and torch.cuda.is_initialized()
        if recording and torch.cuda.is_current_stream_capturing() and not group.get("capturable"):
            raise RuntimeError(
                "RiemannianAdam: a CUDA graph would repeat this step's bias correction for good; "
                "pass capturable=True"
            )
        super()._step_group(group)

    def _state(
        self,
        parameter: Tensor,
        group: Group,
        first: Callable[[], Tensor],
        second: Callable[[], Tensor],
    ) -> dict[str, Tensor]:
        state = self.state[parameter]
        if "step" not in state:
            device = parameter.device if group.get("capturable") else "cpu"
            step = torch.zeros((), dtype=torch.float32, device=device)
            state.update(step=step, exp_avg=first(), exp_avg_sq=second())
        if group["amsgrad"] and "max_exp_avg_sq" not in state:
            state["max_exp_avg_sq"] = second()
        return state

    def _plan(self, points: Tensor, manifold: RiemannianManifold, group: Group) -> Plan:
        vectors, numbers = partial(zeros_for, points, manifold), partial(zeros_for, points)
        state, (beta1, beta2) = self._state(points, group, vectors, numbers), group["betas"]
        moments = [state["exp_avg"], state["exp_avg_sq"]]
        if group["amsgrad"]:
            moments.append(state["max_exp_avg_sq"])
        count = state["step"].add_(1)
        step: Any = count.item() if count.is_cpu and not is_traced() else widen(count)
        corrections = {"correction1": 1 - beta1**step, "correction2": 1 - beta2**step}
        return _adam, moments, {"beta1": beta1, "beta2": beta2, "eps": group["eps"], **corrections}

    def _step_ordinary(
        self, parameters: list[Tensor], values: list[Tensor], grads: list[Tensor], group: Group
    ) -> None:
        dense, states = [], []
        for parameter, value, grad in zip(parameters, values, grads, strict=True):
            zeros = partial(torch.zeros_like, value)
            state = self._state(parameter, group, zeros, zeros)
            if group.get("fused"):
                state["step"] = state["step"].to(value.device)
            if grad.is_sparse:
                _step_sparse(value, grad, state, group)
            else:
                dense.append(value)
                states.append(state)

        def gather(key: str) -> list[Tensor]:
            return [state[key] for state in states if key in state]

        names = "amsgrad", "lr", "weight_decay", "eps", "maximize", "decoupled_weight_decay"
        adam(
            dense,
            [grad for grad in grads if not grad.is_sparse],
            gather("exp_avg"),
            gather("exp_avg_sq"),
            gather("max_exp_avg_sq"),
            gather("step"),
            foreach=group.get("foreach"),
            fused=group.get("fused"),
            capturable=group.get("capturable", False),
            has_complex=any(value.is_complex() for value in dense),
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{name: group[name] for name in names},
        )


def _step_sparse(value: Tensor, grad: Tensor, state: dict[str, Tensor], group: Group) -> None:
    if group["weight_decay"] or group["amsgrad"]:
        raise ValueError(
            "RiemannianAdam: an ordinary parameter with sparse gradients steps as in SparseAdam, "
            "which has no weight_decay or amsgrad; put it in a group without them"
        )
    value = value.detach()  # so that a master keeps no gradient
    value.grad = grad
    twin = torch.optim.SparseAdam([value])
    twin.param_groups[0].update({name: group[name] for name in ("betas", "eps", "lr", "maximize")})
    twin.state[value] = {**state, "step": int(state["step"])}  # the same moments, in place
    twin.step()
    state["step"].add_(1)
