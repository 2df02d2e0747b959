"""What an optimizer does on a manifold. Its vectors are in whichever form suits that manifold."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._engine.algebra import Algebra
from .._geometry.stereographic import SignedAlgebra
from . import _operations as ops
from ._chart import CHARTS
from ._manifold import Manifold
from ._product import Product
from ._riemannian import RiemannianManifold
from ._stereographic import FORMULAS, Stereographic, storable_radius
from ._watching import is_watched

_EITHER_SIGN = "stereographic"  # in the place of a chart's name


def stepper_on(manifold: RiemannianManifold) -> "Stepper":
    """By one call of an operation after another."""
    if isinstance(manifold, Manifold):
        return _FrameStepper(manifold._run, manifold.store_time, manifold.max_radius)
    if isinstance(manifold, Stereographic):
        return _FrameStepper(manifold._run, False, partial(storable_radius, manifold.k))
    return _ProductStepper(manifold) if isinstance(manifold, Product) else Stepper(manifold)


def chart_of_steps(manifold: RiemannianManifold) -> tuple[str, bool, Tensor] | None:
    """What :func:`stepper_in_chart` needs, unless the operations must be called one by one."""
    if not isinstance(manifold, (Manifold, Stereographic)) or is_watched():
        return None
    if isinstance(manifold, Stereographic):
        return _EITHER_SIGN, False, -manifold.k
    return manifold._chart.name, manifold.store_time, manifold.c


def stepper_in_chart(name: str, timed: bool, c: Tensor, dtype: torch.dtype) -> "Stepper":
    """For use inside a formula, which rounds nothing between the operations."""
    if name == _EITHER_SIGN:
        signed, reach = SignedAlgebra(c, dtype), partial(storable_radius, -c)
        return _FrameStepper(lambda op, *tensors: FORMULAS[op.name](signed, *tensors), timed, reach)
    chart, alg = CHARTS[name], Algebra(c, dtype, timed)
    return _FrameStepper(
        lambda op, *tensors: chart.evaluate(op, alg, tensors),
        timed,
        lambda stored: chart.last_radius(stored) / c.sqrt(),
    )


class Stepper:
    """By the small interface alone. Vectors are ordinary tangent vectors."""

    def __init__(self, manifold: RiemannianManifold) -> None:
        self.manifold = manifold

    def width(self, point_width: int) -> int:
        """How many numbers a vector has."""
        return point_width

    def gradient(self, x: Tensor, grad: Tensor) -> Tensor:
        """The Riemannian gradient."""
        return self.manifold.egrad2rgrad(x, grad)

    def square(self, x: Tensor, v: Tensor) -> Tensor:
        """The squared length, with a last axis of size 1."""
        return self.manifold.inner(x, v, v).unsqueeze(-1)

    def advance(self, x: Tensor, v: Tensor) -> Tensor:
        """The exponential map. The projection keeps rounding from building up."""
        return self.manifold.projx(self.manifold.expmap(x, v))

    def transport(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return self.manifold.proju(y, self.manifold.transp(x, y, v))

    def radius(self, x: Tensor) -> Tensor:
        return self.manifold.dist0(x).unsqueeze(-1)

    def outward(self, x: Tensor) -> Tensor:
        """The gradient of half the squared distance from the origin."""
        return -self.manifold.logmap(x, self.manifold._origin_like("step", x))

    def shrink(self, x: Tensor, *vectors: Tensor, factor: Tensor) -> Sequence[Tensor]:
        """x with its distance from the origin times ``factor``, then the vectors carried there."""
        y = self.advance(x, (factor - 1) * self.outward(x))
        return [y, *(self.transport(x, y, v) for v in vectors)]

    def within(self, x: Tensor, radius: Tensor) -> Tensor:
        """Points beyond ``radius`` go back along their ray from the origin. Others stay exactly."""
        share = radius / self.radius(x)
        return torch.where(share < 1, self.shrink(x, factor=share.clamp_max(1))[0], x)

    def storable(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        """Points that stay valid when they are rounded to ``dtype``."""
        return x


class _FrameStepper(Stepper):
    """At a constant curvature, a vector is n numbers in the frame carried out from the origin."""

    def __init__(
        self, run: Callable[..., Tensor], timed: bool, reach: Callable[[torch.dtype], Tensor]
    ) -> None:
        self.run, self.timed, self.reach = run, timed, reach

    def width(self, point_width: int) -> int:
        return point_width - self.timed

    def gradient(self, x: Tensor, grad: Tensor) -> Tensor:
        return self.run(ops.FRAME_GRADIENT, x, grad)

    def square(self, x: Tensor, v: Tensor) -> Tensor:
        return (v * v).sum(-1, True)

    def advance(self, x: Tensor, v: Tensor) -> Tensor:
        return self.run(ops.FRAME_ADVANCE, x, v)

    def transport(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return self.run(ops.FRAME_TRANSPORT, x, y, v)

    def radius(self, x: Tensor) -> Tensor:
        return self.run(ops.DIST0, x)

    def outward(self, x: Tensor) -> Tensor:
        return self.run(ops.TO_EUCLIDEAN, x)

    def shrink(self, x: Tensor, *vectors: Tensor, factor: Tensor) -> Sequence[Tensor]:
        """Along a ray from the origin, transport leaves the frame as it is."""
        return [self.run(ops.MOBIUS_SCALAR_MUL, x, factor), *vectors]

    def storable(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return self.within(x, self.reach(dtype))


class _ProductStepper(Stepper):
    """Each factor steps in its own way, and their vectors lie side by side."""

    def __init__(self, manifold: Product) -> None:
        super().__init__(manifold)
        self.factors = [stepper_on(factor) for factor in manifold.factors]
        self.split = manifold.split
        self.widths = [own.width(n) for own, n in zip(self.factors, manifold.widths, strict=True)]

    def width(self, point_width: int) -> int:
        return sum(self.widths)

    def gradient(self, x: Tensor, grad: Tensor) -> Tensor:
        return torch.cat(self._each("gradient", [x, grad]), -1)

    def square(self, x: Tensor, v: Tensor) -> Tensor:
        return torch.stack(self._each("square", [x], v)).sum(0)

    def advance(self, x: Tensor, v: Tensor) -> Tensor:
        return torch.cat(self._each("advance", [x], v), -1)

    def transport(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return torch.cat(self._each("transport", [x, y], v), -1)

    def outward(self, x: Tensor) -> Tensor:
        return torch.cat(self._each("outward", [x]), -1)

    def shrink(self, x: Tensor, *vectors: Tensor, factor: Tensor) -> Sequence[Tensor]:
        results = self._each("shrink", [x], *vectors, factor=factor)
        return [torch.cat(parts, -1) for parts in zip(*results, strict=True)]

    def storable(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return torch.cat(self._each("storable", [x], dtype=dtype), -1)

    def _each(self, method: str, stored: list[Tensor], *vectors: Tensor, **options: Any) -> Any:
        parts = [*map(self.split, stored), *(v.split_with_sizes(self.widths, -1) for v in vectors)]
        each = zip(self.factors, *parts, strict=True)
        return [getattr(steps, method)(*own, **options) for steps, *own in each]
