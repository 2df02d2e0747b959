"""Poincaré's upper half-space."""

import math

import torch
from torch import Tensor

from .._core.scalars import root, sech, tanhc
from .._engine.algebra import Algebra
from .._geometry import distance, hyperboloid
from .._geometry.planes import exp_busemann
from ._chart import Chart
from ._curvature import Bounds
from ._manifold import Manifold


def _parts(x: Tensor) -> tuple[Tensor, Tensor]:
    """All coordinates but the last, and the last."""
    return x[..., :-1], x[..., -1:]


def _mirrored(x: Tensor) -> Tensor:
    return torch.cat([x[..., :-1], -x[..., -1:]], -1)


def _height(alg: Algebra, x: Tensor) -> Tensor:
    """The height at c = 1, and NaN for a point that is not finite and above the boundary."""
    return (torch.threshold(x[..., -1:], 0.0, torch.nan) + 0 * x.sum(-1, True)) * alg.c.sqrt()


def _sinh2_half(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return alg.square(y - x) / (4 * _height(alg, x) * _height(alg, y))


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
        return torch.div(*self.lift_as_ratio(alg, x))

    def lift_as_ratio(self, alg: Algebra, x: Tensor) -> tuple[Tensor, Tensor]:
        last = alg.length((alg.square(x) - 1) / 2)
        return torch.cat([x[..., :-1], last], -1), _height(alg, x)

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
        return g * _height(alg, x).square()

    def projx(self, alg: Algebra, x: Tensor) -> Tensor:
        (u, h), radius = _parts(x), self.last_radius(alg.dtype)
        return self._stopped(alg, torch.cat([u, h.maximum(math.exp(-radius) / alg.c.sqrt())], -1))

    def _stopped(self, alg: Algebra, x: Tensor) -> Tensor:
        """x, or the point at the last radius in its direction."""
        square = alg.square(x)
        scale = alg.scale_for(square + 1)
        z = torch.cat([x[..., :-1], alg.length((square - 1) / 2)], -1) * scale
        least = hyperboloid.least_h2(alg.square(z), self.last_radius(alg.dtype))
        within = least <= (_height(alg, x) * scale).square()
        return torch.where(within, x, self.lower(alg, z / least.masked_fill(within, 1).sqrt()))

    # Near the boundary these coordinates hold a difference or a vector far more finely than the
    # hyperboloid's do, so the operations on those stay here.

    def dist(self, alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
        return alg.length(distance.distance(_sinh2_half(alg, x, y)))

    def dist2(self, alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
        return distance.squared_distance(_sinh2_half(alg, x, y)) / alg.c

    def inner(self, alg: Algebra, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        height = _height(alg, x)
        return alg.dot(u / height, v / height) / alg.c

    def norm2(self, alg: Algebra, x: Tensor, u: Tensor) -> Tensor:
        return self.inner(alg, x, u, u)

    def norm(self, alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
        return root(self.inner(alg, x, v, v))

    def expmap(self, alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
        """The height falls by cosh t - b sinh t / t, for a step of length t that rises by b.

        Upwards that cancels, and its conjugate does not. Dividing by cosh t keeps it finite.
        """
        (u, h), (across, rise), height = _parts(x), _parts(v), _height(alg, x)
        across2, rise = alg.square(across / height), rise / h
        ratio, shrink = tanhc(across2 + rise * rise), sech(across2 + rise * rise)
        conjugate = (shrink * shrink + across2 * ratio * ratio) / (1 + ratio * rise.clamp_min(0))
        fall = torch.where(rise > 0, conjugate, 1 - ratio * rise)
        # A point so far past the last radius stops at the same place, and its square stays finite.
        fall = fall.clamp_min(height.detach() / torch.finfo(x.dtype).max ** 0.3)
        return self._stopped(alg, torch.cat([u + across * (ratio / fall), h * shrink / fall], -1))

    def centroid(self, alg: Algebra, x: Tensor, weights: Tensor) -> Tensor:
        """With weights over heights, it lies above the mean by the points' spread about that."""
        shares = weights.masked_fill(weights < 0, torch.nan) / _height(alg, x)
        shares = shares / shares.sum(-2, True)
        u, h = _parts(x)
        rough = (shares * u).sum(-2, True).detach()  # its rounding would drown the slopes
        shift = (shares * (u - rough)).sum(-2, True)
        spread = (shares * ((u - rough - shift).square().sum(-1, True) + h * h)).sum(-2, True)
        return torch.cat([rough + shift, spread.sqrt()], -1)

    def logmap(self, alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
        """Shift and scale x to the origin, and read the direction from the lift of y."""
        (across, rise), heights = _parts(y - x), x[..., -1:] + y[..., -1:]
        last = (across.square().sum(-1, True) + rise * heights) / 2
        factor = distance.over_sinh(_sinh2_half(alg, x, y)) / y[..., -1:]
        return torch.cat([across * x[..., -1:], last], -1) * factor

    def transp(self, alg: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """Mirror v in the boundary, then reflect it along the line from x's mirror image to y."""
        line, v = y - _mirrored(x), _mirrored(v)
        turned = v - line * (2 * alg.dot(line, v) / alg.square(line))
        return turned * (_height(alg, y) / _height(alg, x))

    def transp0(self, alg: Algebra, y: Tensor, v: Tensor) -> Tensor:
        return self.transp(alg, self.lower(alg, y.new_zeros(y.shape[-1])), y, v)

    def transp0back(self, alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
        return self.transp(alg, x, self.lower(alg, x.new_zeros(x.shape[-1])), v)


class HalfSpace(Manifold):
    """The points whose last coordinate, the height h, is positive, with the metric ‖dx‖² / (c h²).

    The origin is (0, ..., 0, 1/√c). Horizontal planes are horospheres, and the logarithm of the
    height is a point's level in a hierarchy whose root lies infinitely high. Operations run in
    float64, most of them on the hyperboloid.

    Args:
        c: minus the curvature: a positive number, or a tensor.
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
