"""The Fréchet mean and variance."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from .._checks import cast, check_count, result_dtype
from .._data import UNIT, Data, as_points, as_tensor
from .._modes import allows_custom_backward, is_traced, needs_grad
from .._scalars import asinhc
from ..manifolds import Manifold, validate
from ..manifolds._algebra import Algebra
from ..manifolds._arguments import as_weights
from ..manifolds._hyperboloid import offset

_TRACED_STEPS = 12  # when no value can be read, to see that fewer would do


class _Sample(NamedTuple):
    """Points ``(..., m, n)`` at c = 1 in the widest dtype, and weights ``(..., m, 1)`` of sum 1."""

    points: Tensor
    weights: Tensor
    dtype: torch.dtype


def frechet_mean(
    x: Data, manifold: Manifold, weights: Data | None = None, dim: int = -2, max_steps: int = 100
) -> Tensor:
    r"""The point :math:`\mu` that minimises :math:`\sum_i w_i\, d(x_i, \mu)^2` along ``dim``.

    Damped Newton steps from the centroid find it to the precision of the dtype, and a
    ``RuntimeWarning`` says so if ``max_steps`` do not. It is batched over the other axes, and twice
    differentiable in the points, the weights and c. ``weights`` are as in ``Manifold.centroid``.

    >>> hm.stats.frechet_mean(torch.tensor([[0.0, 0.0], [0.5, 0.0]]), hm.PoincareBall())
    tensor([0.2679, 0.0000])
    """
    sample = _sample("frechet_mean", x, manifold, weights, dim)
    mean = _mean(sample, check_count("frechet_mean", "max_steps", max_steps))
    return manifold._from_unit_space(mean.squeeze(-2), sample.dtype)


def frechet_variance(
    x: Data, manifold: Manifold, weights: Data | None = None, dim: int = -2, max_steps: int = 100
) -> Tensor:
    """The weighted mean of the squared distances to :func:`frechet_mean`.

    >>> hm.stats.frechet_variance(torch.tensor([[-0.5, 0.0], [0.5, 0.0]]), hm.PoincareBall())
    tensor(1.2069)
    """
    sample = _sample("frechet_variance", x, manifold, weights, dim)
    mean = _mean(sample, check_count("frechet_variance", "max_steps", max_steps))
    squares = UNIT.dist2(mean, sample.points, keepdim=True)
    return cast((sample.weights * squares).sum((-2, -1)) / manifold.c, sample.dtype)


def _sample(operation: str, x: Data, manifold: Manifold, weights: Data | None, dim: int) -> _Sample:
    x = as_points(operation, "x", x, manifold)
    points = manifold._unit_space(x)
    given = None if weights is None else as_tensor(operation, "weights", weights).to(x.device)
    if is_traced():
        shares, dim = as_weights(operation, points, given, dim)
    else:
        with validate():
            shares, dim = as_weights(operation, points, given, dim)
    shares = shares / shares.sum(dim, keepdim=True)
    return _Sample(points.movedim(dim, -2), shares.movedim(dim, -2), result_dtype(x))


def _newton(sample: _Sample, mean: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The Newton step in the origin's frame, the gradient's norm, and the variance at ``mean``.

    The Hessian of d²/2 is 1 along the geodesic to a point, and d coth d across it.
    """
    s = Algebra(UNIT.c, mean.dtype)
    z = offset(s, mean, sample.points)
    square = s.square(z)
    shrink = asinhc(square)
    logs, squares = z * shrink, square * shrink * shrink
    across = shrink * (1 + square).sqrt()
    # (d coth d - 1) / d², by its series where that is 0 / 0.
    near = squares < 1e-4
    bend = torch.where(near, 1 / 3 - squares / 45, (across - 1) / squares.masked_fill(near, 1))
    weights = sample.weights
    identity = torch.eye(z.shape[-1], dtype=z.dtype, device=z.device)
    hessian = (weights * across).sum(-2, keepdim=True) * identity - (
        weights * bend * logs
    ).mT @ logs
    descent = weights.mT @ logs
    step = torch.linalg.solve_ex(hessian, descent, left=False).result
    slope = torch.linalg.vector_norm(descent.detach(), dim=-1, keepdim=True)
    return step, slope, (weights * squares).sum(-2, keepdim=True).detach()


def _moved(mean: Tensor, step: Tensor) -> Tensor:
    return UNIT.mobius_add(mean, UNIT.from_euclidean(step))


def _mean(sample: _Sample, max_steps: int) -> Tensor:
    points, weights, dtype = sample
    mean = _search(_Sample(points.detach(), weights.detach(), dtype), max_steps)
    if needs_grad(points, weights) or not allows_custom_backward(points, weights):
        # From the optimum, each Newton step doubles the number of derivatives that are exact.
        for _ in range(2):
            mean = _moved(mean, _newton(sample, mean)[0])
    return mean


def _search(sample: _Sample, max_steps: int) -> Tensor:
    readable = not is_traced() and not sample.points.is_meta
    mean = UNIT.centroid(sample.points, sample.weights.squeeze(-1), keepdim=True)
    step, slope, variance = _newton(sample, mean)
    damping = torch.ones_like(slope)
    eps = torch.finfo(mean.dtype).eps
    for _ in range(max_steps if readable else min(max_steps, _TRACED_STEPS)):
        # Neighbouring floats lie eps cosh r apart, so no step can be resolved below that.
        resolution = UNIT.time(mean, keepdim=True) * (1 + variance.sqrt())
        done = torch.linalg.vector_norm(step, dim=-1, keepdim=True) <= 16 * eps * resolution
        if readable and done.all():
            return _moved(mean, step)
        trial = _moved(mean, damping * step)
        found = _newton(sample, trial)
        # Near the optimum the variance is flat to rounding, and only the slope shows progress.
        flat = found[2] <= variance + 64 * eps * resolution * variance.sqrt()
        better = (found[2] < variance) | (flat & (found[1] < slope))
        mean, step, slope, variance = (
            torch.where(better, new, old)
            for new, old in zip((trial, *found), (mean, step, slope, variance), strict=True)
        )
        damping = torch.where(better, (2 * damping).clamp_max(1), damping / 2)
    if readable:
        warnings.warn(
            f"the Fréchet mean has not converged in {max_steps} steps: the next would be "
            f"{float(torch.linalg.vector_norm(step, dim=-1).max()):.1e} long; raise max_steps",
            RuntimeWarning,
            stacklevel=4,
        )
    return mean
