"""Batch norm as functions. Statistics travel as one vector: the variance, then the centroid."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed

from ..._core import modes
from ..._core.dtypes import cast, result_dtype, widen
from ..._engine.algebra import Algebra
from ..._engine.formula import BatchFormula, Formula, Options, Wide, mean_over_rows
from ..._geometry import ball, hyperboloid
from ..._geometry.means import between
from ..._geometry.normalization import Mean, Statistics, batch_norm
from ...manifolds import Lorentz, Manifold, PoincareBall
from ...manifolds._checks import check_manifold
from ...manifolds._watching import watchable
from .._compile_once import compiled_once
from .._features import check_features, from_rows, to_rows


@watchable(gives=1)
def lorentz_batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
    *,
    manifold: Lorentz,
    process_group: Any = None,
) -> Tensor:
    """:class:`~hypermath.nn.LorentzBatchNorm2d` on ``(N, C, ...)``.

    ``running_mean`` and ``bias`` have the shape ``(C,)``, and ``running_var`` and ``weight``
    ``(1,)``. In training it updates the running statistics in place. With a ``process_group``, the
    batch is that of all its processes.

    >>> lorentz = hm.Lorentz(store_time=False)
    >>> x = torch.randn(4, 8, 5, 5)
    >>> hm.nn.functional.lorentz_batch_norm(x, None, None, training=True, manifold=lorentz).shape
    torch.Size([4, 8, 5, 5])
    """
    check_manifold("LorentzBatchNorm", "manifold", manifold, Lorentz)
    state = running_mean, running_var, weight, bias, training, momentum, eps
    return _batch_norm("LorentzBatchNorm", x, *state, manifold, process_group)


@watchable(gives=1)
def poincare_batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
    *,
    manifold: PoincareBall,
    process_group: Any = None,
) -> Tensor:
    """:class:`~hypermath.nn.PoincareBatchNorm2d`, with the arguments of :func:`lorentz_batch_norm`.

    >>> ball = hm.PoincareBall()
    >>> x = 0.1 * torch.randn(4, 8, 5, 5)
    >>> hm.nn.functional.poincare_batch_norm(x, None, None, training=True, manifold=ball).shape
    torch.Size([4, 8, 5, 5])
    """
    check_manifold("PoincareBatchNorm", "manifold", manifold, PoincareBall)
    state = running_mean, running_var, weight, bias, training, momentum, eps
    return _batch_norm("PoincareBatchNorm", x, *state, manifold, process_group)


@compiled_once
def _batch_norm(
    layer: str,
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float | Tensor,
    eps: float,
    manifold: Manifold,
    process_group: Any,
) -> Tensor:
    check_features(layer, x, manifold, 1, None if bias is None else bias.shape[-1])
    channels = x.shape[1] - int(manifold.store_time)
    _check_sizes(layer, channels, running_mean=running_mean, bias=bias)
    _check_sizes(layer, 1, running_var=running_var, weight=weight)
    running = [] if running_mean is None or running_var is None else [running_mean, running_var]
    if not (training or running):
        raise ValueError(f"{layer}: running_mean and running_var are needed unless training")
    count = x.numel() // x.shape[1]
    if training and process_group is None and count == 1:
        raise ValueError(f"{layer}: training needs more than 1 point, and the batch has 1")

    dtype = result_dtype(x)
    options = isinstance(manifold, PoincareBall), manifold.store_time, float(eps)
    bias = x.new_zeros(channels) if bias is None else bias
    weight = x.new_ones(1) if weight is None else weight
    tensors = [to_rows(x, 1), bias, weight, manifold.c]
    if not training or (count == 0 and process_group is None):
        # A copy, as the buffers may be written to before the backward pass.
        given = x.new_ones(channels + 1) if training else torch.cat(running[::-1])
        return from_rows(_normalized(options, dtype, [*tensors, given]), 1)
    if process_group is None:
        result, statistics = _normalized.results(options, dtype, tensors)
    else:
        result, statistics = _normalized_across(process_group, options, dtype, tensors)
    if running:
        _update_running_(running, statistics.detach(), momentum)
    return from_rows(result, 1)


def _check_sizes(layer: str, size: int, **vectors: Tensor | None) -> None:
    for name, vector in vectors.items():
        if vector is not None and vector.shape != (size,):
            raise ValueError(
                f"{layer}: {name} must have the shape ({size},), got {tuple(vector.shape)}"
            )


@BatchFormula
def _normalized(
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
    space, statistics = batch_norm(alg, space, time, bias, gain, eps, source)
    result = ball.as_point(alg, space) if in_ball else hyperboloid.stored(alg, space)
    if given is not None:
        return result
    return result, Wide(torch.cat([statistics.variance, statistics.centroid], -1).detach())


def _update_running_(
    running: Sequence[Tensor], statistics: Tensor, momentum: float | Tensor
) -> None:
    """Move the running centroid and variance towards a batch's, in place."""
    if not isinstance(momentum, Tensor):  # as an option, each value would need its own kernel
        momentum = torch.scalar_tensor(momentum, dtype=torch.float64, device="cpu")
    call = (), running[0].dtype, [*running, statistics, momentum]
    if modes.is_merely_compiled():  # one operator, where an update would be compiled call by call
        for buffer, moved in zip(running, _running_statistics.results(*call)):
            buffer.copy_(moved)
    else:
        _running_statistics.update_(*call)


@Formula
def _running_statistics(
    dtype: torch.dtype, centroid: Tensor, variance: Tensor, statistics: Tensor, momentum: Tensor
) -> tuple[Tensor, Tensor]:
    unit, kept = Algebra(statistics.new_ones(()), dtype), 1 - momentum
    centroid = between(unit, centroid, statistics[..., 1:], kept, momentum)
    return centroid, kept * variance + momentum * statistics[..., :1]


def _normalized_across(
    group: Any, options: Options, dtype: torch.dtype, tensors: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """:func:`_normalized` as tensor code, for the batch of all processes in the group."""
    mean = partial(_mean_across, group)
    result, statistics = _normalized.function(dtype, *options, *map(widen, tensors), mean=mean)
    return cast(result, dtype), statistics.value


def _mean_across(group: Any, x: Tensor) -> Tensor:
    local = x.sum(list(range(x.dim() - 1))), x.new_full((1,), x.shape[:-1].numel())
    total = _AllReduce.apply(torch.cat(local), group)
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
