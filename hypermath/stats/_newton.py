"""The Fréchet mean on hyperbolic space, by Newton's method on space coordinates at c = 1."""

import torch
from torch import Tensor

from .._core.modes import is_traced, is_transformed, needs_grad
from .._core.scalars import asinhc
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._geometry.hyperboloid import seen_from, time_of
from ..manifolds._unit_curvature import UNIT
from ._sample import Sample, warn_unconverged

_TRACED_STEPS = 12  # when no value can be read, to see that fewer would do


def _terms(dtype: torch.dtype, mean: Tensor, x: Tensor, c: Tensor) -> tuple[Tensor, ...]:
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


_TERMS = Formula(_terms)


def _newton(sample: Sample, mean: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The Newton step in the origin's frame, the gradient's norm, and the variance at ``mean``."""
    logs, squares, across, bend = _TERMS.results((), mean.dtype, [mean, sample.points, UNIT.c])
    weights = sample.weights
    descent, diagonal = weights.mT @ logs, (weights * across).sum(-2, keepdim=True)
    bent = weights * bend * logs
    identity = torch.eye(min(logs.shape[-2:]), dtype=logs.dtype, device=logs.device)
    if logs.shape[-1] <= logs.shape[-2]:
        step = torch.linalg.solve_ex(
            diagonal * identity - bent.mT @ logs, descent, left=False
        ).result
    else:  # the step is a combination of the logs, which are fewer than the coordinates
        step = torch.linalg.solve_ex(diagonal * identity - bent @ logs.mT, weights).result.mT @ logs
    slope = torch.linalg.vector_norm(descent.detach(), dim=-1, keepdim=True)
    return step, slope, (weights * squares).sum(-2, keepdim=True).detach()


def _moved(mean: Tensor, step: Tensor) -> Tensor:
    return UNIT.mobius_add(mean, UNIT.from_euclidean(step))


def newton_mean(sample: Sample, max_steps: int, start: Tensor | None = None) -> Tensor:
    points, weights = sample
    mean = _search(Sample(points.detach(), weights.detach()), max_steps, start)
    if needs_grad(points, weights) or is_transformed(points, weights):
        # From the optimum, each Newton step doubles the number of derivatives that are exact.
        for _ in range(2):
            mean = _moved(mean, _newton(sample, mean)[0])
    return mean


def _search(sample: Sample, max_steps: int, mean: Tensor | None) -> Tensor:
    readable = not is_traced() and not sample.points.is_meta
    if mean is None:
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
        warn_unconverged(max_steps, torch.linalg.vector_norm(step, dim=-1))
    return mean
