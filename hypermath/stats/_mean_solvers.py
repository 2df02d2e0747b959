"""The two searches for a Fréchet mean: Newton's method, and gradient descent."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._core.callers import warn_caller
from .._core.modes import is_traced, is_transformed, needs_grad
from .._core.scalars import asinhc
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._geometry.hyperboloid import seen_from, time_of
from ..manifolds import RiemannianManifold
from ..manifolds._unit_curvature import UNIT

_TRACED_STEPS = 12  # when no value can be read, to see that fewer would do
_PATIENCE = 8  # steps without progress, after which the manifold's own rounding is the limit
_NUDGE = 0.01  # of the points' deviation


class WeightedPoints(NamedTuple):
    """Points ``(..., m, n)`` in the widest dtype, and weights ``(..., m, 1)`` of sum 1."""

    points: Tensor
    weights: Tensor

    def detached(self) -> "WeightedPoints":
        return WeightedPoints(self.points.detach(), self.weights.detach())


def _warn_unconverged(max_steps: int, lengths: Tensor) -> None:
    warn_caller(
        f"the Fréchet mean has not converged in {max_steps} steps: the next would be "
        f"{float(lengths.max()):.1e} long; raise max_steps"
    )


# Newton's method.


@Formula
def _newton_terms(dtype: torch.dtype, mean: Tensor, x: Tensor, c: Tensor) -> tuple[Tensor, ...]:
    """A point's logarithm in the origin's frame, d², d coth d, and (d coth d - 1) / d².

    The Hessian of d²/2 is 1 along the geodesic to the point, and d coth d across it.
    """
    alg = Algebra(c, dtype)
    z, h = seen_from(alg, mean, x)
    square = alg.square(z) / h / h
    shrink = asinhc(square)
    squares, across = square * shrink * shrink, shrink * time_of(square)
    near = squares < 1e-4  # where the last is 0 / 0, and takes its series
    bend = torch.where(near, 1 / 3 - squares / 45, (across - 1) / squares.masked_fill(near, 1))
    return z * (shrink / h), squares, across, bend


def _newton_step(sample: WeightedPoints, mean: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The Newton step in the origin's frame, the gradient's norm, and the variance at ``mean``."""
    points, weights = sample
    logs, squares, across, bend = _newton_terms.results((), mean.dtype, [mean, points, UNIT.c])
    descent, diagonal = weights.mT @ logs, (weights * across).sum(-2, keepdim=True)
    bent = weights * bend * logs
    identity = torch.eye(min(logs.shape[-2:]), dtype=logs.dtype, device=logs.device)
    if logs.shape[-1] <= logs.shape[-2]:
        hessian = diagonal * identity - bent.mT @ logs
        step = torch.linalg.solve_ex(hessian, descent, left=False).result
    else:  # the step is a combination of the logs, which are fewer than the coordinates
        step = torch.linalg.solve_ex(diagonal * identity - bent @ logs.mT, weights).result.mT @ logs
    slope = torch.linalg.vector_norm(descent.detach(), dim=-1, keepdim=True)
    return step, slope, (weights * squares).sum(-2, keepdim=True).detach()


def _moved(mean: Tensor, step: Tensor) -> Tensor:
    return UNIT.mobius_add(mean, UNIT.from_euclidean(step))


def newton_mean(sample: WeightedPoints, max_steps: int, start: Tensor | None = None) -> Tensor:
    """On hyperbolic space, in space coordinates at c = 1."""
    mean = _damped_newton(sample.detached(), max_steps, start)
    if needs_grad(*sample) or is_transformed(*sample):
        # From the optimum, each Newton step doubles the number of derivatives that are exact.
        for _ in range(2):
            mean = _moved(mean, _newton_step(sample, mean)[0])
    return mean


def _damped_newton(sample: WeightedPoints, max_steps: int, mean: Tensor | None) -> Tensor:
    readable = not is_traced() and not sample.points.is_meta
    if mean is None:
        mean = UNIT.centroid(sample.points, sample.weights.squeeze(-1), keepdim=True)
    step, slope, variance = _newton_step(sample, mean)
    damping = torch.ones_like(slope)
    eps = torch.finfo(mean.dtype).eps
    for _ in range(max_steps if readable else min(max_steps, _TRACED_STEPS)):
        # Neighbouring floats lie eps cosh r apart, so no step can be resolved below that.
        resolution = UNIT.time(mean, keepdim=True) * (1 + variance.sqrt())
        done = torch.linalg.vector_norm(step, dim=-1, keepdim=True) <= 16 * eps * resolution
        if readable and done.all():
            return _moved(mean, step)
        trial = _moved(mean, damping * step)
        found = _newton_step(sample, trial)
        # Near the optimum the variance is flat to rounding, and only the slope shows progress.
        flat = found[2] <= variance + 64 * eps * resolution * variance.sqrt()
        better = (found[2] < variance) | (flat & (found[1] < slope))
        mean, step, slope, variance = (
            torch.where(better, new, old)
            for new, old in zip((trial, *found), (mean, step, slope, variance), strict=True)
        )
        damping = torch.where(better, (2 * damping).clamp_max(1), damping / 2)
    if readable:
        _warn_unconverged(max_steps, torch.linalg.vector_norm(step, dim=-1))
    return mean


# Gradient descent.


class _Iterate(NamedTuple):
    mean: Tensor
    pull: Tensor  # the weighted mean of the logs, which is zero at the optimum
    slope: Tensor  # its length
    variance: Tensor


def descent_mean(sample: WeightedPoints, manifold: RiemannianManifold, max_steps: int) -> Tensor:
    """On any manifold, by the few methods that all of them have."""
    points, weights = sample
    with torch.no_grad():
        heaviest = weights == weights.amax(-2, keepdim=True)
        start = (points.detach() * (heaviest & (heaviest.cumsum(-2) == 1))).sum(-2, keepdim=True)
        found = _descend(sample.detached(), manifold, start, max_steps)
    if not (needs_grad(*sample, *manifold.parameters()) or is_transformed(*sample)):
        return found.mean
    # Autograd follows the steps, and its derivatives converge as fast as they do. So start again
    # from a little way off, in a direction that no symmetry of the data favours.
    count = points.shape[-1]
    way = torch.arange(1, count + 1, dtype=points.dtype, device=points.device).square().sin()
    way = manifold.proju(found.mean, way.expand_as(found.mean))
    size = _length(manifold, found.mean, way)
    nudge = way * (_NUDGE * found.variance.sqrt() / size.masked_fill(size == 0, 1))
    return _descend(sample, manifold, manifold.expmap(found.mean, nudge).detach(), max_steps).mean


def _length(manifold: RiemannianManifold, x: Tensor, v: Tensor) -> Tensor:
    return manifold.inner(x, v, v).detach().unsqueeze(-1).clamp_min(0).sqrt()


def _iterate_at(sample: WeightedPoints, manifold: RiemannianManifold, mean: Tensor) -> _Iterate:
    # The search starts on a point, where a textbook logmap is 0 / 0.
    apart = (mean != sample.points).any(-1, keepdim=True)
    logs = manifold.logmap(mean, sample.points)
    logs = torch.where(apart | logs.isfinite(), logs, sample.points - mean)
    pull = (sample.weights * logs).sum(-2, keepdim=True)
    squares = sample.weights.detach() * _length(manifold, mean, logs).square()
    return _Iterate(mean, pull, _length(manifold, mean, pull), squares.sum(-2, keepdim=True))


def _descend(
    sample: WeightedPoints, manifold: RiemannianManifold, start: Tensor, max_steps: int
) -> _Iterate:
    """Each rate is the inverse of the curvature that the last step met (Barzilai and Borwein)."""
    readable = not is_traced() and not start.is_meta
    eps = torch.finfo(start.dtype).eps
    here = _iterate_at(sample, manifold, start)
    if readable and here.slope.isnan().any():
        raise ValueError(
            f"frechet_mean: {type(manifold).__name__}.logmap gave NaN for valid points"
        )
    rate, best, idle = torch.ones_like(here.slope), here.slope, 0
    for _ in range(max_steps):
        moved = manifold.projx(manifold.expmap(here.mean, rate * here.pull))
        there = _iterate_at(sample, manifold, moved)
        carried = manifold.transp(here.mean, moved, here.pull)
        fall = manifold.inner(moved, carried, carried - there.pull).detach().unsqueeze(-1)
        # Near the optimum the variance is flat to rounding, and the curvature is noise.
        better = there.variance <= here.variance * (1 + eps**0.5)
        better = better | (there.slope <= here.slope)
        known = (fall > 0) & (here.slope > eps**0.75 * here.variance.sqrt())
        fitted = torch.where(known, rate * here.slope.square() / fall, rate)
        rate = torch.where(better, fitted.clamp_max(4), rate / 2)
        here = _Iterate(*(torch.where(better, *both) for both in zip(there, here, strict=True)))
        if readable:
            exact = here.slope <= 4 * eps * here.variance.sqrt()
            idle = 0 if (~exact & (here.slope < best / 2)).any() else idle + 1
            best = torch.where(here.slope < best / 2, here.slope, best)
            if exact.all() or (idle >= _PATIENCE and _is_close(here).all()):
                return here
    if readable and not _is_close(here).all():
        _warn_unconverged(max_steps, here.slope)
    return here


def _is_close(iterate: _Iterate) -> Tensor:
    """Whether half of the digits are right, or all that the coordinates can hold."""
    eps = torch.finfo(iterate.slope.dtype).eps
    size = iterate.mean.detach().abs().amax(-1, keepdim=True)
    return iterate.slope <= eps**0.5 * iterate.variance.sqrt() + 64 * eps * size
