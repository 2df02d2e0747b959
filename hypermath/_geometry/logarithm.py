"""The logarithmic map: the vector at x that leads to y."""

from torch import Tensor

from .._engine.algebra import Algebra
from . import ball, hyperboloid
from .distance import over_sinh


def logmap(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """(y - x cosh d) d / sinh d. The difference cancels, and the split of y gives it directly."""
    p = hyperboloid.pair(alg, x, y)
    factor = over_sinh(p.sinh2_half)
    vector = alg.combine((factor * hyperboloid.heading(p).along, x), (factor, p.rest))
    return hyperboloid.as_vector(alg, x, vector, p.base.time2)


def ball_logmap(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """(gx e - ‖e‖² x) d / (gy sinh d), with e = y - x."""
    p = ball.pair(alg, x, y)
    sinh2_half = p.sinh2_half()
    size = over_sinh(sinh2_half) * p.x_gap
    return alg.output(alg.combine((size / p.y_gap, p.difference), (-size * sinh2_half, x)))
