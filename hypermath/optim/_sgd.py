"""Riemannian stochastic gradient descent."""

from torch import Tensor
from torch.optim.optimizer import ParamsT
from torch.optim.sgd import sgd

from .._core.checks import check_positive
from ._optimizer import RiemannianOptimizer, check_rate
from ._rows import Group, Rows


class RiemannianSGD(RiemannianOptimizer):
    """``torch.optim.SGD``, with exponential-map steps for points (Bonnabel, 2013).

    Momentum is carried by parallel transport, and ``weight_decay`` pulls towards the origin. A
    sparse gradient moves only its own rows. A parameter group may name a ``manifold`` for plain
    parameters. On ordinary parameters it equals its twin. Half precision has its momentum and a
    master copy in float32.

    A step leaves no point farther than ``max_radius`` from the origin. That is measured on the
    parameter's own manifold, which for an :class:`~hypermath.nn.Embedding` has c = 1.

    >>> ball = hm.PoincareBall()
    >>> x = hm.ManifoldParameter(torch.tensor([0.5, 0.0]), ball)
    >>> optimizer = hm.optim.RiemannianSGD([x], lr=0.1)
    >>> ball.dist0(x).backward()
    >>> optimizer.step()
    >>> ball.dist0(x).detach()
    tensor(0.9986)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        max_radius: float | None = None,
    ) -> None:
        check_rate("RiemannianSGD", lr)
        numbers = {"momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        for name, value in numbers.items():
            check_positive("RiemannianSGD", name, value, zero=True)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("RiemannianSGD: nesterov needs a momentum and no dampening")
        switches = {"nesterov": nesterov, "maximize": maximize}
        super().__init__(params, {"lr": lr, **numbers, **switches, "max_radius": max_radius})

    def _step_points(self, rows: Rows, group: Group) -> None:
        rows.add_decay(group["weight_decay"])
        direction, lr, momentum = rows.gradient, rows.rate(group["lr"]), group["momentum"]
        if not momentum:
            rows.move(direction, -lr, None)
            return
        state = self.state[rows.parameter]
        share = 1 - group["dampening"]
        if "momentum_buffer" not in state:
            state["momentum_buffer"], share = rows.zeros(direction.shape[-1]), 1
        velocity = rows.read(state["momentum_buffer"]).mul_(momentum).add_(direction, alpha=share)
        direction = direction.add_(velocity, alpha=momentum) if group["nesterov"] else velocity
        rows.move(direction, -lr, (state["momentum_buffer"], velocity))

    def _step_ordinary(
        self, parameters: list[Tensor], values: list[Tensor], grads: list[Tensor], group: Group
    ) -> None:
        buffers = [self.state.get(p, {}).get("momentum_buffer") for p in parameters]
        names = "weight_decay", "momentum", "lr", "dampening", "nesterov", "maximize"
        sparse = any(grad.is_sparse for grad in grads)
        sgd(values, grads, buffers, sparse, **{name: group[name] for name in names})
        if group["momentum"]:
            for parameter, buffer in zip(parameters, buffers, strict=True):
                self.state[parameter]["momentum_buffer"] = buffer
