"""Find the orthonormal directions that serve a sample of the points best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._core.arrays import as_array
from .._core.modes import training_mode
from ..manifolds._unit_curvature import UNIT

Projection = Callable[[Tensor, Tensor], Tensor]
Objective = Callable[["PairedPoints", Tensor], Tensor]

_STARTS, _STEPS = 10, 30
_FITTING_SIZES = 2048, 4096  # the points and pairs that a start is optimised on
_JUDGING_SIZES = 20_000, 200_000  # and those that choose among the starts
_CANDIDATES = 256


class PairedPoints(NamedTuple):
    """Points, and the pairs among them: all of them, or each point with as many partners."""

    points: Tensor
    first: Tensor
    second: Tensor

    def spread(self, frame: Tensor, project: Projection) -> Tensor:
        """The mean squared distance, which unlike the Fréchet variance needs no inner search."""
        projected = project(self.points, frame)
        return UNIT.dist2(
            projected.index_select(0, self.first), projected.index_select(0, self.second)
        ).mean()


def _sample(x: Tensor, size: int, pairs: int, generator: np.random.Generator) -> PairedPoints:
    size = min(size, len(x))
    points = x[generator.choice(len(x), size, replace=False)]
    shifts = torch.arange(1, min(pairs // size, max(1, size - 1)) + 1, device=x.device)
    first = torch.arange(size, device=x.device)
    second = (first + shifts[:, None]) % size
    return PairedPoints(points, first.repeat(len(shifts)), second.flatten())


def search(
    x: Tensor,
    first: Tensor,
    objective: Objective,
    generator: np.random.Generator,
    aimed: bool = False,
) -> Tensor:
    """The best of several L-BFGS runs, from ``first`` and others, as local optima abound.

    The others are random, or if ``aimed``, every second one is aimed at points.
    """
    others = x.new_tensor(generator.standard_normal((_STARTS - 1, *first.shape)))
    if aimed:
        for start in others[::2]:
            start.copy_(_aimed_at_points(_sample(x, *_FITTING_SIZES, generator).points, start))
    with training_mode():
        x = x.clone()  # autograd cannot save a tensor that was made in inference mode
        found = [
            _ascend(_sample(x, *_FITTING_SIZES, generator), start, objective)
            for start in (first, *others)
        ]
    judges = _sample(x, *_JUDGING_SIZES, generator)
    return max(found, key=lambda frame: float(objective(judges, frame)))


def _aimed_at_points(x: Tensor, start: Tensor) -> Tensor:
    """Turn each row in turn to the one of the first points that puts most feet far out.

    A point at the radius r has a far foot only on subspaces that pass within about exp(-r) of its
    direction, and no gradient leads there from a random start.
    """
    rows = start.clone()
    for slot in 2 * list(range(len(rows))):
        others = _orthonormal(torch.cat([rows[:slot], rows[slot + 1 :]]))
        along = x @ others.mT
        rest = x - along @ others
        squares = rest.square().sum(-1, keepdim=True)
        # A point that lies in the others' span, up to rounding, adds no direction.
        beyond = squares.squeeze(-1) > torch.finfo(x.dtype).eps * x.square().sum(-1)
        candidates = (rest / squares.sqrt())[beyond][:_CANDIDATES]
        if len(candidates):
            gains = (rest @ candidates.mT).square()
            sinh2 = (along.square().sum(-1, keepdim=True) + gains) / (1 + (squares - gains).relu())
            rows[slot] = candidates[sinh2.sqrt().asinh().square().mean(0).argmax()]
    return rows


def _orthonormal(rows: Tensor) -> Tensor:
    """Gram-Schmidt. QR alone may flip a row, and the opposite ideal point is another point."""
    q, r = torch.linalg.qr(rows.mT)
    return (q * r.diagonal().sign()).mT


def _ascend(sample: PairedPoints, start: Tensor, objective: Objective) -> Tensor:
    from scipy.optimize import minimize  # torch's optimizers take seconds to load their compiler
    from threadpoolctl import threadpool_limits

    size = UNIT.dist0(sample.points).square().mean().clamp_min(torch.finfo(start.dtype).tiny)

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        rows = start.new_tensor(flat).view(start.shape).requires_grad_()
        value = -objective(sample, _orthonormal(rows)) / size
        return value.item(), as_array(torch.autograd.grad(value, rows)[0]).ravel()

    options = {"maxiter": _STEPS, "ftol": 1e-6}
    flat = as_array(_orthonormal(start)).ravel()
    # SciPy's idle BLAS threads would spin against torch's, and slow a fit several times over.
    with threadpool_limits(1, user_api="blas"):
        found = minimize(loss, flat, method="L-BFGS-B", jac=True, options=options).x
    return _orthonormal(start.new_tensor(found).view(start.shape))
