"""A step on the points of one parameter. In a model of hyperbolic space it is one formula.

A parameter in half precision has a master: a copy in float32, which keeps what rounding drops.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._core.dtypes import wide_dtype, working_dtype
from .._engine.formula import Formula
from ..manifolds import RiemannianManifold
from ..manifolds._steps import Stepper, chart_of_steps, stepper_in_chart, stepper_on

Group = dict[str, Any]

Move = tuple[Tensor, Tensor, list[Tensor]]
"""Where a step starts, its vector, and the new moments. The first of those is a vector there."""

Rule = Callable[..., Move]
"""An optimizer's own part: ``rule(stepper, x, gradient, *moments, **numbers)``."""

_RULES: dict[str, Rule] = {}


def register_rule(function: Rule) -> Rule:
    """Let a formula's options name this function."""
    _RULES[function.__name__] = function
    return function


def manifold_of(owner: str, parameter: Tensor, group: Group) -> RiemannianManifold | None:
    """The manifold that a parameter's rows lie on, or None for an ordinary parameter."""
    own = getattr(parameter, "manifold", None)
    if isinstance(own, RiemannianManifold):
        return own  # before the group's: an Embedding stores its points at c = 1
    named = group.get("manifold")
    if named is None and isinstance(own, nn.Module) and type(own).__name__ != "Euclidean":
        raise TypeError(
            f"{owner}: a parameter lies on a {type(own).__name__} of {type(own).__module__}, which "
            "is no hm.RiemannianManifold; make it an hm.ManifoldParameter, or use the optimizers "
            "that come with that manifold"
        )
    return named


def rows_of(grad: Tensor) -> tuple[Tensor | None, Tensor]:
    """The rows that have a gradient, or None for all, and that gradient."""
    if grad.layout == torch.strided:
        return None, grad
    grad = at_least_float32(grad)  # before repeated rows are summed
    if not (grad.is_sparse and grad.sparse_dim() == 1 and grad.dim() > 1):
        return None, grad.to_dense()
    grad = grad.coalesce()
    return grad.indices()[0], grad.values()


def step_(
    rule: Rule,
    manifold: RiemannianManifold,
    copies: list[Tensor],
    moments: list[Tensor],
    grad: Tensor,
    numbers: dict[str, float | Tensor],
) -> None:
    """Update the moments and the points. ``copies`` has those, and then any master of theirs.

    The numbers become operands, so that a schedule needs no new kernel. Only their names are
    options: a number that is left out turns its part of the step off.
    """
    index, grad = rows_of(grad)
    tables, stored, wide = copies + moments, copies[0].dtype, wide_dtype(grad.device)
    rows = tables if index is None else [x.index_select(0, index) for x in tables]
    in_chart = chart_of_steps(manifold)
    # A launch takes numbers along from the CPU, and an operation may not.
    device = "cpu" if in_chart else grad.device
    operands = [
        x if isinstance(x, Tensor) else torch.scalar_tensor(x, dtype=wide, device=device)
        for x in numbers.values()
    ]
    if in_chart:
        chart, timed, c = in_chart
        half = str(stored).removeprefix("torch.") if is_half(copies[0]) else None
        options = rule.__name__, chart, timed, half, *numbers
        _step_in_chart.update_(options, working_dtype(stored), [*rows, grad, *operands, c])
    else:
        given = [at_least_float32(x) for x in (*rows, grad)]
        named = dict(zip(numbers, operands))
        narrow = stored if is_half(copies[0]) else None
        for x, new in zip(rows, _stepped(rule, stepper_on(manifold), narrow, *given, **named)):
            x.copy_(new)
    if index is not None:
        for table, part in zip(tables, rows):
            table.index_copy_(0, index, part)


def _stepped(
    rule: Rule,
    stepper: Stepper,
    half: torch.dtype | None,
    x: Tensor,
    *tensors: Tensor,
    sign: Tensor | None = None,
    weight_decay: Tensor | None = None,
    max_radius: Tensor | None = None,
    **numbers: Tensor,
) -> list[Tensor]:
    """After x come its master if it is in half precision, the moments and the gradient."""
    *moments, grad = tensors
    if half is not None:  # where the master no longer gives the point, the user has written that
        master, *moments = moments
        x = torch.where(rounds_to(master, x, half).all(-1, True), master, x)
    gradient = stepper.gradient(x, grad)
    if sign is not None:
        gradient = sign * gradient
    if weight_decay is not None:
        gradient = gradient + weight_decay * stepper.outward(x)
    x, step, moments = rule(stepper, x, gradient, *moments, **numbers)
    y = stepper.advance(x, step)
    if max_radius is not None:
        y = stepper.within(y, max_radius)
    if half is not None:
        y = stepper.storable(y, half)
    if moments:
        moments[0] = stepper.transport(x, y, moments[0])
    return [y, *moments] if half is None else [y, y, *moments]


@Formula
def _step_in_chart(
    dtype: torch.dtype, name: str, chart: str, timed: bool, half: str | None, *rest: Any
) -> list[Tensor]:
    """The rest are the numbers' names, the tensors with rows, the numbers, and c."""
    names = [x for x in rest if isinstance(x, str)]
    *tensors, c = rest[len(names) :]
    rows, numbers = tensors[: -len(names)], dict(zip(names, tensors[-len(names) :]))
    stepper = stepper_in_chart(chart, timed, c, dtype)
    return _stepped(_RULES[name], stepper, getattr(torch, half) if half else None, *rows, **numbers)


def is_half(x: Tensor) -> bool:
    return x.dtype in (torch.float16, torch.bfloat16)


def at_least_float32(x: Tensor) -> Tensor:
    """A float32 copy of a tensor in half precision, and any other tensor itself."""
    return x.float() if is_half(x) else x


def rounds_to(master: Tensor, stored: Tensor, dtype: torch.dtype) -> Tensor:
    """Whether no number of ``dtype`` lies nearer to the master than the stored one.

    A formula has no casts, but a large shift drops the same digits. All subnormals get one shift.
    """
    narrow, size = torch.finfo(dtype), master.abs()
    shift = size.clamp_min(1.5 * narrow.tiny) * (narrow.eps / torch.finfo(master.dtype).eps)
    return (master - stored).abs() <= (size - ((size - shift) + shift)).abs()
