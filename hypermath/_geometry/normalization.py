"""Batch norm and layer norm on the hyperboloid.

Batch norm's log, transport, scale, transport and exp amount to a boost that takes the centroid μ to
the origin, a radial scaling, and a boost to β.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.dtypes import working_dtype
from .._core.scalars import asinhc, sinhc
from .._engine.algebra import Algebra
from .hyperboloid import last_radius, time_of

Mean = Callable[[Tensor], Tensor]
"""The mean over all points of the batch."""


class Statistics(NamedTuple):
    """A centroid's space coordinates and the mean squared distance to it, both at c = 1."""

    centroid: Tensor
    variance: Tensor


def batch_norm(
    alg: Algebra,
    x: Tensor,
    time: Tensor,
    bias: Tensor,
    gain: Tensor,
    eps: float,
    source: Mean | Statistics,
) -> tuple[Tensor, Statistics]:
    """Normalise the points (time, x) by given statistics, or by those that a mean finds.

    μ is (axis_time, axis) / h. Both cosh d = x0 μ0 - x·μ and h² = axis_time² - ‖axis‖² cancel for
    a tight batch far out. With a = x0 / μ0, the vector x - a μ has no time, so its Minkowski square
    is a plain one. That gives 4 sinh²(d/2) = (‖x - a μ‖² + (a - 1)²) / a, and as the mean of
    cosh d is h, it also gives h. Neither has a negative term.
    """
    root_c, stop = alg.c.sqrt(), last_radius(working_dtype(alg.dtype))
    if isinstance(source, Statistics):
        axis = source.centroid / root_c
        axis_time = time_of(alg.dot(axis, axis))
    else:
        axis, axis_time = source(x), source(time)
    share, inverse = time / axis_time, axis_time / time
    rest = alg.less(x, share, axis)
    square = alg.dot(rest, rest)
    h = 1.0 if isinstance(source, Statistics) else source((square + 1) * inverse).sqrt()
    step = share * h - 1
    chord2 = (square + step * step) * (inverse / h)
    from_axis = (step - chord2 / 2) / (h + axis_time)  # seen from μ, x is rest + from_axis * axis

    sinh2 = chord2 * (1 + chord2 / 4)
    shrink = asinhc(sinh2)
    distance2 = sinh2 * shrink * shrink
    variance = source.variance if isinstance(source, Statistics) else source(distance2)
    factor = gain * root_c / (variance + eps * alg.c).sqrt()
    ratio = factor * shrink * sinhc(factor * factor * distance2, stop)

    features = bias * torch.ones_like(bias).sum(-1, True).rsqrt()  # a traced size is float32
    target = features * sinhc(alg.dot(features, features), stop)
    along = ratio * (alg.dot(rest, target) + from_axis * alg.dot(axis, target))
    from_target = time_of(ratio * sinh2 * ratio) + along / (1 + time_of(alg.dot(target, target)))
    result = alg.combine((ratio, rest), (ratio * from_axis, axis), (from_target, target))
    return result, Statistics(axis * (root_c / h), variance)


def layer_norm(
    x: Tensor, centred: bool, eps: float, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    """That of the space coordinates, or their RMS norm unless they are ``centred``."""
    x = x - x.mean(-1, True) if centred else x
    x = x * ((x * x).mean(-1, True) + eps).rsqrt()
    if weight is None:
        return x
    return x * weight if bias is None else torch.addcmul(bias, x, weight)
