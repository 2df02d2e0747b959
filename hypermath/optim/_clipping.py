"""Gradient clipping by the Riemannian norm."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from .._core.checks import check_positive
from ..manifolds._steps import stepper_on
from ._step import Group, at_least_float32, is_half, manifold_of, rows_of


@torch.no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor] | torch.optim.Optimizer, max_norm: float
) -> Tensor:
    """Scale all gradients by one factor, in place, so that their norm is at most ``max_norm``.

    It is ``torch.nn.utils.clip_grad_norm_`` with the Riemannian length for a point's gradient, so
    the result does not depend on the model of hyperbolic space. Gradients may be sparse. Pass the
    optimizer in place of the parameters if one of its groups names a ``manifold``.

    It returns the norm before clipping, and does not wait for the device. If that norm is NaN, the
    gradients are left as they are.

    >>> point = hm.ManifoldParameter(torch.tensor([0.99, 0.0]), ball)
    >>> (3 * ball.dist0(point)).backward()
    >>> point.grad.norm().round(), hm.optim.clip_grad_norm_(point, max_norm=1.0).round()
    (tensor(302.), tensor(3.))
    """
    if max_norm != math.inf:  # which only measures
        check_positive("clip_grad_norm_", "max_norm", max_norm)
    grads: dict[Tensor, Tensor] = {}
    norms = []
    for group in _groups(parameters):
        for parameter in group["params"]:
            if parameter.grad is not None and parameter not in grads:
                grads[parameter] = parameter.grad
                norms.append(_norm(parameter, parameter.grad, group))
    if not norms:
        return torch.zeros(())
    total = torch.linalg.vector_norm(torch.stack([norm.to(norms[0].device) for norm in norms]))
    factor = torch.where(total > max_norm, max_norm / total, 1)
    for grad in grads.values():
        if is_half(grad):  # the factor may be too small for its dtype
            grad.copy_(grad.float() * factor.to(grad.device))
        else:
            grad.mul_(factor.to(grad.device))
    return total


def _groups(parameters: Tensor | Iterable[Tensor] | torch.optim.Optimizer) -> list[Group]:
    if isinstance(parameters, torch.optim.Optimizer):
        return parameters.param_groups
    several = isinstance(parameters, Iterable) and not isinstance(parameters, Tensor)
    tensors = list(parameters) if several else [parameters]
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                "clip_grad_norm_: parameters must be tensors, such as model.parameters(), or an "
                f"optimizer; got {type(tensor).__name__}"
            )
    if not tensors:
        raise ValueError("clip_grad_norm_: parameters is empty; a generator runs only once")
    return [{"params": tensors}]


def _norm(parameter: Tensor, grad: Tensor, group: Group) -> Tensor:
    manifold = manifold_of("clip_grad_norm_", parameter, group)
    if manifold is not None:
        stepper, (index, grad) = stepper_on(manifold), rows_of(grad)
        x = at_least_float32(parameter if index is None else parameter.index_select(0, index))
        return stepper.square(x, stepper.gradient(x, at_least_float32(grad))).sum().sqrt()
    grad = at_least_float32(grad)
    return torch.linalg.vector_norm(grad.coalesce().values() if grad.is_sparse else grad)
