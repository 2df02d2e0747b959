"""hypermath's hyperboloid at geoopt's k, with the few operations that only geoopt has."""

import torch
from torch import Tensor

from ..... import manifolds as native
from ....._core.dtypes import cast, widen
from .._arguments import PerCallModel


def minkowski(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """⟨x, y⟩, and how far the rounding of the two can have moved it."""
    eps = max(torch.finfo(x.dtype).eps, torch.finfo(y.dtype).eps)
    terms = widen(x.detach()) * widen(y.detach())
    return terms[..., 1:].sum(-1) - terms[..., 0], 4 * eps * terms.abs().sum(-1)


class Model(PerCallModel, native.Lorentz):
    store_time = True

    def _value(self) -> Tensor:
        return vars(self)["given"].reciprocal()

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:
        """A v that is tangent but for rounding stays: projecting multiplies that by cosh² r."""
        projected = self.proju(x, v)
        residual, rounding = minkowski(x, v)
        as_given = v.detach() + (projected - projected.detach())  # with the projection's gradient
        return torch.where((residual.abs() <= rounding).unsqueeze(-1), as_given, projected)

    def from_origin(self, u: Tensor) -> Tensor:
        """Scripts pass raw features, whose space part geoopt scales by their Minkowski length."""
        wide = widen(u)
        space, time2 = self.space(u), wide[..., :1].square()
        space2 = wide[..., 1:].square().sum(-1, keepdim=True)
        steep = (time2 >= space2) & (time2 > 0)  # which has no such length, and is not scaled
        share = 1 - time2.masked_fill(steep, 0) / space2.masked_fill(steep | (space2 == 0), 1)
        ratio = cast(share.sqrt(), u.dtype)  # exactly 1 for a tangent vector
        reached = self.space(self.from_euclidean(space * ratio)) / ratio
        return self.from_space(torch.where(steep, space, reached))
