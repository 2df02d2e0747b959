"""Riemannian stochastic gradient descent."""

from torch import Tensor
from torch.optim.optimizer import ParamsT
from torch.optim.sgd import sgd

from .._core.checks import check_positive
from ..manifolds import RiemannianManifold
from ..manifolds._steps import Stepper
from ._optimizer import Plan, RiemannianOptimizer, check_rate, check_route, zeros_for
from ._step import Group, Move, register_rule


@register_rule
def _descent(stepper: Stepper, x: Tensor, gradient: Tensor, *, lr: Tensor) -> Move:
    return x, -lr * gradient, []


@register_rule
def _heavy_ball(
    stepper: Stepper,
    x: Tensor,
    gradient: Tensor,
    velocity: Tensor,
    *,
    lr: Tensor,
    momentum: Tensor,
    share: Tensor,
    lookahead: Tensor | None = None,
) -> Move:
    velocity = momentum * velocity + share * gradient
    direction = velocity if lookahead is None else gradient + lookahead * velocity
    return x, -lr * direction, [velocity]


class RiemannianSGD(RiemannianOptimizer):
    """``torch.optim.SGD``, with exponential-map steps for points (Bonnabel, 2013).

    Momentum is carried by parallel transport, and ``weight_decay`` pulls towards the origin. A
    sparse gradient moves only its own rows. A parameter group may name a ``manifold`` for plain
    parameters. On ordinary parameters it equals its twin. Half precision has its momentum and a
    master copy in float32.

    A step leaves no point farther than ``max_radius`` from the origin. That is measured on the
    parameter's own manifold, which for an :class:`~hypermath.nn.Embedding` has c = 1. ``foreach``
    and ``fused`` choose torch's implementation for the ordinary parameters.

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
        foreach: bool | None = None,
        fused: bool | None = None,
        max_radius: float | None = None,
    ) -> None:
        check_rate("RiemannianSGD", lr)
        check_route("RiemannianSGD", foreach, fused)
        numbers = {"momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        for name, value in numbers.items():
            check_positive("RiemannianSGD", name, value, zero=True)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("RiemannianSGD: nesterov needs a momentum and no dampening")
        switches = {"nesterov": nesterov, "maximize": maximize, "foreach": foreach, "fused": fused}
        super().__init__(params, {"lr": lr, **numbers, **switches, "max_radius": max_radius})

    def _plan(self, points: Tensor, manifold: RiemannianManifold, group: Group) -> Plan:
        if not group["momentum"]:
            return _descent, [], {}
        state = self.state[points]
        numbers = {"momentum": group["momentum"], "share": 1 - group["dampening"]}
        if "momentum_buffer" not in state:
            state["momentum_buffer"], numbers["share"] = zeros_for(points, manifold), 1
        if group["nesterov"]:
            numbers["lookahead"] = group["momentum"]
        return _heavy_ball, [state["momentum_buffer"]], numbers

    def _step_ordinary(
        self, parameters: list[Tensor], values: list[Tensor], grads: list[Tensor], group: Group
    ) -> None:
        buffers = [self.state.get(p, {}).get("momentum_buffer") for p in parameters]
        names = "weight_decay", "momentum", "lr", "dampening", "nesterov", "maximize"
        sparse = any(grad.is_sparse for grad in grads)
        route = group.get("foreach"), group.get("fused")
        sgd(values, grads, buffers, sparse, *route, **{name: group[name] for name in names})
        if group["momentum"]:
            for parameter, buffer in zip(parameters, buffers, strict=True):
                self.state[parameter]["momentum_buffer"] = buffer
