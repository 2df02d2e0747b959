"""geoopt's weighted midpoint, which is hypermath's centroid where no weight is negative."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..... import manifolds as native
from ....._core.dtypes import cast, widen
from .._axes import axis_of


def weighted_midpoint(
    ball: native.Manifold,
    xs: Tensor,
    weights: Tensor | None,
    reducedim: Sequence[int] | None,
    dim: int,
    keepdim: bool,
    lincomb: bool,
    posweight: bool,
) -> Tensor:
    axis = axis_of(dim, xs)
    shares = xs.new_ones([1] * xs.dim()) if weights is None else weights.unsqueeze(dim)
    try:
        shape = torch.broadcast_shapes(xs.shape, shares.shape)
    except RuntimeError:
        raise ValueError(
            f"weighted_midpoint: weights must broadcast against xs without its coordinates, got "
            f"{tuple(shares.squeeze(dim).shape)} and {tuple(xs.shape)}"
        ) from None
    axes = _reduced_axes(reducedim, axis, xs.dim(), len(shape))

    def as_sets(x: Tensor) -> Tensor:
        """With one axis, the last but one, for all that is averaged."""
        x = x[(None,) * (len(shape) - x.dim())]
        x = x.expand([shape[a] if a in axes else -1 for a in range(-len(shape), 0)])
        x = x.movedim([*axes, axis], list(range(-len(axes) - 1, 0)))
        kept = x.shape[: -len(axes) - 1]
        return x.reshape(*kept, math.prod(shape[a] for a in axes), x.shape[-1])

    points, shares = as_sets(xs), as_sets(shares)
    if not shares.is_floating_point():
        shares = shares.to(xs.dtype)
    if posweight:
        points, shares = torch.where(shares < 0, -points, points), shares.abs()
    mean = _midpoint(ball, points, shares, signed=weights is not None and not posweight)
    if lincomb:
        mean = ball.mobius_scalar_mul(widen(shares).sum(-2), mean)
    mean = mean.reshape(*mean.shape[:-1], *[1] * len(axes), mean.shape[-1])
    mean = mean.movedim(list(range(-len(axes) - 1, 0)), [*axes, axis])
    return mean if keepdim else mean.squeeze(axes)


def _reduced_axes(reducedim: Sequence[int] | None, axis: int, own: int, rank: int) -> list[int]:
    """Counted from the end, among the ``rank`` axes that points and weights have together."""
    if reducedim is None:
        return [a for a in range(-own, 0) if a != axis]
    axes = [a - rank if a >= 0 else a for a in reducedim]
    named = all(-rank <= a < rank for a in reducedim)
    if not (named and axes) or axis in axes or len(set(axes)) < len(axes):
        raise ValueError(
            f"weighted_midpoint: reducedim must list some of the {rank} axes, each once and "
            f"without that of the coordinates; got {list(reducedim)}"
        )
    return axes


def _midpoint(ball: native.Manifold, x: Tensor, weights: Tensor, signed: bool) -> Tensor:
    """Of points ``(..., m, n)`` and weights ``(..., m, 1)``. Without any weight, the origin."""
    empty, negative = (weights == 0).all(-2), (weights < 0).any(-2)
    usable = weights.masked_fill((empty | negative).unsqueeze(-2), 1)
    mean = ball.centroid(x, usable.squeeze(-1)).masked_fill(empty, 0)
    if not signed:
        return mean
    # The same point from its Klein coordinates, which lose digits far out but take any sign.
    x, weights = widen(x), widen(weights)
    factor = 2 / (1 - ball.c * x.square().sum(-1, keepdim=True))
    time = (weights * (factor - 1)).sum(-2).masked_fill(~negative, 1)
    klein = ((weights * factor * x).sum(-2) / time).masked_fill(~negative, 0)
    return torch.where(negative, cast(ball.mobius_scalar_mul(0.5, klein), mean.dtype), mean)
