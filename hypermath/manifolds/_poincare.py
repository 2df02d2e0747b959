"""The Poincaré ball."""

import math
from functools import partial

import torch
from torch import Tensor

from .._checks import cast, working_dtype
from .._scalars import asinhc, finite_root, sech, tanhc
from . import _ball as ball
from . import _ball_pullbacks as pullbacks
from ._algebra import Algebra, Landing
from ._hyperboloid import log_factor
from ._manifold import Manifold
from ._projection import View
from ._rotation import Rotation


def _max_norm(dtype: torch.dtype) -> float:
    """The largest norm at c = 1 that the roundings of a result cannot push onto the rim."""
    roundings = {torch.float64: 4, torch.float32: 2}.get(dtype, 1)
    return 1 - roundings * torch.finfo(dtype).eps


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
        "train free points with an optimizer from hm.optim, or pull strays back with projx"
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
        return ball.gap(s, x) / 2

    def _lower(self, s: Algebra, z: Tensor, h: Tensor | float = 1.0) -> Tensor:
        return s.output(s.combine((self._landing(s, s.square(z), h).factor, z)))

    def _lowering(self, square: Tensor, h_square: Tensor) -> Tensor:
        return (h_square.sqrt() + (h_square + square).sqrt()).reciprocal()

    def _finish_vector(self, s: Algebra, x: Tensor | None, v: Tensor) -> Tensor:
        return s.output(v)

    def _sinh2_radius(self, s: Algebra, x: Tensor) -> Tensor:
        square = s.square(x)
        return 4 * square / ball.gap(s, x, square).square()

    def _spread(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        p = ball.pair(s, x, y)
        spread = p.spread
        s.pullback = partial(pullbacks.spread, p, spread)
        return spread

    def _view(self, s: Algebra, x: Tensor, y: Tensor) -> View:
        p = ball.pair(s, x, y)
        vector = s.combine((p.x_gap / 2, p.difference), (p.square / -2, x))
        return View(vector, p.square / 4, p.x_gap / 2, p.y_gap / 2)

    def _sinh2_depth(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        return ball.sinh2_depth(s, x, y)

    def _sinh_height(self, s: Algebra, x: Tensor, p: Tensor, a: Tensor) -> Tensor:
        seen = self._view(s, p, x)
        return s.dot(seen.vector, a) / (finite_root(s.square(a)) * seen.x_divisor * seen.y_divisor)

    def _exp0(self, s: Algebra, v: Tensor, scale: float) -> Tensor:
        square, half, stop = s.square(v), scale / 2, self._max_radius(s.dtype) / 2
        half_square = square if half == 1 else square * half**2
        ratio = tanhc(half_square, stop) if half == 1 else tanhc(half_square, stop) * half

        def slope() -> Tensor:
            return (sech(half_square).square() * half).masked_fill_(half_square > stop**2, 0.0)

        return s.output(s.along_ray(v, square, ratio, slope))

    def _log0(self, s: Algebra, x: Tensor, scale: float) -> Tensor:
        # atanh ‖x‖ = asinh √(‖x‖² / gap), and near the rim the gap is known better than the norm.
        square = s.square(x)
        gap = ball.gap(s, x, square)
        slope = gap.reciprocal() if scale == 2 else (2 / scale) / gap
        return s.along_ray(x, square, asinhc(square / gap) * gap.sqrt() * slope, lambda: slope)

    def _expmap(self, s: Algebra, x: Tensor, v: Tensor) -> Tensor:
        x_gap = ball.gap(s, x)
        half_square = s.square(v) / x_gap.square()
        ratio = tanhc(half_square)
        y_square, y_gap = half_square * ratio.square(), sech(half_square).square()
        moved = ball.translate(s, x, x_gap, v, ratio / x_gap, y_square, y_gap)
        landing = self._arrival(s, moved, y_gap)
        s.pullback = partial(pullbacks.expmap, moved, v, (half_square, ratio, y_gap), landing)
        return s.output(s.combine((landing.factor, moved.z)))

    def _mobius_add(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        y_square = s.square(y)
        y_gap = ball.gap(s, y, y_square)
        moved = ball.translate(s, x, ball.gap(s, x), y, 1.0, y_square, y_gap)
        return s.output(s.combine((self._arrival(s, moved, y_gap).factor, moved.z)))

    def _arrival(self, s: Algebra, moved: ball.Translation, y_gap: Tensor) -> Landing:
        """After a long step, the gap in closed form sets the radius better than the sum does."""
        square = s.square(moved.z)
        landing = self._landing(s, square, moved.share * y_gap * 0.5)
        exact = (moved.y_square < 0.25) & (square < _max_norm(s.dtype) ** 2)
        return Landing(landing.factor.masked_fill(exact, 1.0), *landing[1:])

    def _logmap(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        p = ball.pair(s, x, y)
        spread = p.spread
        factor = log_factor(spread)
        size = factor * p.x_gap
        from_difference, from_x = size / p.y_gap, -size * spread
        s.pullback = partial(pullbacks.logmap, p, spread, factor, from_difference, from_x)
        return s.output(s.combine((from_difference, p.difference), (from_x, x)))

    def _rotation(self, s: Algebra, x: Tensor, y: Tensor) -> Rotation:
        return ball.rotation(ball.pair(s, x, y))

    def _transp(self, s: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        p = ball.pair(s, x, y)
        rotation = ball.rotation(p)
        turn = rotation.turn(s, v, p.y_gap / p.x_gap)
        s.pullback = partial(pullbacks.transp, p, rotation, turn, v)
        return s.output(rotation.apply(s, v, turn))

    def _transp0(self, s: Algebra, y: Tensor, v: Tensor) -> Tensor:
        return s.combine((ball.gap(s, y), v))

    def _transp0back(self, s: Algebra, x: Tensor, v: Tensor) -> Tensor:
        return s.combine((ball.gap(s, x).reciprocal(), v))

    def _inner(self, s: Algebra, x: Tensor, u: Tensor, v: Tensor | None = None) -> Tensor:
        return 4 / ball.gap(s, x).square() * (s.square(u) if v is None else s.dot(u, v))

    def _egrad2rgrad(self, s: Algebra, x: Tensor, g: Tensor, *time: Tensor) -> Tensor:
        return s.combine((ball.gap(s, x).square() / 4, g))

    def _projx(self, s: Algebra, x: Tensor) -> Tensor:
        inside = s.gap(x) > 0
        factor = _max_norm(s.dtype) / s.square(x).masked_fill(inside, 1).sqrt()
        return s.output(s.combine((factor.masked_fill(inside, 1), x)))

    def _proju(self, s: Algebra, x: Tensor, v: Tensor, *time: Tensor) -> Tensor:
        return self._where_valid(s, x, v)
