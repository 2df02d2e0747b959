"""The point of a geodesic that is nearest a given one, for either model.

Everything is homogeneous: a stored point x with its divisor h stands for x / h on the hyperboloid.
Dividing first would cost the ball's gradients a factor of cosh r, which later steps cancel again.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ._algebra import Algebra
from ._hyperboloid import across_square, offset


class View(NamedTuple):
    """A point y as seen from x. The first two entries are multiplied by both divisors."""

    vector: Tensor  # (-x) ⊕ y on the hyperboloid
    spread: Tensor  # sinh²(d / 2)
    x_divisor: Tensor | float
    y_divisor: Tensor | float


Viewer = Callable[[Algebra, Tensor, Tensor], View]


class _End(NamedTuple):
    """An end of the segment, and what is seen from it."""

    x: Tensor
    other: View
    lean: Tensor  # towards p, dotted with towards the other end: negative if the foot lies behind


def _end(s: Algebra, view: Viewer, x: Tensor, y: Tensor, to_p: Tensor) -> _End:
    other = view(s, x, y)
    return _End(x, other, s.dot(to_p, other.vector))


def _mix(s: Algebra, first: _End, second: _End) -> tuple[Tensor, Tensor]:
    """The foot on the segment: each end is weighted by the lean at the other."""
    a, b = second.lean.clamp_min(0), first.lean.clamp_min(0)
    # Past an end the weights are constants; a / a would leave rounding in the gradient.
    a, b = a.masked_fill((first.lean < 0) | (a + b == 0), 1), b.masked_fill(second.lean < 0, 1)
    a, b = a / (a + b), b / (a + b)
    _, spread, x_divisor, y_divisor = first.other
    h = ((a * x_divisor + b * y_divisor).square() + 4 * a * b * spread).sqrt()
    return s.combine((a, first.x), (b, second.x)), h


def lca(s: Algebra, view: Viewer, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The point ``z / h`` of the segment from x to y that is nearest the origin."""
    ends = (_end(s, view, start, end, s.combine((-1.0, start))) for start, end in ((x, y), (y, x)))
    return _mix(s, *ends)


def to_segment(s: Algebra, view: Viewer, p: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The point ``z / h`` of the segment from x to y that is nearest p."""
    ends = (_end(s, view, start, end, view(s, start, p).vector) for start, end in ((x, y), (y, x)))
    return _mix(s, *ends)


def to_line(s: Algebra, view: Viewer, p: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The point ``z / h`` of the whole geodesic through x and y that is nearest p."""
    from_x, from_y = view(s, x, p), view(s, y, p)
    first, second = _end(s, view, x, y, from_x.vector), _end(s, view, y, x, from_y.vector)
    inside, h = _mix(s, first, second)
    before = first.lean < 0
    after = (second.lean < 0) & ~before
    between = ~(before | after)
    z = s.combine(
        (between.to(x.dtype), inside),
        (before.to(x.dtype), _past(s, first, from_x, before)),
        (after.to(x.dtype), _past(s, second, from_y, after)),
    )
    return z, h.masked_fill(~between, 1)


def _past(s: Algebra, end: _End, p: View, chosen: Tensor) -> Tensor:
    """A foot past an end, at sinh t = along / cosh(height). Weights on x and y would cancel."""
    size = s.square(end.other.vector).detach().masked_fill(~chosen, 1).sqrt()
    axis = s.combine((chosen / size, end.other.vector))  # near unit length, so nothing overflows
    square = s.dot(axis, axis).masked_fill(~chosen, 1)
    height = torch.sqrt((p.x_divisor * p.y_divisor) ** 2 + across_square(s, axis, square, p.vector))
    foot = s.combine((s.dot(axis, p.vector) / square / height, axis))
    return offset(s, s.combine((-1 / p.x_divisor, end.x)), foot)
