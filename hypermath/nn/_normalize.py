"""Batch norm's formulas. Statistics travel as one vector: the variance, and then the centroid."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed

from .._core import modes
from .._core.dtypes import cast, widen
from .._engine.algebra import Algebra
from .._engine.formula import BatchFormula, Formula, Options, Wide, mean_over_rows
from .._geometry import ball, hyperboloid
from .._geometry.means import between
from .._geometry.normalization import Mean, Statistics, batch_norm


@BatchFormula
def normalized(
    dtype: torch.dtype,
    in_ball: bool,
    timed: bool,
    eps: float,
    x: Tensor,
    bias: Tensor,
    gain: Tensor,
    c: Tensor,
    given: Tensor | None = None,
    mean: Mean = mean_over_rows,
) -> Tensor | tuple[Tensor, Wide]:
    """The result, and the batch's statistics unless some are given."""
    alg = Algebra(c, dtype, timed)
    if in_ball:
        scale = ball.divisor(alg, x).reciprocal()
        space, time = x * scale, scale - 1
    else:
        space = x[..., 1:] if timed else x
        time = hyperboloid.time_of(alg.square(space))
    source = mean if given is None else Statistics(given[..., 1:], given[..., :1])
    space, found = batch_norm(alg, space, time, bias, gain, eps, source)
    result = ball.as_point(alg, space) if in_ball else hyperboloid.stored(alg, space)
    if given is not None:
        return result
    return result, Wide(torch.cat([found.variance, found.centroid], -1).detach())


def follow(running: Sequence[Tensor], found: Tensor, momentum: float | Tensor) -> None:
    """Move the running centroid and variance towards a batch's, in place."""
    if not isinstance(momentum, Tensor):  # as an option, each value would need its own kernel
        momentum = torch.scalar_tensor(momentum, dtype=torch.float64, device="cpu")
    call = (), running[0].dtype, [*running, found, momentum]
    if modes.is_merely_compiled():  # one operator, where an update would be compiled call by call
        for buffer, moved in zip(running, _followed.results(*call)):
            buffer.copy_(moved)
    else:
        _followed.update_(*call)


@Formula
def _followed(
    dtype: torch.dtype, centroid: Tensor, variance: Tensor, found: Tensor, momentum: Tensor
) -> tuple[Tensor, Tensor]:
    unit, kept = Algebra(found.new_ones(()), dtype), 1 - momentum
    centroid = between(unit, centroid, found[..., 1:], kept, momentum)
    return centroid, kept * variance + momentum * found[..., :1]


def normalized_across(
    group: Any, options: Options, dtype: torch.dtype, tensors: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """:func:`normalized` as tensor code, for the batch of all processes in the group."""
    mean = partial(_mean_across, group)
    result, found = normalized.function(dtype, *options, *map(widen, tensors), mean=mean)
    return cast(result, dtype), found.value


def _mean_across(group: Any, x: Tensor) -> Tensor:
    own = x.sum(list(range(x.dim() - 1))), x.new_full((1,), x.shape[:-1].numel())
    total = _AllReduce.apply(torch.cat(own), group)
    return total[:-1] / total[-1]


class _AllReduce(torch.autograd.Function):
    """The sum over processes. Each one's gradient is the sum of all the gradients."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Any) -> Tensor:
        ctx.group = group
        total = x.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _AllReduce.apply(grad, ctx.group), None
