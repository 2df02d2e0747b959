"""Batch norm's statistics: means over a batch that may span processes, and their running form."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from .._core.dtypes import cast, wide_dtype, widen
from .._geometry.normalization import between


class Statistics(NamedTuple):
    """A centroid's space coordinates and the mean squared distance to it, both at c = 1."""

    centroid: Tensor
    variance: Tensor


class Batch(NamedTuple):
    """This process's number of pixels, and the group that holds the others."""

    pixels: int
    group: Any

    def mean(self, values: Tensor) -> Tensor:
        """The mean of one number a pixel."""
        return values.mean() if self.group is None else self.share(values.sum())

    def mean_pixel(self, x: Tensor) -> Tensor:
        # Summing the images in the widest dtype keeps a tight batch's mean within one rounding.
        wide, axes = wide_dtype(x.device), list(range(2, x.dim()))
        if self.group is None:
            return cast(x.mean(axes).mean(0, dtype=wide), x.dtype)
        return cast(self.share(x.sum(axes).sum(0, dtype=wide)), x.dtype)

    def share(self, total: Tensor) -> Tensor:
        """The mean, from this process's sum."""
        if self.group is None:
            return total / self.pixels
        wide = widen(total).flatten()
        joined = _AllReduce.apply(torch.cat([wide, wide.new_full((1,), self.pixels)]), self.group)
        return cast(joined[:-1] / joined[-1], total.dtype).view_as(total)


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


def follow(running: Statistics, batch: Statistics, momentum: float | Tensor) -> None:
    """Move the running statistics towards a batch's, in place."""
    with torch.no_grad():
        if isinstance(momentum, Tensor):
            momentum = widen(momentum.reshape(()))
        running.centroid.copy_(between(running.centroid, batch.centroid.detach(), momentum))
        variance = cast(running.variance, batch.variance.dtype)
        variance.lerp_(batch.variance.detach(), momentum)
        if variance is not running.variance:
            running.variance.copy_(variance)
