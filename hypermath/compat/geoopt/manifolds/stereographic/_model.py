"""hypermath's model at geoopt's k, with the few operations that only geoopt has."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..... import manifolds as native
from ....._core.dtypes import cast, result_dtype, widen
from ....._geometry.radial import product
from .._arguments import Number, PerCallModel, axis_of, per_point


class Model(PerCallModel, native.Stereographic):
    def _value(self) -> Tensor:
        return vars(self)["given"]

    def conformal_factor(self, x: Tensor) -> Tensor:
        """The length of a unit coordinate vector, since 1 + k‖x‖² as written cancels."""
        return self.norm(x, torch.eye(1, x.shape[-1], dtype=x.dtype, device=x.device)[0])

    def signed_dist2plane(self, x: Tensor, p: Tensor, a: Tensor, scaled: bool) -> Tensor:
        flat = (a == 0).all(-1)  # all of space is that plane
        found = self.dist2plane(x, p, a.masked_fill(flat[..., None], 1), True).masked_fill(flat, 0)
        return found * torch.linalg.vector_norm(a, dim=-1) if scaled else found

    def antipode(self, x: Tensor) -> Tensor:
        square = (self.k * widen(x).square().sum(-1)).unsqueeze(-1)
        return cast(-x / square.masked_fill(square <= 0, 1), x.dtype)

    def matvec(self, x: Tensor, m: Tensor) -> Tensor:
        return self.expmap0(cast(product(m, self.logmap0(widen(x))), result_dtype(m, x)))

    def midpoint(self, x: Tensor, weights: Tensor) -> Tensor:
        """Of points ``(..., m, n)`` and weights ``(..., m, 1)``. Without any weight, the origin."""
        empty = (weights == 0).all(-2)
        mean = self._signed_centroid(x, weights.masked_fill(empty.unsqueeze(-2), 1))
        return mean.masked_fill(empty, 0)


def weighted_midpoint(
    xs: Tensor,
    weights: Tensor | None = None,
    *,
    k: Number,
    reducedim: Sequence[int] | None = None,
    dim: int = -1,
    keepdim: bool = False,
    lincomb: bool = False,
    posweight: bool = False,
) -> Tensor:
    """The centroid over the axes ``reducedim``, which are all by default.

    With ``posweight``, a negative weight counts as a positive one of the antipode. With
    ``lincomb``, the result is scaled by the sum of the weights.
    """
    axis, k = axis_of(dim, xs), per_point("k", k, dim, xs)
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

    points, shares = as_sets(xs), as_sets(widen(shares))
    k = k.reshape(1) if k.numel() == 1 else as_sets(k)[..., :1, 0]
    if posweight:
        points, shares = torch.where(shares < 0, Model(k).antipode(points), points), shares.abs()
    model = Model(k.squeeze(-1))
    mean = model.midpoint(points, shares)
    if lincomb:
        mean = model.mobius_scalar_mul(shares.sum(-2), mean)
    mean = mean.reshape(*mean.shape[:-1], *[1] * len(axes), mean.shape[-1])
    mean = mean.movedim(list(range(-len(axes) - 1, 0)), [*axes, axis])
    return mean if keepdim else mean.squeeze(axes)


def _reduced_axes(
    reducedim: Sequence[int] | None, axis: int, points_rank: int, rank: int
) -> list[int]:
    """Counted from the end, among the ``rank`` axes that points and weights have together."""
    if reducedim is None:
        return [a for a in range(-points_rank, 0) if a != axis]
    axes = [a - rank if a >= 0 else a for a in reducedim]
    named = all(-rank <= a < rank for a in reducedim)
    if not (named and axes) or axis in axes or len(set(axes)) < len(axes):
        raise ValueError(
            f"weighted_midpoint: reducedim must list some of the {rank} axes, each once and "
            f"without that of the coordinates; got {list(reducedim)}"
        )
    return axes
