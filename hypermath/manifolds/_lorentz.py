"""The Lorentz model."""

from functools import partial

import torch
from torch import Tensor

from .._checks import check_floating, result_dtype
from .._scalars import asinhc, finite_root, sinhc, wide_dtype
from . import _hyperboloid as hyperboloid
from . import _hyperboloid_pullbacks as pullbacks
from ._algebra import Algebra, Landing
from ._manifold import Manifold
from ._projection import View
from ._rotation import Rotation


def _time_tolerance(dtype: torch.dtype) -> float:
    """Float32 rounding in any dtype, so that points stay valid when they are cast up."""
    return max(32 * torch.finfo(torch.float32).eps, 2 * torch.finfo(dtype).eps)


class Lorentz(Manifold):
    """The upper sheet of the hyperboloid -x0² + ‖x‖² = -1/c.

    Operations compute from the space part alone and derive the time, so rounding never takes a
    point off the manifold.

    Args:
        c: minus the curvature; any positive number. geoopt's ``k`` is ``1 / c``.
        learnable: whether c is a parameter.
        store_time: whether tensors hold n + 1 numbers, time first, or only the n space coordinates.

    >>> hm.Lorentz().from_euclidean(torch.tensor([1.0, 0.0]))
    tensor([1.5431, 1.1752, 0.0000])
    >>> hm.Lorentz(store_time=False).from_euclidean(torch.tensor([1.0, 0.0]))
    tensor([1.1752, 0.0000])
    """

    _origin_scale = 1.0
    _off_manifold = (
        "is off the hyperboloid: its time is not sqrt(1/c + |space|^2); check c, map features "
        "with from_euclidean, train free points with an optimizer from hm.optim, or recompute the "
        "time with projx"
    )

    def __init__(
        self,
        c: float | Tensor = 1.0,
        learnable: bool = False,
        store_time: bool = True,
        **unknown: object,
    ) -> None:
        if "k" in unknown:
            raise TypeError(
                "Lorentz takes c, not k: the curvature is -c, so geoopt's Lorentz(k) is "
                "Lorentz(c=1/k)"
            )
        if unknown:
            raise TypeError(f"Lorentz got an unexpected argument {next(iter(unknown))!r}")
        super().__init__(c, learnable)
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
        return self._measure("time", lambda s, x: _time(s, s.square(x)), keepdim, {"x": x})

    def from_space(self, space: Tensor) -> Tensor:
        """The points with these n space coordinates.

        >>> hm.Lorentz().from_space(torch.tensor([0.75]))
        tensor([1.2500, 0.7500])
        """
        return self._run("from_space", self._lower, {}, euclidean={"space": space})

    def minkowski_inner(self, x: Tensor, y: Tensor | None = None, keepdim: bool = False) -> Tensor:
        """-x0 y0 + Σ xi yi of any ambient vectors. Without stored time, x and y are points.

        >>> hm.Lorentz().minkowski_inner(torch.tensor([1.25, 0.75]))
        tensor(-1.)
        """
        arguments = {"x": x, "y": x if y is None else y}
        if not self.store_time:

            def between_points(s: Algebra, x: Tensor, y: Tensor) -> Tensor:
                return -(1 + 2 * self._spread(s, x, y)) / s.c

            return self._measure("minkowski_inner", between_points, keepdim, arguments)

        def ambient(s: Algebra, x: Tensor, y: Tensor, x_time: Tensor, y_time: Tensor) -> Tensor:
            return s.dot(x, y) / s.c - x_time * y_time

        self._check_shapes("minkowski_inner", arguments)
        times = [time for v in arguments.values() for time in self._stored_time(v)]
        result = self._run(
            "minkowski_inner", ambient, {}, arguments, scalars=times, timed_result=False
        )
        return result if keepdim else result.squeeze(-1)

    def lorentzian_dist2(self, x: Tensor, y: Tensor, keepdim: bool = False) -> Tensor:
        """The squared Lorentzian distance ⟨x - y, x - y⟩ = 4 sinh²(√c d / 2) / c.

        >>> hm.Lorentz(store_time=False).lorentzian_dist2(x, -x)
        tensor(1.0000)
        """

        def formula(s: Algebra, x: Tensor, y: Tensor) -> Tensor:
            return 4 * self._spread(s, x, y) / s.c

        return self._measure("lorentzian_dist2", formula, keepdim, {"x": x, "y": y})

    def boost(self, x: Tensor, y: Tensor) -> Tensor:
        """Apply to y the boost that takes the origin to x. It equals ``mobius_add(x, y)``.

        >>> hm.Lorentz(store_time=False).boost(x, y)
        tensor([0.5590, 0.5000])
        """
        return self._run("boost", self._mobius_add, {"x": x, "y": y})

    def rotate(self, rotation: Tensor, x: Tensor) -> Tensor:
        """Turn points about the time axis by orthogonal matrices of shape ``(..., n, n)``.

        >>> hm.Lorentz(store_time=False).rotate(torch.eye(2).flip(0), x)
        tensor([0.0000, 0.5000])
        """
        self._check("rotate", {"x": x})
        check_floating("rotate", "rotation", rotation, 2)
        if rotation.shape[-2] != rotation.shape[-1]:
            raise ValueError(f"rotate: rotation must be square, got shape {tuple(rotation.shape)}")
        s = Algebra(self.c, result_dtype(x, rotation))
        return self._lower(s, self._matvec("rotate", "rotation", rotation, self.space(x))).to(
            s.dtype
        )

    def _max_radius(self, dtype: torch.dtype) -> float:
        return hyperboloid.max_radius(dtype)

    def _contains(self, x: Tensor) -> Tensor:
        valid = x.isfinite().all(-1)
        if not self.store_time:
            return valid
        s = Algebra(self.c, x.dtype)
        time = _time(s, s.square(x[..., 1:])).squeeze(-1)
        return valid & ((x[..., 0] / time - 1).abs() <= _time_tolerance(x.dtype))

    def _is_tangent(self, x: Tensor, v: Tensor) -> Tensor:
        if not self.store_time:
            return x.new_ones((), dtype=torch.bool)
        wide = wide_dtype(x.device)
        products = x.to(wide) * v.to(wide)
        residual = products[..., 1:].sum(-1) - products[..., 0]
        size = x[..., 0].to(wide) * torch.linalg.vector_norm(v.to(wide), dim=-1)
        return residual.abs() <= _time_tolerance(v.dtype) * size

    def _divisor(self, s: Algebra, x: Tensor) -> float:
        return 1.0

    def _lower(self, s: Algebra, z: Tensor, h: Tensor | float = 1.0) -> Tensor:
        return self._land(s, z, self._landing(s, s.square(z), h))

    def _lowering(self, square: Tensor, h_square: Tensor) -> Tensor:
        return h_square.sqrt().reciprocal()

    def _land(self, s: Algebra, z: Tensor, landing: Landing) -> Tensor:
        factor = landing.factor
        time = _time(s, landing.square * factor * factor) if self.store_time else None
        return s.output(s.combine((factor, z)), time)

    def _finish_vector(self, s: Algebra, x: Tensor | None, v: Tensor) -> Tensor:
        if not self.store_time:
            return s.output(v)
        if x is None:
            return s.output(v, v.new_zeros(1))
        return self._with_time(s, x, hyperboloid.base(s, x).time2, v)

    def _with_time(self, s: Algebra, x: Tensor, time2: Tensor, v: Tensor) -> Tensor:
        if not self.store_time:
            return s.output(v)
        return s.output(v, s.dot(x, v) / (time2 * s.c).sqrt())

    def _sinh2_radius(self, s: Algebra, x: Tensor) -> Tensor:
        return s.square(x)

    def _spread(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        p = hyperboloid.pair(s, x, y)
        s.pullback = partial(pullbacks.spread, p)
        return p.spread

    def _view(self, s: Algebra, x: Tensor, y: Tensor) -> View:
        p = hyperboloid.pair(s, x, y)
        return View(hyperboloid.pair_offset(s, p), p.spread, 1.0, 1.0)

    def _sinh2_depth(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        return hyperboloid.sinh2_depth(s, x, y)

    def _sinh_height(self, s: Algebra, x: Tensor, p: Tensor, a: Tensor) -> Tensor:
        pair = hyperboloid.pair(s, p, x)
        normal = hyperboloid.tangent(s, pair.base, a)
        size = finite_root(hyperboloid.norm_square(s, pair.base, normal)[0])
        return hyperboloid.inner(s, pair.base, hyperboloid.heading(pair), normal) / size

    def _exp0(self, s: Algebra, v: Tensor, scale: float) -> Tensor:
        square, stop = s.square(v), self._max_radius(s.dtype)  # scale is always 1 in this model
        ratio = sinhc(square, stop)
        cosh = (square * ratio * ratio + 1.0).sqrt()
        s.pullback = partial(pullbacks.exp0, v, square, ratio, cosh, stop)
        return s.output(s.combine((ratio, v)), s.length(cosh) if self.store_time else None)

    def _log0(self, s: Algebra, x: Tensor, scale: float) -> Tensor:
        square = s.square(x)
        return s.along_ray(x, square, asinhc(square), lambda: (square + 1.0).rsqrt())

    def _expmap(self, s: Algebra, x: Tensor, v: Tensor) -> Tensor:
        step = hyperboloid.expmap(s, x, v)
        landing = self._landing(s, s.square(step.z), step.sech)
        s.pullback = partial(pullbacks.expmap, step, v, landing)
        return self._land(s, step.z, landing)

    def _logmap(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        p = hyperboloid.pair(s, x, y)
        way, factor = hyperboloid.heading(p), hyperboloid.log_factor(p.spread)
        vector = s.combine((factor * way.along, x), (factor, p.rest))
        s.pullback = partial(pullbacks.logmap, p, way, factor, vector)
        return self._with_time(s, x, p.base.time2, vector)

    def _transp(self, s: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        moved = hyperboloid.transp(s, x, y, v)
        s.pullback = partial(pullbacks.transp, moved, y)
        return self._with_time(s, y, 1 + moved.pair.y_square, moved.vector)

    def _transp0(self, s: Algebra, y: Tensor, v: Tensor) -> Tensor:
        return s.combine((1.0, v), (s.dot(y, v) / (1 + (1 + s.dot(y, y)).sqrt()), y))

    def _transp0back(self, s: Algebra, x: Tensor, v: Tensor) -> Tensor:
        at = hyperboloid.base(s, x)
        return hyperboloid.to_origin(s, at, hyperboloid.tangent(s, at, v))

    def _inner(self, s: Algebra, x: Tensor, u: Tensor, v: Tensor | None = None) -> Tensor:
        at = hyperboloid.base(s, x)
        split = hyperboloid.tangent(s, at, u)
        if v is None:
            return hyperboloid.norm_square(s, at, split)[0]
        return hyperboloid.inner(s, at, split, hyperboloid.tangent(s, at, v))

    def _egrad2rgrad(self, s: Algebra, x: Tensor, g: Tensor, *time: Tensor) -> Tensor:
        return self._proju(s, x, g, -time[0] if time else g.new_zeros(1))

    def _projx(self, s: Algebra, x: Tensor) -> Tensor:
        return self._lower(s, x)

    def _proju(self, s: Algebra, x: Tensor, v: Tensor, *time: Tensor) -> Tensor:
        if not time:
            return self._where_valid(s, x, v)
        return s.combine((1.0, v), (s.dot(x, v) - s.c * _time(s, s.square(x)) * time[0], x))

    def _mobius_add(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        return self._lower(s, hyperboloid.offset(s, s.combine((-1.0, x)), y))

    def _rotation(self, s: Algebra, x: Tensor, y: Tensor) -> Rotation:
        p = hyperboloid.pair(s, x, y)
        x_rise, y_rise = 1 + p.base.time2.sqrt(), 1 + (1 + p.y_square).sqrt()
        adjacent, hypotenuse2 = x_rise + y_rise + 2 * p.spread, 4 * x_rise * y_rise * (1 + p.spread)
        ahead, behind = p.overlap + adjacent, p.overlap - adjacent
        return Rotation(x, p.rest, p.base.square, p.rest_square, ahead, behind, hypotenuse2)


def _time(s: Algebra, square: Tensor) -> Tensor:
    return ((square + 1.0) / s.c).sqrt()
