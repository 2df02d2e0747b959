"""The Poincaré ball."""

import torch
from torch import Tensor

from .._core.dtypes import cast, working_dtype
from .._engine.algebra import Algebra
from .._geometry import ball
from ._chart import Chart
from ._curvature import Bounds
from ._manifold import Manifold


class _Ball(Chart):
    """Operations use this only where they declare no ``ball`` formula, which is faster."""

    name = "ball"
    origin_scale = 2.0
    rotations_are_linear = True
    off_manifold = (
        "lies outside the ball of radius 1/sqrt(c); map features into it with from_euclidean, "
        "train free points with an optimizer from hm.optim, or pull strays back with projx"
    )

    def last_radius(self, dtype: torch.dtype) -> float:
        return ball.last_radius(dtype)

    def lift(self, alg: Algebra, x: Tensor) -> Tensor:
        return ball.lift(alg, x)

    def lift_as_ratio(self, alg: Algebra, x: Tensor) -> tuple[Tensor, Tensor]:
        return x, ball.divisor(alg, x)

    def lower(self, alg: Algebra, z: Tensor) -> Tensor:
        return ball.as_point(alg, z)

    def lift_vector(self, alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
        divisor = ball.divisor(alg, x)
        return (v + x * (alg.dot(x, v) / divisor)) / divisor

    def lower_vector(self, alg: Algebra, x: Tensor, w: Tensor) -> Tensor:
        divisor = ball.divisor(alg, x)
        return (w - x * (alg.dot(x, w) / (1 - divisor))) * divisor

    def contains(self, alg: Algebra, x: Tensor) -> Tensor:
        return alg.gap(cast(x, working_dtype(x.dtype))).squeeze(-1) > 0


class PoincareBall(Manifold):
    """The open ball of radius 1/√c, with the metric (2 / (1 - c‖x‖²))² times the Euclidean one.

    Args:
        c: minus the curvature: a positive number, or a tensor.
        learnable: whether c is a parameter.
        bounds: the least and the greatest value of a learnable c.

    >>> ball = hm.PoincareBall(c=1.0)
    >>> ball.dist0(torch.tensor([0.5, 0.0]))
    tensor(1.0986)
    """

    _chart = _Ball()

    def __init__(
        self, c: float | Tensor = 1.0, learnable: bool = False, *, bounds: Bounds | None = None
    ) -> None:
        super().__init__(c, learnable, bounds=bounds)
