"""The row programs on either side of a product that weighs points, for many centroids at once.

Their first options are the name of a chart, and whether its points have a time.
"""

import torch
from torch import Tensor

from .._core.dtypes import widen
from .._engine.algebra import Algebra
from .._engine.formula import Formula, Wide
from .._geometry import hyperboloid, means
from ._chart import CHARTS, OPERATION
from ._curvature import flaws


@Formula
def summands(
    dtype: torch.dtype, chart: str, timed: bool, width: int, x: Tensor, c: Tensor
) -> Tensor:
    """The rows to weigh, with zeros after them up to ``width``."""
    alg = Algebra(c, dtype, timed)
    row = means.summand(alg, CHARTS[chart].lift(alg, x))
    return torch.nn.functional.pad(row, (0, width - row.shape[-1]))


@Formula
def centroids_of_sums(
    dtype: torch.dtype,
    chart: str,
    timed: bool,
    n: int,
    least: float,
    sums: Tensor,
    c: Tensor,
    negative: Tensor | None = None,
) -> Tensor:
    """Points of dimension n, and NaN where a weight was ``negative``."""
    alg = Algebra(c, dtype, timed)
    space = means.from_sums(alg, sums[..., : n + 2], least)
    if negative is not None:
        space = space * torch.ones_like(negative).masked_fill(negative > 0, torch.nan)
    return CHARTS[chart].lower(alg, space)


@Formula
def centroids_of_means(
    dtype: torch.dtype, chart: str, timed: bool, mean: Tensor, spread: Tensor, c: Tensor
) -> Tensor:
    """For far points: from their mean, and their mean distance to it as ``_far_sums`` gives it."""
    alg = Algebra(c, dtype, timed)
    norm = means.mean_norm(hyperboloid.point(alg, mean), spread / 4)
    return CHARTS[chart].lower(alg, mean / norm)


def centroid(
    model: tuple[str, bool], dtype: torch.dtype, x: Tensor, weights: Tensor, c: Tensor
) -> Tensor:
    """Of points ``(..., m, n)`` with weights ``(..., m, 1)``, by their distances to the mean."""
    if hasattr(CHARTS[model[0]], "centroid"):
        return OPERATION.plain(("centroid", *model), dtype, (x, weights, c))[0].squeeze(-2)
    c = widen(c) + flaws(c) if c.dim() else c
    weights = widen(weights).masked_fill(weights < 0, torch.nan)
    shares = weights / weights.sum(-2, True)
    space, terms = _weighed.results(model, dtype, (x, shares, c))
    mean = terms.sum(-2, True)
    spread = _spread((), dtype, (mean, space, shares, c)).sum(-2, True)
    return centroids_of_means(model, dtype, (mean, spread, c)).squeeze(-2)


@Formula
def _weighed(
    dtype: torch.dtype, chart: str, timed: bool, x: Tensor, share: Tensor, c: Tensor
) -> tuple[Wide, Wide]:
    x = torch.broadcast_tensors(x, c)[0]
    space = CHARTS[chart].lift(Algebra(c, dtype, timed), x)
    return Wide(space), Wide(space * share)


@Formula
def _spread(dtype: torch.dtype, mean: Tensor, x: Tensor, share: Tensor, c: Tensor) -> Wide:
    return Wide(4 * share * hyperboloid.pair(Algebra(c, dtype), mean, x).sinh2_half)
