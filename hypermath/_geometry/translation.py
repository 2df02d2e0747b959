"""Translations: Möbius addition in the ball, which on the hyperboloid is a boost."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._core.scalars import asinhc, constant_where, root
from .._engine.algebra import Algebra
from . import ball, hyperboloid
from .radial import as_ray


class View(NamedTuple):
    """A point y as seen from x: on the hyperboloid, (-x) ⊕ y is ``vector / (scale * divisors)``.

    A stored point with the divisor h stands for x / h on the hyperboloid. Dividing first would cost
    the ball's gradients a factor of cosh r, which later steps cancel again.
    """

    vector: Tensor  # near unit length, so that its products neither overflow nor vanish
    scale: Tensor  # a constant
    sinh2_half: Tensor  # times both divisors
    x_divisor: Tensor | float
    y_divisor: Tensor | float


def view(alg: Algebra, x: Tensor, y: Tensor) -> View:
    p = hyperboloid.pair(alg, x, y)
    # Under this, the dot products behind it have underflowed, and the points count as equal.
    sinh2_half = p.sinh2_half.masked_fill(p.sinh2_half < torch.finfo(x.dtype).tiny, 0)
    scale = _view_scale(alg, sinh2_half, 1.0)
    vector = hyperboloid.to_origin(alg, p.base, hyperboloid.heading(p), scale)
    return View(vector, scale, sinh2_half, 1.0, 1.0)


def ball_view(alg: Algebra, x: Tensor, y: Tensor) -> View:
    p = ball.pair(alg, x, y)
    sinh2_half, x_divisor = p.square / 4, p.x_gap / 2
    scale = _view_scale(alg, sinh2_half, p.gaps / 4)
    vector = alg.combine((scale * x_divisor, p.difference), (scale * p.square / -2, x))
    return View(vector, scale, sinh2_half, x_divisor, p.y_gap / 2)


def _view_scale(alg: Algebra, sinh2_half: Tensor, divisors: Tensor | float) -> Tensor:
    return alg.scale_for(root((sinh2_half * (sinh2_half + divisors)).detach()))


def log_at_origin(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """logmap(x, y), carried to the origin, as n features."""
    return _log_of(alg, view(alg, x, y))


def ball_log_at_origin(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return _log_of(alg, ball_view(alg, x, y))


def _log_of(alg: Algebra, seen: View) -> Tensor:
    divisors = seen.x_divisor * seen.y_divisor
    sinh2_half = seen.sinh2_half / divisors
    ray, held = as_ray(alg, seen.vector, alg.square(seen.vector), sinh2_half > 1)
    rest_of_length = constant_where(held, (sinh2_half + 1).sqrt() * divisors) * seen.scale
    return alg.output(alg.combine((asinhc(sinh2_half, held) / rest_of_length, ray)))


def add(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    return hyperboloid.as_point(alg, *hyperboloid.seen_from(alg, alg.combine((-1.0, x)), y))


def translate(
    alg: Algebra,
    x: Tensor,
    x_gap: Tensor,
    v: Tensor,
    scale: Tensor | float,
    y_square: Tensor,
    y_gap: Tensor,
) -> Tensor:
    """x ⊕ y = (1 + share ‖y‖²) x + share y in the ball, for y = scale v. Its gap is share gy.

    The textbook divisor 1 + 2 x·y + ‖x‖²‖y‖² cancels for y near -x; ‖x + y‖² + gx gy does not.
    """
    total = alg.combine((1.0, x), (scale, v))
    total_square = alg.square(total)
    share = x_gap / torch.addcmul(total_square, x_gap, y_gap)
    z = alg.combine((share * y_square + 1.0, x), (share * scale, v))
    # After a long step, the gap in closed form sets the radius better than the sum does.
    square = alg.square(z)
    factor = ball.shrink(alg, square, share * y_gap * 0.5)
    short = (y_square < 0.25) & (square < ball.last_norm(alg.dtype) ** 2)
    return alg.output(alg.combine((factor.masked_fill(short, 1.0), z)))


def ball_add(alg: Algebra, x: Tensor, y: Tensor) -> Tensor:
    y_square = alg.square(y)
    y_gap = ball.gap(alg, y, y_square)
    return translate(alg, x, ball.gap(alg, x), y, 1.0, y_square, y_gap)
