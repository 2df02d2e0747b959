"""The model whose curvature may have either sign."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from .._core.checks import as_shape, check_positive
from .._core.dtypes import result_dtype, widen
from .._core.validation import is_validating, require, require_finite
from .._engine.formula import Formula
from .._engine.op import NUMBER, Op
from .._engine.tracing import use_doubled_digits
from .._geometry import ball, frames, metric, stereographic, transport
from .._geometry.stereographic import SignedAlgebra
from . import _operations as ops
from ._arguments import as_column, as_row_scalar, as_weights
from ._curvature import Curved
from ._riemannian import RiemannianManifold, distances_in_blocks
from ._shared import Shared

FORMULAS: dict[str, Callable[..., Tensor]] = {
    "dist": stereographic.dist,
    "dist2": stereographic.dist2,
    "dist0": stereographic.dist0,
    "inner": stereographic.inner,
    "norm": stereographic.norm,
    "dist2plane": stereographic.dist2plane,
    "from_euclidean": partial(stereographic.exp0, scale=1.0),
    "to_euclidean": partial(stereographic.log0, scale=1.0),
    "expmap0": partial(stereographic.exp0, scale=2.0),
    "logmap0": partial(stereographic.log0, scale=2.0),
    "expmap": stereographic.expmap,
    "logmap": stereographic.logmap,
    "geodesic": stereographic.geodesic,
    "transp": stereographic.transp,
    "transp0": transport.ball_transp0,
    "transp0back": transport.ball_transp0back,
    "egrad2rgrad": metric.ball_egrad2rgrad,
    "projx": metric.ball_projx,
    "proju": metric.ball_proju,
    "mobius_add": stereographic.add,
    "mobius_scalar_mul": stereographic.scalar_mul,
    "gyration": stereographic.gyration,
    "centroid": stereographic.centroid,
    "frame_gradient": frames.ball_gradient,
    "frame_advance": stereographic.frame_advance,
    "frame_transport": stereographic.frame_transport,
}
"""By the names of the operations, whose declarations give the arguments."""

# Near a sphere's pole, their gradients are small differences of powers of the long coordinates.
# A step half way round has such coordinates too.
_NEED_SPARE_DIGITS = "dist2plane", "expmap", "logmap", "geodesic", "mobius_add"


@Formula
def operation(dtype: torch.dtype, name: str, *tensors: Tensor) -> Tensor:
    """The last tensor is k."""
    if name in _NEED_SPARE_DIGITS:
        use_doubled_digits()
    return FORMULAS[name](SignedAlgebra(-tensors[-1], dtype), *tensors[:-1])


def storable_radius(k: Tensor, dtype: torch.dtype) -> Tensor:
    """Up to which points stay valid in ``dtype``: inside a ball's rim, and elsewhere finite."""
    longest, root = torch.finfo(dtype).max / 2, k.abs().sqrt()
    finite = torch.where(k > 0, 2 * (root * longest).atan() / root, 2 * longest)
    return torch.where(k < 0, ball.last_radius(dtype) / root, finite)


class Stereographic(Shared, Curved, RiemannianManifold):
    """Space of constant curvature k, with the metric (2 / (1 + k‖x‖²))² times the Euclidean one.

    For k < 0 it is ``PoincareBall(-k)``. At k = 0 it is flat, with the distance 2‖x - y‖. For k > 0
    it is a sphere of radius 1/√k, projected from the pole opposite the origin. Values and gradients
    are smooth in k, so a learned one can pass through 0. The methods mean what those of
    :class:`Manifold` do, and :doc:`/manifolds` says what happens at an antipode.

    Args:
        k: the curvature itself: a finite number, or a tensor.
        learnable: whether k is a parameter.

    >>> east, north = torch.tensor([1.0, 0.0]), torch.tensor([0.0, 1.0])
    >>> hm.Stereographic(k=1.0).dist(east, north)
    tensor(1.5708)
    """

    store_time = False
    _symbol, _raw_name = "k", "raw_k"

    def __init__(self, k: float | Tensor = 0.0, learnable: bool = False) -> None:
        super().__init__(k, learnable)

    @property
    def k(self) -> Tensor:
        """The curvature. One number is a 0-d float64 tensor. Assign to it to change it."""
        return self._value()

    @k.setter
    def k(self, k: float | Tensor) -> None:
        self._assign(k)

    def max_radius(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The distance from the origin at which results stop. It is infinite unless k < 0."""
        if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
            raise TypeError(f"max_radius: dtype must be a floating torch dtype, got {dtype}")
        k = self.k.detach()
        return torch.where(k < 0, storable_radius(k, dtype), math.inf)

    def origin(
        self,
        *shape: int | Sequence[int],
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        return torch.zeros(as_shape("origin", shape, dtype), dtype=dtype, device=device)

    def random_normal(
        self,
        *shape: int | Sequence[int],
        std: float = 1.0,
        generator: torch.Generator | None = None,
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> Tensor:
        size = as_shape("random_normal", shape, dtype)
        noise = torch.randn(size, generator=generator, dtype=dtype, device=device)
        return self.from_euclidean(check_positive("random_normal", "std", std, zero=True) * noise)

    def from_euclidean(self, v: Tensor) -> Tensor:
        """The point at the distance ‖v‖ along v. On a sphere, a long v goes round."""
        return self._run(ops.FROM_EUCLIDEAN, v)

    def to_euclidean(self, x: Tensor) -> Tensor:
        """The shortest v that :meth:`from_euclidean` takes to x."""
        return self._run(ops.TO_EUCLIDEAN, x)

    def dist(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        return self._run(ops.DIST, x, y, keepdim=keepdim)

    def dist2(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        return self._run(ops.DIST2, x, y, keepdim=keepdim)

    def dist0(self, x: Tensor, keepdim: bool = False) -> Tensor:
        return self._run(ops.DIST0, x, keepdim=keepdim)

    def cdist(self, x: Tensor, y: Tensor | None = None, *, exact: bool = True) -> Tensor:
        k = self._checked_k("cdist", {"x": x} if y is None else {"x": x, "y": y}, axes=2)
        k = k.unsqueeze(-1) if k.dim() else k

        def dist(rows: Tensor, others: Tensor) -> Tensor:
            return operation(("dist",), result_dtype(rows, others), (rows, others, k), False)

        return distances_in_blocks(dist, x, y, k)

    def expmap(self, x: Tensor, v: Tensor) -> Tensor:
        return self._run(ops.EXPMAP, x, v)

    def expmap0(self, v: Tensor) -> Tensor:
        return self._run(ops.EXPMAP0, v)

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        return self._run(ops.LOGMAP, x, y)

    def logmap0(self, x: Tensor) -> Tensor:
        return self._run(ops.LOGMAP0, x)

    def geodesic(self, t: float | Tensor, x: Tensor, y: Tensor) -> Tensor:
        return self._run(ops.GEODESIC, x, y, t)

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return self._run(ops.TRANSP, x, y, v)

    def transp0(self, y: Tensor, v: Tensor) -> Tensor:
        """Parallel transport of v from the origin to y."""
        return self._run(ops.TRANSP0, y, v)

    def transp0back(self, x: Tensor, v: Tensor) -> Tensor:
        """Parallel transport of v from x to the origin."""
        return self._run(ops.TRANSP0BACK, x, v)

    def inner(self, x: Tensor, u: Tensor, v: Tensor | None = None, keepdim: bool = False) -> Tensor:
        return self._run(ops.INNER, x, u, u if v is None else v, keepdim=keepdim)

    def norm(self, x: Tensor, v: Tensor, keepdim: bool = False) -> Tensor:
        return self._run(ops.NORM, x, v, keepdim=keepdim)

    def egrad2rgrad(self, x: Tensor, g: Tensor) -> Tensor:
        return self._run(ops.EGRAD2RGRAD, x, g)

    def projx(self, x: Tensor) -> Tensor:
        return self._run(ops.PROJX, x)

    def proju(self, x: Tensor, v: Tensor) -> Tensor:
        return self._run(ops.PROJU, x, v)

    def check_point(self, x: Tensor) -> Tensor:
        self._check_shapes("check_point", {"x": x})
        return _contains(x, self._k_for("check_point", {"x": x}))

    def mobius_add(self, x: Tensor, y: Tensor) -> Tensor:
        """x ⊕ y: where y goes under the translation that takes the origin to x."""
        return self._run(ops.MOBIUS_ADD, x, y)

    def mobius_scalar_mul(self, r: float | Tensor, x: Tensor) -> Tensor:
        """r ⊗ x: the point r times as far along the geodesic from the origin to x."""
        return self._run(ops.MOBIUS_SCALAR_MUL, x, r)

    def gyration(self, a: Tensor, b: Tensor, v: Tensor) -> Tensor:
        """gyr[a, b] v: the rotation with a ⊕ (b ⊕ v) = (a ⊕ b) ⊕ gyr[a, b] v."""
        return self._run(ops.GYRATION, a, b, v)

    def dist2plane(
        self, x: Tensor, p: Tensor, a: Tensor, signed: bool = False, keepdim: bool = False
    ) -> Tensor:
        """The distance from x to the hyperplane through p that has the normal a there."""
        found = self._run(ops.DIST2PLANE, x, p, a, keepdim=keepdim)
        if is_validating():
            require("dist2plane", "a", (a != 0).any(-1), "is zero; a normal needs a direction")
        return found if signed else found.abs()

    def centroid(
        self, x: Tensor, weights: Tensor | None = None, dim: int = -2, keepdim: bool = False
    ) -> Tensor:
        """The weighted midpoint of the points along ``dim``, with weights of at least 0.

        It has the least summed squared chords to them. Where they balance round a sphere, as two
        antipodes do, there is none, and the result is NaN.
        """
        self._check_shapes("centroid", {"x": x})
        shares, dim = as_weights("centroid", x, weights, dim)
        shares = shares.masked_fill(shares < 0, torch.nan)
        result = self._signed_centroid(x.movedim(dim, -2), shares.movedim(dim, -2))
        return result.unsqueeze(dim) if keepdim else result

    def _signed_centroid(self, x: Tensor, weights: Tensor) -> Tensor:
        tensors = x, weights, self._checked_k("centroid", {"x": x}, axes=2)
        return operation.plain(("centroid",), result_dtype(x), tensors)[0].squeeze(-2)

    def _run(self, op: Op, *arguments: Tensor | float, keepdim: bool = True) -> Tensor:
        named: dict[str, Any] = dict(zip(op.arguments, arguments))
        rows = {name: x for name, x in named.items() if op.arguments[name] != NUMBER}
        points = [name for name in rows if op.arguments[name].name == "point"]
        k = self._checked_k(op.method, rows, points)
        numbers = [as_row_scalar(op.method, n, x, rows) for n, x in named.items() if n not in rows]
        tensors = *rows.values(), *numbers, k
        return operation((op.name,), result_dtype(*rows.values()), tensors, keepdim)

    def _checked_k(
        self, method: str, rows: dict[str, Tensor], points: Sequence[str] = "xy", axes: int = 1
    ) -> Tensor:
        """k for these arguments, after a check of their shapes, and in ``validate`` of values."""
        self._check_shapes(method, rows, trailing=axes)
        k = self._k_for(method, rows, axes)
        if is_validating():
            require(method, "k", self.k.isfinite(), "must be finite")
            for name, x in rows.items():
                require_finite(method, name, x)
                if name in points:
                    require(method, name, _contains(x, k), self._off_manifold())
        return k

    def _k_for(self, method: str, rows: dict[str, Tensor], axes: int = 1) -> Tensor:
        k = self._c_beside(next(iter(rows.values())))
        return as_column(method, k, rows, axes, "k") if k.dim() else k

    def _learned(self, given: Tensor, raw: Tensor) -> Tensor:
        return given + raw

    def _flaws(self, k: Tensor) -> Tensor:
        return k.detach() * 0

    def _as_number(self, k: object) -> float:
        owner = type(self).__name__
        if isinstance(k, bool) or not isinstance(k, Real):
            raise TypeError(f"{owner}: k must be a number or a tensor, got {type(k).__name__}")
        if not -math.inf < float(k) < math.inf:
            raise ValueError(f"{owner}: k (the curvature) must be finite, got {k}")
        return float(k)

    def _model_class(self) -> type:
        return Stereographic

    def _dimension(self, width: int) -> int:
        return width

    def _off_manifold(self) -> str:
        return (
            "lies outside the ball of radius 1/sqrt(-k); map features into it with from_euclidean, "
            "or pull strays back with projx"
        )


def _contains(x: Tensor, k: Tensor) -> Tensor:
    return SignedAlgebra(-widen(k.detach()), x.dtype).gap(widen(x.detach())).squeeze(-1) > 0
