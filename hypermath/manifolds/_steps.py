"""What an optimizer does on a manifold. Its vectors are in whichever form suits that manifold."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.dtypes import wide_dtype
from .._core.modes import allows_custom_backward
from .._geometry.glide import glide_
from . import _operations as ops
from ._manifold import Manifold
from ._product import Product
from ._riemannian import RiemannianManifold
from ._watching import is_watched


def steps_on(manifold: RiemannianManifold) -> "Steps":
    if isinstance(manifold, Manifold):
        return _FrameSteps(manifold)
    return _ProductSteps(manifold) if isinstance(manifold, Product) else Steps(manifold)


class Steps:
    """By the small interface alone. Vectors are ordinary tangent vectors."""

    def __init__(self, manifold: RiemannianManifold) -> None:
        self.manifold = manifold

    def width(self, point_width: int) -> int:
        """How many numbers a vector has."""
        return point_width

    def gradient(self, x: Tensor, grad: Tensor) -> Tensor:
        """The Riemannian gradient, as a tensor of its own."""
        return self.manifold.egrad2rgrad(x, grad).clone()

    def square(self, x: Tensor, v: Tensor) -> Tensor:
        """The squared length, with a last axis of size 1."""
        return self.manifold.inner(x, v, v).unsqueeze(-1)

    def advance(self, x: Tensor, v: Tensor) -> Tensor:
        """The exponential map. The projection keeps rounding from building up."""
        return self.manifold.projx(self.manifold.expmap(x, v))

    def transport(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return self.manifold.proju(y, self.manifold.transp(x, y, v))

    def try_glide_(self, x: Tensor, v: Tensor, rate: Tensor | float, carry: bool) -> bool:
        """Advance by ``rate * v`` and perhaps transport v, in place, if there is a short way."""
        return False

    def outward(self, x: Tensor) -> Tensor:
        """The gradient of half the squared distance from the origin."""
        return -self.manifold.logmap(x, self.manifold._origin_like("step", x))

    def shrink(self, x: Tensor, *vectors: Tensor, factor: float) -> Sequence[Tensor]:
        """x with its distance from the origin times ``factor``, then the vectors carried there."""
        y = self.advance(x, (factor - 1) * self.outward(x))
        return [y, *(self.transport(x, y, v) for v in vectors)]


class _FrameSteps(Steps):
    """On hyperbolic space, a vector is n numbers in the frame carried out from the origin."""

    manifold: Manifold

    def width(self, point_width: int) -> int:
        return self.manifold._dimension(point_width)

    def gradient(self, x: Tensor, grad: Tensor) -> Tensor:
        return self.manifold._run(ops.FRAME_GRADIENT, x, grad)

    def square(self, x: Tensor, v: Tensor) -> Tensor:
        return torch.linalg.vector_norm(v, dim=-1, keepdim=True).square()

    def advance(self, x: Tensor, v: Tensor) -> Tensor:
        return self.manifold._run(ops.FRAME_ADVANCE, x, v)

    def transport(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return self.manifold._run(ops.FRAME_TRANSPORT, x, y, v)

    def try_glide_(self, x: Tensor, v: Tensor, rate: Tensor | float, carry: bool) -> bool:
        chart = self.manifold._chart.name
        has_digits = x.dtype == v.dtype == torch.float32 != wide_dtype(x.device)
        plain = type(x.data) is Tensor and allows_custom_backward(x, v) and not is_watched()
        if not (has_digits and plain and chart in ("ball", "hyperboloid")):
            return False
        glide_(x, v, rate, self.manifold._c_or_number(), chart == "ball", carry)
        return True

    def outward(self, x: Tensor) -> Tensor:
        return self.manifold.to_euclidean(x)

    def shrink(self, x: Tensor, *vectors: Tensor, factor: float) -> Sequence[Tensor]:
        """Along a ray from the origin, transport leaves the frame as it is."""
        return [self.manifold.mobius_scalar_mul(factor, x), *vectors]


class _ProductSteps(Steps):
    """Each factor steps in its own way, and their vectors lie side by side."""

    def __init__(self, manifold: Product) -> None:
        super().__init__(manifold)
        self.factors = [steps_on(factor) for factor in manifold.factors]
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

    def shrink(self, x: Tensor, *vectors: Tensor, factor: float) -> Sequence[Tensor]:
        results = self._each("shrink", [x], *vectors, factor=factor)
        return [torch.cat(parts, -1) for parts in zip(*results, strict=True)]

    def _each(self, method: str, stored: list[Tensor], *vectors: Tensor, **options: float) -> Any:
        parts = [*map(self.split, stored), *(v.split_with_sizes(self.widths, -1) for v in vectors)]
        each = zip(self.factors, *parts, strict=True)
        return [getattr(steps, method)(*own, **options) for steps, *own in each]
