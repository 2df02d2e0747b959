"""The arithmetic of Lorentz batch norm.

Log, transport, scale, transport and exp amount to a boost from the centroid μ to the origin, a
radial scaling, and a boost to β. So each output is ``a * rest + b * μ + e * β`` with three numbers
a pixel, where ``rest`` is the pixel less a multiple of μ. Taking dot products of that rest, and not
of the pixel, keeps a tight batch far from the origin exact. It is the only full-size tensor saved.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .._scalars import sinhc, wide_dtype
from ..manifolds import _hyperboloid as hyperboloid
from ._features import is_channels_last, square_norm


class Statistics(NamedTuple):
    """A centroid's space coordinates and the mean squared distance to it, both at c = 1."""

    centroid: Tensor
    variance: Tensor


def normalize(
    x: Tensor,
    c: Tensor,
    gain: Tensor | float,
    target: Tensor,
    eps: float,
    given: Statistics | None,
    average: Callable[[Tensor], Tensor],
) -> tuple[Tensor, Statistics]:
    """Normalise space coordinates ``(N, C, L)`` about ``target``, by given or batch statistics.

    ``average`` takes the mean over the batch and the pixels, and keeps both axes.
    """
    wide = wide_dtype(x.device)
    axis = average(x) if given is None else (given.centroid / c.sqrt()).to(x.dtype).view(1, -1, 1)
    basis = torch.stack([axis.flatten(), target.to(x.dtype)])
    (axis_square, axis_target), (_, target_square) = basis.to(wide) @ basis.to(wide).mT * c

    part = _dots(basis[:1].detach(), x.detach()) * (c / (1 + axis_square)).detach()
    rest = _add(x, basis[:1], -part)
    along = part.to(wide)
    overlap, rest_target = (_dots(basis, rest).to(wide) * c).split(1, 1)
    rest_square = square_norm(rest, 1).to(wide) * c
    square = rest_square + along * (2 * overlap + along * axis_square)

    def relate(h: Tensor | float) -> hyperboloid.Pair:
        """Each pixel and the point ``axis / h``."""
        centre_square = axis_square / (h * h)
        centre = hyperboloid.Base(axis, centre_square, 1 + centre_square)
        steps = along * h
        return hyperboloid.relate(centre, square, steps, steps - 1, rest, overlap / h, rest_square)

    p, h = relate(1.0), axis_square.new_ones(())
    if given is None:
        h = hyperboloid.mean_norm(p.base, average(p.spread).squeeze())
        p = relate(h)
    distances = hyperboloid.squared_distance(p.spread)
    variance = average(distances).squeeze() if given is None else given.variance.to(wide).squeeze()

    # At the origin the pixel is rest + from_axis * axis, of length sinh d. Move it to stretch * d.
    from_axis = hyperboloid.along_at_origin(p.base, hyperboloid.heading(p)) / h
    stretch = gain / (variance / c + eps).sqrt()
    radii = stretch * stretch * distances
    ratio = stretch * sinhc(radii, stop=hyperboloid.max_radius(x.dtype))
    from_rest = ratio * hyperboloid.log_factor(p.spread)
    time = (1 + ratio * ratio * distances).sqrt()
    lean = from_rest * (rest_target + from_axis * axis_target)
    from_target = time + lean / (1 + (1 + target_square).sqrt())

    weights = torch.cat([from_rest * from_axis, from_target], 1).to(x.dtype)
    result = _add(rest * from_rest.to(x.dtype), basis, weights)
    return result, Statistics(axis.flatten() * (c.sqrt() / h), variance)


def _dots(basis: Tensor, x: Tensor) -> Tensor:
    """``(K, C)`` times ``(N, C, L)``, such that the gradient has the memory format of x."""
    stacked = basis.expand(len(x), -1, -1)
    return torch.bmm(x.mT, stacked.mT).mT if is_channels_last(x) else torch.bmm(stacked, x)


def _add(x: Tensor, basis: Tensor, weights: Tensor) -> Tensor:
    """``(N, C, L)`` plus ``(K, C)`` weighted by ``(N, K, L)``, in the memory format of x."""
    stacked = basis.expand(len(x), -1, -1)
    if is_channels_last(x):
        return torch.baddbmm(x.mT, weights.mT, stacked).mT
    return torch.baddbmm(x, stacked.mT, weights)
