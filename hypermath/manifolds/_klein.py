"""The Beltrami-Klein model: the hyperboloid as seen from the ambient origin, x = z / z0."""

import math

import torch
from torch import Tensor

from .._engine.algebra import Algebra
from .._geometry import ball, hyperboloid, metric
from ._chart import Chart
from ._curvature import Bounds
from ._manifold import Manifold


class _Klein(Chart):
    """Everything is written in the gap 1 - ‖x‖² = 1 / z0², which is known to its own precision."""

    name = "klein"
    rotations_are_linear = True
    off_manifold = (
        "lies outside the Klein ball of radius 1/sqrt(c); map features into it with "
        "from_euclidean, train free points with an optimizer from hm.optim, or pull strays back "
        "with projx"
    )

    def last_radius(self, dtype: torch.dtype) -> float:
        return math.atanh(ball.last_norm(dtype))

    def lift(self, alg: Algebra, x: Tensor) -> Tensor:
        return x / self.lift_as_ratio(alg, x)[1]

    def lift_as_ratio(self, alg: Algebra, x: Tensor) -> tuple[Tensor, Tensor]:
        return x, ball.gap(alg, x).sqrt()

    def lower(self, alg: Algebra, z: Tensor) -> Tensor:
        square = alg.square(z)
        h2 = hyperboloid.least_h2(square, self.last_radius(alg.dtype)).clamp_min(1)
        return z / (h2 + square).sqrt()

    def lift_vector(self, alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
        gap = ball.gap(alg, x)
        return (v + x * (alg.dot(x, v) / gap)) / gap.sqrt()

    def lower_vector(self, alg: Algebra, x: Tensor, w: Tensor) -> Tensor:
        return (w - x * alg.dot(x, w)) * ball.gap(alg, x).sqrt()

    def egrad2rgrad(self, alg: Algebra, x: Tensor, g: Tensor) -> Tensor:
        return (g - x * alg.dot(x, g)) * ball.gap(alg, x)

    def projx(self, alg: Algebra, x: Tensor) -> Tensor:
        return metric.ball_projx(alg, x)


class Klein(Manifold):
    """The open ball of radius 1/√c in which geodesics are straight chords.

    That suits convex hulls and drawing, and makes :meth:`~Manifold.centroid` Einstein's midpoint.
    A point at the distance r from the origin has the norm tanh r, so each dtype reaches only half
    as far as in :class:`PoincareBall`: float32 to radius 8. Operations run on the hyperboloid, in
    float64.

    Args:
        c: minus the curvature: a positive number, or a tensor.
        learnable: whether c is a parameter.
        bounds: the least and the greatest value of a learnable c.

    >>> hm.convert(torch.tensor([0.5, 0.0]), hm.PoincareBall(), hm.Klein())
    tensor([0.8000, 0.0000])
    """

    _chart = _Klein()

    def __init__(
        self, c: float | Tensor = 1.0, learnable: bool = False, *, bounds: Bounds | None = None
    ) -> None:
        super().__init__(c, learnable, bounds=bounds)
