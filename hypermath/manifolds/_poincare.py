"""The Poincaré ball."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .._checks import cast, working_dtype
from .._scalars import asinhc, tanhc, tanhc_sech
from ._algebra import Algebra, Gradients
from ._hyperboloid import across_square, log_factor
from ._manifold import Manifold
from ._projection import View
from ._rotation import Rotation


def _max_norm(dtype: torch.dtype) -> float:
    """The largest norm at c = 1 that the roundings of a result cannot push onto the rim."""
    roundings = {torch.float64: 4, torch.float32: 2}.get(dtype, 1)
    return 1 - roundings * torch.finfo(dtype).eps


def _gap(s: Algebra, x: Tensor) -> Tensor:
    """1 - ‖x‖², and NaN for a point outside the ball."""
    gap = s.gap(x)
    return gap.masked_fill(gap <= 0, torch.nan)


class _Pair(NamedTuple):
    x_gap: Tensor
    y_gap: Tensor
    difference: Tensor
    square: Tensor
    spread: Tensor


def _pair(s: Algebra, x: Tensor, y: Tensor) -> _Pair:
    """sinh²(d/2) = ‖y - x‖² / (gx gy). The textbook form takes atanh of a norm rounded near 1."""
    x_gap, y_gap, difference = _gap(s, x), _gap(s, y), s.combine((1.0, y), (-1.0, x))
    square = s.dot(difference, difference)
    return _Pair(x_gap, y_gap, difference, square, square / (x_gap * y_gap))


class PoincareBall(Manifold):
    """The open ball of radius 1/√c, with the metric (2 / (1 - c‖x‖²))² times the Euclidean one.

    Args:
        c: minus the curvature; any positive number.
        learnable: whether c is a parameter.

    >>> ball = hm.PoincareBall(c=1.0)
    >>> ball.dist0(torch.tensor([0.5, 0.0]))
    tensor(1.0986)
    """

    store_time = False
    _origin_scale = 2.0
    _off_manifold = (
        "lies outside the ball of radius 1/sqrt(c); map features into it with from_euclidean, "
        "or pull strays back with projx"
    )

    def __init__(self, c: float | Tensor = 1.0, learnable: bool = False) -> None:
        super().__init__(c, learnable)

    def _max_radius(self, dtype: torch.dtype) -> float:
        return 2 * math.atanh(_max_norm(dtype))

    def _contains(self, x: Tensor) -> Tensor:
        return Algebra(self.c, x.dtype).gap(cast(x, working_dtype(x.dtype))).squeeze(-1) > 0

    def _is_tangent(self, x: Tensor, v: Tensor) -> Tensor:
        return x.new_ones((), dtype=torch.bool)

    def _divisor(self, s: Algebra, x: Tensor) -> Tensor:
        return _gap(s, x) / 2

    def _lower(self, s: Algebra, z: Tensor, h: Tensor | float = 1.0) -> Tensor:
        return s.output(s.combine((self._lowering(s, s.square(z), h), z)))

    def _lowering(self, s: Algebra, square: Tensor, h: Tensor | float) -> Tensor:
        """The factor that takes z to the ball."""
        h_square = (square / math.sinh(self._max_radius(s.dtype)) ** 2).clamp_min(h * h)
        return (h_square.sqrt() + (h_square + square).sqrt()).reciprocal()

    def _finish_vector(self, s: Algebra, x: Tensor | None, v: Tensor) -> Tensor:
        return s.output(v)

    def _sinh2_radius(self, s: Algebra, x: Tensor) -> Tensor:
        return 4 * s.square(x) / _gap(s, x).square()

    def _spread(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        p = _pair(s, x, y)

        def pullback(s: Algebra, grad: Tensor) -> Gradients:
            grad = grad * (2 * s.c)
            apart, outward = grad / (p.x_gap * p.y_gap), grad * p.spread
            return [
                [(-apart, p.difference), (outward / p.x_gap, x)],
                [(apart, p.difference), (outward / p.y_gap, y)],
            ]

        s.pullback = pullback
        return p.spread

    def _view(self, s: Algebra, x: Tensor, y: Tensor) -> View:
        p = _pair(s, x, y)
        vector = s.combine((p.x_gap / 2, p.difference), (p.square / -2, x))
        return View(vector, p.square / 4, p.x_gap / 2, p.y_gap / 2)

    def _sinh2_depth(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        """sinh(depth) = 2 h / √(‖y - x‖² + gx gy), where the straight chord passes 0 at h."""
        p, x_square, y_square = _pair(s, x, y), s.square(x), s.square(y)
        inside = s.dot(x, p.difference) * p.x_gap < p.square * x_square
        inside = inside & (-s.dot(y, p.difference) * p.y_gap < p.square * y_square)
        x_nearer = x_square <= y_square
        nearer = s.combine((x_nearer.to(x.dtype), x), ((~x_nearer).to(x.dtype), y))
        foot = across_square(s, p.difference, p.square, nearer) / (p.square + p.x_gap * p.y_gap)
        end = torch.minimum(x_square / p.x_gap.square(), y_square / p.y_gap.square())
        return 4 * torch.where(inside, foot, end)

    def _exp0(self, s: Algebra, v: Tensor, scale: float) -> Tensor:
        square, half, stop = s.square(v), scale / 2, self._max_radius(s.dtype) / 2
        ratio = tanhc(square, stop) if half == 1 else tanhc(square * half**2, stop) * half

        def slope() -> Tensor:
            stopped = square > (stop / half) ** 2
            return (half - half * square * ratio * ratio).masked_fill(stopped, 0)

        return s.output(s.along_ray(v, square, ratio, slope))

    def _log0(self, s: Algebra, x: Tensor, scale: float) -> Tensor:
        # atanh ‖x‖ = asinh √(‖x‖² / gap), and near the rim the gap is known better than the norm.
        gap = _gap(s, x)
        square, slope = 1 - gap, (2 / scale) / gap
        return s.along_ray(x, square, asinhc(square / gap) * gap.sqrt() * slope, lambda: slope)

    def _expmap(self, s: Algebra, x: Tensor, v: Tensor) -> Tensor:
        x_gap = _gap(s, x)
        half_square = s.square(v) / x_gap.square()
        ratio, sech = tanhc_sech(half_square)
        step_square = half_square * ratio.square()
        return self._translate(s, x, x_gap, v, ratio / x_gap, step_square, sech.square())

    def _mobius_add(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        return self._translate(s, x, _gap(s, x), y, 1.0, s.square(y), _gap(s, y))

    def _translate(
        self,
        s: Algebra,
        x: Tensor,
        x_gap: Tensor,
        v: Tensor,
        scale: Tensor | float,
        y_square: Tensor,
        y_gap: Tensor,
    ) -> Tensor:
        """x ⊕ y for y = scale v.

        The textbook divisor 1 + 2 x·y + ‖x‖²‖y‖² cancels for y near -x; ‖x + y‖² + gx gy does not.
        The result's gap is known in closed form, which sets its radius after a long step.
        """
        total = s.combine((1.0, x), (scale, v))
        share = x_gap / (s.dot(total, total) + x_gap * y_gap)
        z = s.combine((1 + share * y_square, x), (share * scale, v))
        square = s.square(z)
        exact = (y_square < 0.25) & (square < _max_norm(s.dtype) ** 2)
        factor = self._lowering(s, square, share * y_gap / 2).masked_fill(exact, 1)
        return s.output(s.combine((factor, z)))

    def _logmap(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        p = _pair(s, x, y)
        factor = log_factor(p.spread) * p.x_gap
        return s.output(s.combine((factor / p.y_gap, p.difference), (-factor * p.spread, x)))

    def _rotation(self, s: Algebra, x: Tensor, y: Tensor) -> Rotation:
        return self._pair_rotation(s, x, _pair(s, x, y))

    def _pair_rotation(self, s: Algebra, x: Tensor, p: _Pair) -> Rotation:
        adjacent = (p.x_gap + p.y_gap + p.square) / 2
        overlap, hypotenuse2 = s.dot(x, p.difference), p.square + p.x_gap * p.y_gap
        return Rotation(x, p.difference, 1 - p.x_gap, overlap, p.square, adjacent, hypotenuse2)

    def _transp(self, s: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        p = _pair(s, x, y)
        return self._pair_rotation(s, x, p).apply(s, v, p.y_gap / p.x_gap)

    def _transp0(self, s: Algebra, y: Tensor, v: Tensor) -> Tensor:
        return s.combine((_gap(s, y), v))

    def _transp0back(self, s: Algebra, x: Tensor, v: Tensor) -> Tensor:
        return s.combine((_gap(s, x).reciprocal(), v))

    def _inner(self, s: Algebra, x: Tensor, u: Tensor, v: Tensor | None = None) -> Tensor:
        return 4 / _gap(s, x).square() * (s.square(u) if v is None else s.dot(u, v))

    def _egrad2rgrad(self, s: Algebra, x: Tensor, g: Tensor, *time: Tensor) -> Tensor:
        return s.combine((_gap(s, x).square() / 4, g))

    def _projx(self, s: Algebra, x: Tensor) -> Tensor:
        inside = s.gap(x) > 0
        factor = _max_norm(s.dtype) / s.square(x).masked_fill(inside, 1).sqrt()
        return s.output(s.combine((factor.masked_fill(inside, 1), x)))

    def _proju(self, s: Algebra, x: Tensor, v: Tensor, *time: Tensor) -> Tensor:
        return s.combine((_gap(s, x) * 0 + 1, v))  # v itself, and NaN at an invalid x
