"""The Lorentz model."""

import torch
from torch import Tensor

from .._core.checks import check_floating
from .._core.dtypes import widen
from .._engine.algebra import Algebra
from .._geometry import hyperboloid, metric
from . import _operations as ops
from ._chart import Chart
from ._curvature import Bounds
from ._manifold import Manifold


def _time_tolerance(dtype: torch.dtype) -> float:
    """Float32 rounding in any dtype, so that points stay valid when they are cast up."""
    return max(32 * torch.finfo(torch.float32).eps, 2 * torch.finfo(dtype).eps)


class _Hyperboloid(Chart):
    """The chart that all others lead to. It only drops and restores a stored time."""

    name = "hyperboloid"
    rotations_are_linear = True
    off_manifold = (
        "is off the hyperboloid: its time is not sqrt(1/c + |space|^2); check c, map features "
        "with from_euclidean, train free points with an optimizer from hm.optim, or recompute the "
        "time with projx"
    )

    def last_radius(self, dtype: torch.dtype) -> float:
        return hyperboloid.last_radius(dtype)

    def lift(self, alg: Algebra, x: Tensor) -> Tensor:
        return x[..., 1:] if alg.timed else x

    def lift_as_ratio(self, alg: Algebra, x: Tensor) -> tuple[Tensor, float]:
        return x, 1.0

    def lower(self, alg: Algebra, z: Tensor) -> Tensor:
        return hyperboloid.as_point(alg, z)

    def lift_vector(self, alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
        return self.lift(alg, v)

    def lower_vector(self, alg: Algebra, x: Tensor, w: Tensor) -> Tensor:
        return hyperboloid.as_vector(alg, self.lift(alg, x), w)

    def contains(self, alg: Algebra, x: Tensor) -> Tensor:
        finite = x.isfinite().all(-1)
        if not alg.timed:
            return finite
        time = metric.time(alg, x[..., 1:]).squeeze(-1)
        return finite & ((x[..., 0] / time - 1).abs() <= _time_tolerance(x.dtype))

    def is_tangent(self, alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
        finite = super().is_tangent(alg, x, v)
        if not alg.timed:
            return finite
        products = widen(x) * widen(v)
        residual = products[..., 1:].sum(-1) - products[..., 0]
        size = widen(x[..., 0]) * torch.linalg.vector_norm(widen(v), dim=-1)
        return finite & (residual.abs() <= _time_tolerance(v.dtype) * size)


class Lorentz(Manifold):
    """The upper sheet of the hyperboloid -x0² + ‖x‖² = -1/c.

    Operations compute from the space part alone and derive the time, so rounding never takes a
    point off the manifold.

    Args:
        c: minus the curvature: a positive number, or a tensor. geoopt's ``k`` is ``1 / c``.
        learnable: whether c is a parameter.
        store_time: whether tensors hold n + 1 numbers, time first, or only the n space coordinates.
        bounds: the least and the greatest value of a learnable c.

    >>> hm.Lorentz().from_euclidean(torch.tensor([1.0, 0.0]))
    tensor([1.5431, 1.1752, 0.0000])
    >>> hm.Lorentz(store_time=False).from_euclidean(torch.tensor([1.0, 0.0]))
    tensor([1.1752, 0.0000])
    """

    _chart = _Hyperboloid()

    def __init__(
        self,
        c: float | Tensor = 1.0,
        learnable: bool = False,
        store_time: bool = True,
        *,
        bounds: Bounds | None = None,
        **unknown: object,
    ) -> None:
        if "k" in unknown:
            raise TypeError(
                "Lorentz takes c, not k: the curvature is -c, so geoopt's Lorentz(k) is "
                "Lorentz(c=1/k)"
            )
        if unknown:
            raise TypeError(f"Lorentz got an unexpected argument {next(iter(unknown))!r}")
        super().__init__(c, learnable, bounds=bounds)
        self.store_time = bool(store_time)

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.store_time else ", store_time=False")

    def space(self, x: Tensor) -> Tensor:
        """The n space coordinates of points or vectors, as a view.

        >>> hm.Lorentz().space(torch.tensor([1.25, 0.75]))
        tensor([0.7500])
        """
        self._check_shapes("space", {"x": x})
        return x[..., 1:] if self.store_time else x

    def time(self, x: Tensor, keepdim: bool = False) -> Tensor:
        """The time coordinate √(1/c + ‖space‖²) of points.

        >>> hm.Lorentz(store_time=False).time(torch.tensor([0.75]))
        tensor(1.2500)
        """
        return self._run(ops.TIME, x, keepdim=keepdim)

    def from_space(self, space: Tensor) -> Tensor:
        """The points with these n space coordinates.

        >>> hm.Lorentz().from_space(torch.tensor([0.75]))
        tensor([1.2500, 0.7500])
        """
        return self._run(ops.FROM_SPACE, space)

    def minkowski_inner(self, x: Tensor, y: Tensor | None = None, keepdim: bool = False) -> Tensor:
        """-x0 y0 + Σ xi yi of any ambient vectors. Without stored time, x and y are points.

        >>> hm.Lorentz().minkowski_inner(torch.tensor([1.25, 0.75]))
        tensor(-1.)
        """
        op = ops.MINKOWSKI_INNER if self.store_time else ops.MINKOWSKI_OF_POINTS
        return self._run(op, x, x if y is None else y, keepdim=keepdim)

    def lorentzian_dist2(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        """The squared Lorentzian distance ⟨x - y, x - y⟩ = 4 sinh²(√c d / 2) / c.

        >>> hm.Lorentz(store_time=False).lorentzian_dist2(x, -x)
        tensor(1.)
        """
        return self._run(ops.LORENTZIAN_DIST2, x, y, keepdim=keepdim)

    def boost(self, x: Tensor, y: Tensor) -> Tensor:
        """Apply to y the boost that takes the origin to x. It equals ``mobius_add(x, y)``.

        >>> hm.Lorentz(store_time=False).boost(x, y)
        tensor([0.5590, 0.5000])
        """
        return self._run(ops.BOOST, x, y)

    def rotate(self, rotation: Tensor, x: Tensor) -> Tensor:
        """Turn points about the time axis by orthogonal matrices of shape ``(..., n, n)``.

        >>> hm.Lorentz(store_time=False).rotate(torch.eye(2).flip(0), x)
        tensor([0.0000, 0.5000])
        """
        check_floating("rotate", "rotation", rotation, 2)
        if rotation.shape[-2] != rotation.shape[-1]:
            raise ValueError(f"rotate: rotation must be square, got shape {tuple(rotation.shape)}")
        return self._run(ops.ROTATE, rotation, x)
