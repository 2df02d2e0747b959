"""The gradient by a set of points, from slopes by their radii and by the angles to another set."""

from collections.abc import Sequence
from functools import cached_property

from torch import Tensor

from .._core.dtypes import cast, working_dtype
from .forms import Levers


class PolarGradient:
    """Sums up tiles. Radial parts stay apart, as far out the others' rounding would drown them."""

    def __init__(self, features: Sequence[Tensor], grad: Tensor, needed: bool) -> None:
        self.direction, self.levers = features[0], Levers(*features[-len(Levers._fields) :])
        self.dtype, self.batch = grad.dtype, grad.shape[:-2]
        count, width = self.direction.shape[-2:]
        self.radial = self.levers.norm.new_zeros(*self.batch, count, 1)
        self.pull: Tensor | None = None
        if needed:
            work = working_dtype(self.direction.dtype)
            self.pull = self.direction.new_zeros(self.batch.numel(), count, width, dtype=work)

    @cached_property
    def arms(self) -> Tensor:
        return self._stacked(self.direction * cast(self.levers.lever, self.direction.dtype))

    def add(
        self, own: slice, radial: Tensor, by_versine: Tensor, other: "PolarGradient", theirs: slice
    ) -> None:
        self.radial[..., own, :] += radial
        if self.pull is None:
            return
        pull, weights = self.pull[:, own], self._stacked(by_versine)
        if self.direction.shape[-1] <= 2 and self.direction.dtype == self.dtype:
            # In the plane a direction has no way to wobble, so the product's rounding would show.
            u, v = self._stacked(self.direction)[:, own], self._stacked(other.direction)[:, theirs]
            weights = weights * self._stacked(other.levers.lever)[:, theirs].mT
            pull += (weights.unsqueeze(-1) * (v.unsqueeze(-3) - u.unsqueeze(-2))).sum(-2)
        elif weights.dtype == pull.dtype:
            pull.baddbmm_(weights, other.arms[:, theirs])
        else:
            pull += weights @ other.arms[:, theirs]

    def by_points(self, scale: Tensor) -> Tensor | None:
        if self.pull is None:
            return None
        pull, levers = self.pull.view(*self.batch, *self.pull.shape[1:]), self.levers
        u = cast(self.direction, pull.dtype)
        # The pull of near points lies almost along u, and one projection leaves its rounding there.
        for _ in range(2 if self.direction.dtype == self.dtype else 1):
            pull.addcmul_((pull * u).sum(-1, True), u, value=-1)
        pull.mul_(cast(levers.turn * -scale, pull.dtype))
        pull.addcmul_(cast(self.radial * levers.rate * scale, pull.dtype), u)
        return cast(pull.sum_to_size(u.shape), self.dtype)

    def by_log_scale(self) -> Tensor:
        """The derivative by the logarithm of a factor on all the points."""
        return (self.radial * self.levers.rate * self.levers.norm).sum()

    def _stacked(self, x: Tensor) -> Tensor:
        return x.expand(*self.batch, -1, -1).reshape(self.batch.numel(), *x.shape[-2:])
