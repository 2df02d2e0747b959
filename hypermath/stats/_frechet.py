"""The Fréchet mean and variance."""

import torch
from torch import Tensor

from .._core.arrays import Data, as_tensor, beside
from .._core.checks import check_count
from .._core.dtypes import cast, result_dtype, widen
from .._core.modes import is_traced, needs_grad
from ..manifolds import Euclidean, Manifold, Product, RiemannianManifold, validate
from ..manifolds._arguments import as_weights
from ..manifolds._checks import as_points, refuse_stopped
from ..manifolds._unit_curvature import UNIT, from_unit_space, to_unit_space
from ..manifolds._watching import watchable
from ._mean_solvers import WeightedPoints, descent_mean, newton_mean

_MAX_STEPS = 100


@watchable(gives=-1)
def frechet_mean(
    x: Data,
    manifold: RiemannianManifold,
    weights: Data | None = None,
    dim: int = -2,
    max_steps: int = _MAX_STEPS,
) -> Tensor:
    r"""The point :math:`\mu` that minimises :math:`\sum_i w_i\, d(x_i, \mu)^2` along ``dim``.

    It is found to the precision of the dtype, and a ``RuntimeWarning`` says so if ``max_steps`` do
    not suffice. It is batched over the other axes, and twice differentiable in the points, the
    weights and c. ``weights`` are as in ``Manifold.centroid``.

    On hyperbolic space the steps are Newton's, and a product takes each factor's mean. On any other
    manifold they are gradient steps from the heaviest point, so where there are several local
    minima, as for points all over a sphere, the result is one of them.

    >>> hm.stats.frechet_mean(torch.tensor([[0.0, 0.0], [0.5, 0.0]]), hm.PoincareBall())
    tensor([0.2679, 0.0000])
    """
    sample, dtype = _weighted_points("frechet_mean", x, manifold, weights, dim)
    max_steps = check_count("frechet_mean", "max_steps", max_steps)
    return _mean(sample, manifold, max_steps, dtype).squeeze(-2)


@watchable()
def frechet_variance(
    x: Data,
    manifold: RiemannianManifold,
    weights: Data | None = None,
    dim: int = -2,
    max_steps: int = _MAX_STEPS,
) -> Tensor:
    """The weighted mean of the squared distances to :func:`frechet_mean`.

    >>> hm.stats.frechet_variance(torch.tensor([[-0.5, 0.0], [0.5, 0.0]]), hm.PoincareBall())
    tensor(1.2069)
    """
    sample, dtype = _weighted_points("frechet_variance", x, manifold, weights, dim)
    max_steps = check_count("frechet_variance", "max_steps", max_steps)
    scale: Tensor | float = 1.0
    if isinstance(manifold, Manifold):  # so that the mean is not rounded to the model on the way
        sample = WeightedPoints(to_unit_space(manifold, sample.points), sample.weights)
        manifold, scale = UNIT, manifold._wide_c(sample.points)
    squares = manifold.dist2(_mean(sample, manifold, max_steps, sample.points.dtype), sample.points)
    return cast((sample.weights.squeeze(-1) * squares).sum(-1) / scale, dtype)


def mean_of_checked(x: Tensor, manifold: RiemannianManifold, near: Tensor) -> Tensor:
    """The mean of a part of a checked table, from a point near it.

    A part may be all outliers at the last radius.
    """
    points = widen(x)
    sample = WeightedPoints(points, points.new_full((len(x), 1), 1 / len(x)))
    return _mean(sample, manifold, _MAX_STEPS, result_dtype(x), near[None]).squeeze(-2)


def _weighted_points(
    operation: str, x: Data, manifold: RiemannianManifold, weights: Data | None, dim: int
) -> tuple[WeightedPoints, torch.dtype]:
    x = as_points(operation, "x", x, manifold, RiemannianManifold)
    if not needs_grad(x):  # a training step may pass through such points, as every layer lets it
        refuse_stopped(operation, "x", x, manifold)
    points = widen(x)
    given = None if weights is None else beside(as_tensor(operation, "weights", weights), x)
    if is_traced():
        shares, dim = as_weights(operation, points, given, dim)
    else:
        with validate():
            shares, dim = as_weights(operation, points, given, dim)
    shares = shares / shares.sum(dim, keepdim=True)
    return WeightedPoints(points.movedim(dim, -2), shares.movedim(dim, -2)), result_dtype(x)


def _mean(
    sample: WeightedPoints,
    manifold: RiemannianManifold,
    steps: int,
    dtype: torch.dtype,
    near: Tensor | None = None,
) -> Tensor:
    points, weights = sample
    if isinstance(manifold, Manifold):
        start = None if near is None else to_unit_space(manifold, near)
        mean = newton_mean(WeightedPoints(to_unit_space(manifold, points), weights), steps, start)
        return from_unit_space(manifold, mean, dtype)
    if isinstance(manifold, Product):
        each = zip(manifold.factors, manifold.split(points), strict=True)
        return manifold.join(*(_mean(WeightedPoints(x, weights), m, steps, dtype) for m, x in each))
    if isinstance(manifold, Euclidean):
        return cast((weights * points).sum(-2, keepdim=True), dtype)
    return cast(descent_mean(sample, manifold, steps), dtype)
