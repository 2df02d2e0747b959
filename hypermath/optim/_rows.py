"""The points of one parameter that have a gradient, and the moves that a step makes on them."""

from typing import Any

import torch
from torch import Tensor, nn

from .._core.dtypes import cast, working_dtype
from ..manifolds import Manifold, Product, RiemannianManifold
from ..manifolds.internal import steps_on
from ._master import is_half, refreshed, without_half

Group = dict[str, Any]


def manifold_of(owner: str, parameter: Tensor, group: Group) -> RiemannianManifold | None:
    """The manifold that a parameter's rows lie on, or None for an ordinary parameter."""
    own = getattr(parameter, "manifold", None)
    if isinstance(own, RiemannianManifold):
        return own  # before the group's: an Embedding stores its points at c = 1
    named = group.get("manifold")
    if named is None and isinstance(own, nn.Module) and type(own).__name__ != "Euclidean":
        raise TypeError(
            f"{owner}: a parameter lies on a {type(own).__name__} of {type(own).__module__}, which "
            "is no hm.RiemannianManifold; make it an hm.ManifoldParameter, or use the optimizers "
            "that come with that manifold"
        )
    return named


class Rows:
    """The rows of a parameter that have a gradient: all of them, unless it is sparse.

    ``points``, ``gradient`` and all state are in float32 for a parameter in half precision. Its
    points then come from its ``master``, which a move updates too.
    """

    def __init__(
        self,
        parameter: Tensor,
        grad: Tensor,
        manifold: RiemannianManifold,
        group: Group,
        master: Tensor | None = None,
    ) -> None:
        self.parameter, self.manifold, self.steps = parameter, manifold, steps_on(manifold)
        self.max_radius: float | None = group.get("max_radius")
        self.index: Tensor | None = None
        grad = without_half(grad)  # before repeated rows are summed
        if grad.is_sparse and grad.sparse_dim() == 1 and grad.dim() > 1:
            grad = grad.coalesce()
            self.index, grad = grad.indices()[0], grad.values()
        self.master, stored = master, self.read(parameter)
        if master is None:
            self.points = without_half(stored)
        else:
            self.points = refreshed(self.read(master), stored, whole_rows=True)
        self.gradient = self.steps.gradient(self.points, grad.to_dense())
        if group.get("maximize"):
            self.gradient.neg_()

    def zeros(self, size: int) -> Tensor:
        """State for the whole parameter, with ``size`` numbers a point."""
        return self.points.new_zeros(*self.parameter.shape[:-1], size)

    def read(self, whole: Tensor) -> Tensor:
        return whole if self.index is None else whole.index_select(0, self.index)

    def write(self, whole: Tensor, rows: Tensor) -> None:
        if self.index is not None:
            whole.index_copy_(0, self.index, rows.to(whole.dtype))
        elif rows is not whole:
            whole.copy_(rows)

    def rate(self, lr: float | Tensor) -> Any:
        """A tensor ``lr`` without axes, and precise enough for arithmetic on these rows."""
        dtype = working_dtype(self.parameter.dtype)
        return cast(lr.reshape(()), dtype) if isinstance(lr, Tensor) else lr

    def add_decay(self, weight_decay: float) -> None:
        """Add the gradient of ``weight_decay`` / 2 times the squared distance from the origin."""
        if weight_decay:
            self.gradient.add_(self.steps.outward(self.points), alpha=weight_decay)

    def shrink(self, factor: float, momentum: Tensor) -> Tensor:
        """Scale the distance from the origin, and carry the gradient and a momentum along."""
        carried = self.steps.shrink(self.points, self.gradient, momentum, factor=factor)
        self.points, self.gradient, momentum = carried
        return momentum

    def move(
        self, direction: Tensor, rate: Tensor | float, momentum: tuple[Tensor, Tensor] | None
    ) -> None:
        """Step by ``rate * direction``, and carry the rows of a momentum into its whole buffer."""
        carry = momentum is not None
        # A glide carries the momentum to the step's end, where a limit may not let the point stay.
        limited = self.max_radius is not None or is_half(self.parameter)
        may_glide = momentum is None or (momentum[1] is direction and not limited)
        if may_glide and self.steps.try_glide_(self.points, direction, rate, carry):
            moved = self._limited(self.points)
        else:
            moved = self._limited(self.steps.advance(self.points, direction * rate))
            if momentum is not None:
                momentum = momentum[0], self.steps.transport(self.points, moved, momentum[1])
        if momentum is not None:
            self.write(*momentum)
        if self.master is not None:
            self.write(self.master, moved)
        self.write(self.parameter, moved)

    def _limited(self, x: Tensor) -> Tensor:
        if self.max_radius is not None:
            x = _within(self.manifold, x, self.max_radius)
        return _storable(self.manifold, x, self.parameter.dtype) if is_half(self.parameter) else x


def _within(manifold: RiemannianManifold, x: Tensor, radius: float | Tensor) -> Tensor:
    """Points beyond ``radius`` go back along their ray from the origin. Others keep every bit."""
    share: Any = radius / manifold.dist0(x).unsqueeze(-1)
    pulled = steps_on(manifold).shrink(x, factor=share.clamp_max(1))[0]
    return torch.where(share < 1, pulled, x)


def _storable(manifold: RiemannianManifold, x: Tensor, dtype: torch.dtype) -> Tensor:
    """Points that stay valid when they are rounded to ``dtype``."""
    if isinstance(manifold, Product):
        parts = zip(manifold.factors, manifold.split(x), strict=True)
        return manifold.join(*(_storable(factor, part, dtype) for factor, part in parts))
    if isinstance(manifold, Manifold):
        return _within(manifold, x, manifold.max_radius(dtype))
    return x
