"""The Lorentzian centroid: the points' weighted sum, scaled back to the hyperboloid."""

import math

import torch
from torch import Tensor

from .._core.scalars import nonnegative, variation
from .._engine.algebra import Algebra
from . import hyperboloid


def mean_norm(mean: hyperboloid.Point, mean_sinh2_half: Tensor) -> Tensor:
    """The Minkowski norm of the points' ambient mean, which divides it to give their centroid.

    The textbook time² - ‖space‖² cancels for a tight cluster far out. This takes it from their
    mean sinh²(d/2) to the point that has the mean's space part.
    """
    return (1 + 4 * mean_sinh2_half * (1 + mean_sinh2_half / mean.time2)).sqrt()


def centroid_of_mean(alg: Algebra, mean: Tensor, mean_sinh2_half: Tensor) -> Tensor:
    """As by :func:`mean_norm`, where derivatives take the distances to be from a fixed point p.

    The ambient mean is then p + (rise, step). The step is 0, and the mean of cosh d gives the rise.
    """
    at, step = hyperboloid.point(alg, mean.detach()), variation(mean)
    rise2 = (2 * mean_sinh2_half + alg.dot(step, at.x)).square() / at.time2
    return mean * (1 + 4 * mean_sinh2_half + rise2 - alg.dot(step, step)).rsqrt()


def time_excess(square: Tensor, c: Tensor) -> Tensor:
    """The time less the origin's, from the squared space coordinates. Both are at this c."""
    return square / (hyperboloid.time_of(square, c) + c.rsqrt())


def sum_norm(square: Tensor, excess: Tensor, total: Tensor, c: Tensor) -> Tensor:
    """:func:`mean_norm` from weighted sums alone, which one product gives for many centroids.

    They are those of the space coordinates, squared; of :func:`time_excess`; and of 1. For a tight
    group at the radius r this cancels by eps cosh² r. It is never below the total weight, and
    without any weight it is 1, so that the centroid is the origin.
    """
    excess = excess * c.sqrt()
    spread = nonnegative(excess * (2 * total + excess) - square * c)
    return (total * total + spread).masked_fill(total == 0, 1).sqrt()


def summand(alg: Algebra, x: Tensor) -> Tensor:
    """What a point adds, by its weight, to the sums of :func:`from_sums`."""
    excess = time_excess((x * x).sum(-1, True), alg.c)
    return torch.cat([x, excess, torch.ones_like(excess)], -1)


def from_sums(alg: Algebra, sums: Tensor, least: float) -> Tensor:
    """The centroid's space coordinates. Weights that add up to ``least`` or less give the origin.

    Their total does not count, and is divided out first, so that no square underflows.
    """
    size = sums[..., -1:].detach()
    sums = sums / size.masked_fill(size <= least, math.inf)
    space, excess, total = sums.split([sums.shape[-1] - 2, 1, 1], -1)
    return space * sum_norm((space * space).sum(-1, True), excess, total, alg.c).reciprocal()


def between(alg: Algebra, x: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The centroid of two points, whose weights add up to 1.

    The textbook norm of a x + b y cancels for near points. Its square is 1 + 4 a b sinh²(d/2).
    """
    shrink = (1 + 4 * a * b * hyperboloid.pair(alg, x, y).sinh2_half).rsqrt()
    return alg.combine((a * shrink, x), (b * shrink, y))
