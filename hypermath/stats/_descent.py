"""The Fréchet mean on any manifold, by gradient descent on the small interface."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._core.modes import is_traced, is_transformed, needs_grad
from ..manifolds import RiemannianManifold
from ._sample import Sample, warn_unconverged

_PATIENCE = 8  # steps without progress, after which the manifold's own rounding is the limit
_NUDGE = 0.01  # of the points' deviation


class _Place(NamedTuple):
    mean: Tensor
    pull: Tensor  # the weighted mean of the logs, which is zero at the optimum
    slope: Tensor  # its length
    variance: Tensor


def descent_mean(sample: Sample, manifold: RiemannianManifold, max_steps: int) -> Tensor:
    points, weights = sample
    with torch.no_grad():
        heaviest = weights == weights.amax(-2, keepdim=True)
        start = (points.detach() * (heaviest & (heaviest.cumsum(-2) == 1))).sum(-2, keepdim=True)
        found = _descend(Sample(points.detach(), weights.detach()), manifold, start, max_steps)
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


def _place(sample: Sample, manifold: RiemannianManifold, mean: Tensor) -> _Place:
    # The search starts on a point, where a textbook logmap is 0 / 0.
    apart = (mean != sample.points).any(-1, keepdim=True)
    logs = manifold.logmap(mean, sample.points)
    logs = torch.where(apart | logs.isfinite(), logs, sample.points - mean)
    pull = (sample.weights * logs).sum(-2, keepdim=True)
    squares = sample.weights.detach() * _length(manifold, mean, logs).square()
    return _Place(mean, pull, _length(manifold, mean, pull), squares.sum(-2, keepdim=True))


def _descend(sample: Sample, manifold: RiemannianManifold, start: Tensor, max_steps: int) -> _Place:
    """Each rate is the inverse of the curvature that the last step met (Barzilai and Borwein)."""
    readable = not is_traced() and not start.is_meta
    eps = torch.finfo(start.dtype).eps
    here = _place(sample, manifold, start)
    if readable and here.slope.isnan().any():
        raise ValueError(
            f"frechet_mean: {type(manifold).__name__}.logmap gave NaN for valid points"
        )
    rate, best, idle = torch.ones_like(here.slope), here.slope, 0
    for _ in range(max_steps):
        moved = manifold.projx(manifold.expmap(here.mean, rate * here.pull))
        there = _place(sample, manifold, moved)
        carried = manifold.transp(here.mean, moved, here.pull)
        fall = manifold.inner(moved, carried, carried - there.pull).detach().unsqueeze(-1)
        # Near the optimum the variance is flat to rounding, and the curvature is noise.
        better = there.variance <= here.variance * (1 + eps**0.5)
        better = better | (there.slope <= here.slope)
        known = (fall > 0) & (here.slope > eps**0.75 * here.variance.sqrt())
        fitted = torch.where(known, rate * here.slope.square() / fall, rate)
        rate = torch.where(better, fitted.clamp_max(4), rate / 2)
        here = _Place(*(torch.where(better, *both) for both in zip(there, here, strict=True)))
        if readable:
            exact = here.slope <= 4 * eps * here.variance.sqrt()
            idle = 0 if (~exact & (here.slope < best / 2)).any() else idle + 1
            best = torch.where(here.slope < best / 2, here.slope, best)
            if exact.all() or (idle >= _PATIENCE and _is_close(here).all()):
                return here
    if readable and not _is_close(here).all():
        warn_unconverged(max_steps, here.slope)
    return here


def _is_close(place: _Place) -> Tensor:
    """Whether half of the digits are right, or all that the coordinates can hold."""
    eps = torch.finfo(place.slope.dtype).eps
    size = place.mean.detach().abs().amax(-1, keepdim=True)
    return place.slope <= eps**0.5 * place.variance.sqrt() + 64 * eps * size
