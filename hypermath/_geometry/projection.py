"""The point of a geodesic that is nearest a given one."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .._engine.algebra import Algebra
from . import ball, hyperboloid
from .hyperboloid import across_square, seen_from
from .translation import View, ball_view, view

Viewer = Callable[[Algebra, Tensor, Tensor], View]


class _End(NamedTuple):
    """An end of the segment, and what is seen from it."""

    x: Tensor
    other: View
    lean: Tensor  # towards p, dotted with towards the other end: negative if the foot lies behind


def _end(alg: Algebra, view: Viewer, x: Tensor, y: Tensor, to_p: Tensor) -> _End:
    other = view(alg, x, y)
    return _End(x, other, alg.dot(to_p, other.vector))


def _mix(alg: Algebra, first: _End, second: _End) -> tuple[Tensor, Tensor]:
    """The foot on the segment: each end is weighted by the lean at the other."""
    a, b = second.lean.clamp_min(0), first.lean.clamp_min(0)
    # Past an end the weights are constants; a / a would leave rounding in the gradient.
    a, b = a.masked_fill((first.lean < 0) | (a + b == 0), 1), b.masked_fill(second.lean < 0, 1)
    a, b = a / (a + b), b / (a + b)
    _, sinh2_half, x_divisor, y_divisor = first.other
    h = ((a * x_divisor + b * y_divisor).square() + 4 * a * b * sinh2_half).sqrt()
    return alg.combine((a, first.x), (b, second.x)), h


def _to_segment(
    alg: Algebra, view: Viewer, p: Tensor, x: Tensor, y: Tensor
) -> tuple[Tensor, Tensor]:
    """The point ``z / h`` of the segment from x to y that is nearest p."""
    ends = (
        _end(alg, view, start, end, view(alg, start, p).vector) for start, end in ((x, y), (y, x))
    )
    return _mix(alg, *ends)


def _to_line(alg: Algebra, view: Viewer, p: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The point ``z / h`` of the whole geodesic through x and y that is nearest p."""
    from_x, from_y = view(alg, x, p), view(alg, y, p)
    first, second = _end(alg, view, x, y, from_x.vector), _end(alg, view, y, x, from_y.vector)
    inside, h = _mix(alg, first, second)
    before = first.lean < 0
    after = (second.lean < 0) & ~before
    between = ~(before | after)
    z = alg.combine(
        (between.to(x.dtype), inside),
        (before.to(x.dtype), _past(alg, first, from_x, before)),
        (after.to(x.dtype), _past(alg, second, from_y, after)),
    )
    return z, h.masked_fill(~between, 1)


def _past(alg: Algebra, end: _End, p: View, chosen: Tensor) -> Tensor:
    """A foot past an end, at sinh t = along / cosh(height). Weights on x and y would cancel."""
    size = alg.square(end.other.vector).detach().masked_fill(~chosen, 1).sqrt()
    axis = alg.combine((chosen / size, end.other.vector))  # near unit length, so nothing overflows
    square = alg.dot(axis, axis).masked_fill(~chosen, 1)
    height = torch.sqrt(
        (p.x_divisor * p.y_divisor) ** 2 + across_square(alg, axis, square, p.vector)
    )
    foot = alg.combine((alg.dot(axis, p.vector) / square / height, axis))
    return seen_from(alg, alg.combine((-1 / p.x_divisor, end.x)), foot)


def to_segment(alg: Algebra, p: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return hyperboloid.as_point(alg, *_to_segment(alg, view, p, x, y))


def ball_to_segment(alg: Algebra, p: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return ball.as_point(alg, *_to_segment(alg, ball_view, p, x, y))


def to_line(alg: Algebra, p: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return hyperboloid.as_point(alg, *_to_line(alg, view, p, x, y))


def ball_to_line(alg: Algebra, p: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return ball.as_point(alg, *_to_line(alg, ball_view, p, x, y))
