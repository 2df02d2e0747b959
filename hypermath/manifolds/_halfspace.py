"""Poincaré's upper half-space."""

import math

import torch
from torch import Tensor

from .._engine.algebra import Algebra
from .._geometry import hyperboloid
from .._geometry.planes import exp_busemann
from ._chart import Chart
from ._curvature import Bounds
from ._manifold import Manifold


def _parts(x: Tensor) -> tuple[Tensor, Tensor]:
    """All coordinates but the last, and the last."""
    return x[..., :-1], x[..., -1:]


def _height(alg: Algebra, x: Tensor) -> Tensor:
    """The height at c = 1, and NaN for a point that is not above the boundary."""
    return torch.threshold(x[..., -1:], 0.0, torch.nan) * alg.c.sqrt()


class _HalfSpace(Chart):
    """At c = 1, the point (u, h) has the space coordinates (u, (‖u‖² + h² - 1) / 2) / h."""

    name = "half-space"
    off_manifold = (
        "lies outside the half-space: its last coordinate, the height, must be positive; map "
        "features into it with from_euclidean, train free points with an optimizer from hm.optim, "
        "or lift strays with projx"
    )

    def last_radius(self, dtype: torch.dtype) -> float:
        return hyperboloid.last_radius(dtype)

    def lift(self, alg: Algebra, x: Tensor) -> Tensor:
        last = alg.length((alg.square(x) - 1) / 2)
        return torch.cat([x[..., :-1], last], -1) / _height(alg, x)

    def lower(self, alg: Algebra, z: Tensor) -> Tensor:
        """1 / h is z0 less the last coordinate. High up that cancels; its conjugate does not."""
        h2 = hyperboloid.least_h2(alg.square(z), self.last_radius(alg.dtype)).clamp_min(1)
        z = z / h2.sqrt()
        across, last = _parts(z)
        time = hyperboloid.time_of(alg.square(z))
        depth = exp_busemann(time, last * alg.c.sqrt(), alg.square(across))
        return torch.cat([across, alg.length(torch.ones_like(last))], -1) / depth

    def lift_vector(self, alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
        x, v = torch.broadcast_tensors(x, v)
        numerator = torch.cat([v[..., :-1], alg.length(alg.dot(x, v))], -1)
        return numerator / _height(alg, x) - self.lift(alg, x) * (v[..., -1:] / x[..., -1:])

    def lower_vector(self, alg: Algebra, x: Tensor, w: Tensor) -> Tensor:
        (u, h), (across, last) = _parts(x), _parts(w)
        deepening = 2 * (alg.dot(u, across) - last * alg.c.sqrt()) / (1 + alg.square(x))  # of 1 / h
        return torch.cat([across - u * deepening, -h * deepening], -1) * _height(alg, x)

    def egrad2rgrad(self, alg: Algebra, x: Tensor, g: Tensor) -> Tensor:
        return g * (_height(alg, x).square() + 0 * alg.square(x))  # NaN in any coordinate shows

    def projx(self, alg: Algebra, x: Tensor) -> Tensor:
        (u, h), radius = _parts(x), self.last_radius(alg.dtype)
        raised = torch.cat([u, torch.maximum(h, math.exp(-radius) / alg.c.sqrt())], -1)
        z = self.lift(alg, raised)
        within = hyperboloid.least_h2(alg.square(z), radius) <= 1
        return torch.where(within, raised, self.lower(alg, z))


class HalfSpace(Manifold):
    """The points whose last coordinate, the height h, is positive, with the metric ‖dx‖² / (c h²).

    The origin is (0, ..., 0, 1/√c). Horizontal planes are horospheres, and the logarithm of the
    height is a point's level in a hierarchy whose root lies infinitely high. Operations run on the
    hyperboloid, in float64.

    Args:
        c: minus the curvature; any positive number.
        learnable: whether c is a parameter.
        bounds: the least and the greatest value of a learnable c.

    >>> hm.HalfSpace().dist(torch.tensor([0.0, 1.0]), torch.tensor([0.0, 2.0]))
    tensor(0.6931)
    """

    _chart = _HalfSpace()

    def __init__(
        self, c: float | Tensor = 1.0, learnable: bool = False, *, bounds: Bounds | None = None
    ) -> None:
        super().__init__(c, learnable, bounds=bounds)
