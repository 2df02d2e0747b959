"""The point of a geodesic that is nearest a given one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.scalars import at_least, nonnegative
from .._engine.algebra import Algebra
from .._engine.gram import ThreePointGram
from . import ball, hyperboloid
from .hyperboloid import Tangent, across_square
from .translation import View, ball_view, view

Viewer = Callable[[Algebra, Tensor, Tensor], View]

_FEW = 4  # with more coordinates, it pays to work on three weights in their place


class _End(NamedTuple):
    """An end of the segment, and what is seen from it."""

    x: Tensor
    other: View
    p: View
    overlap: Tensor  # of those two views: negative if the foot lies behind this end


def _ends(alg: Algebra, view: Viewer, p: Tensor, x: Tensor, y: Tensor) -> tuple[_End, _End]:
    forth, back = view(alg, x, y), view(alg, y, x)
    equal = (forth.sinh2_half <= 0) | (back.sinh2_half <= 0)

    def end(start: Tensor, to_other: View) -> _End:
        to_p = view(alg, start, p)
        overlap = alg.dot(to_p.vector, to_other.vector)
        return _End(start, to_other, to_p, torch.where(equal, 0 * overlap.detach(), overlap))

    return end(x, forth), end(y, back)


def _on_segment(alg: Algebra, first: _End, second: _End) -> tuple[Tensor, Tensor]:
    """The foot ``z / h`` on the segment: each end is weighted by the overlap at the other."""
    shared = first.other.scale  # the two views of the segment are equally long
    a, b = (
        at_least(end.overlap, 0) / end.p.scale * (shared / end.other.scale)
        for end in (second, first)
    )
    # Past an end the weights are constants; a / a would leave rounding in the gradient.
    a = a.masked_fill((first.overlap < 0) | (a + b == 0), 1)
    b = b.masked_fill(second.overlap < 0, 1)
    a, b = a / (a + b), b / (a + b)
    _, _, sinh2_half, x_divisor, y_divisor = first.other
    h = ((a * x_divisor + b * y_divisor).square() + 4 * a * b * sinh2_half).sqrt()
    return alg.combine((a, first.x), (b, second.x)), h


def _on_line(alg: Algebra, first: _End, second: _End) -> tuple[Tensor, Tensor]:
    """The foot ``z / h`` on the whole geodesic."""
    before = first.overlap < 0
    after = (second.overlap < 0) & ~before
    past = before | after

    def number(of_first: Any, of_second: Any) -> Any:
        return of_first if isinstance(of_first, float) else torch.where(after, of_second, of_first)

    def vector(of_first: Tensor, of_second: Tensor) -> Tensor:
        return _either(alg, after, of_second, of_first)

    def seen(a: View, b: View) -> View:
        return View(vector(a.vector, b.vector), *map(number, a[1:], b[1:]))

    views = seen(first.other, second.other), seen(first.p, second.p)
    end = _End(vector(first.x, second.x), *views, number(first.overlap, second.overlap))
    (z, h), (z_past, h_past) = _on_segment(alg, first, second), _past(alg, end, past)
    return _either(alg, past, z_past, z), torch.where(past, h_past, h)


def _either(alg: Algebra, chosen: Tensor, u: Tensor, v: Tensor) -> Tensor:
    return alg.combine((chosen.to(u.dtype), u), ((~chosen).to(u.dtype), v))


def _past(alg: Algebra, end: _End, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """A foot past an end, at sinh t = along / cosh(height). Weights on x and y would cancel."""
    axis, p = end.other.vector, end.p
    square = alg.dot(axis, axis).masked_fill(~chosen, 1)
    level = p.scale * p.x_divisor * p.y_divisor
    along = end.overlap.masked_fill(~chosen, 0) / square
    across = across_square(alg, axis, square, p.vector)
    # For a far p right on the line, the slope by ``across`` overflows, and that of ``across`` is 0.
    on_line = level * level + across < torch.finfo(axis.dtype).eps ** 3
    across = torch.where(on_line, across.detach(), across)
    scale = alg.scale_for((level * level + across).sqrt())
    sinh = along * scale / ((level * scale).square() + across * scale * scale).sqrt()
    h = alg.scale_for((sinh.detach().abs() + 1).sqrt())
    start, foot = alg.combine((1 / p.x_divisor, end.x)), alg.combine((sinh * h, axis))
    return _translated(alg, start, foot, h), h


def _translated(alg: Algebra, x: Tensor, y: Tensor, h: Tensor) -> Tensor:
    """h times x ⊕ (y / h) on the hyperboloid, where y / h may lie twice the last radius out."""
    at = hyperboloid.point(alg, x)
    split, y_square = hyperboloid.tangent(alg, at, y), alg.dot(y, y)
    overlap = split.residual + split.along
    product, times = overlap + split.along * at.square, at.time() * (h * h + y_square).sqrt()
    wedge = nonnegative(at.square * alg.dot(split.rest, split.rest) - overlap * overlap)
    # The result's time is x0 y0 + x·y. On the way inwards that cancels, and its conjugate does not.
    conjugate = (h * h * at.time2 + y_square + wedge) / (times - product.clamp_max(0))
    along = split.along + torch.where(product < 0, conjugate, times + product)
    return hyperboloid.to_origin(alg, at, Tangent(along, split.rest, overlap - along))


def project(
    alg: Algebra, p: Tensor, x: Tensor, y: Tensor, *, in_ball: bool, segment: bool
) -> Tensor:
    if alg.has_spare(x) and x.shape[-1] > _FEW:
        alg = ThreePointGram(alg, x, y, p)
        x, y, p = alg.points
    ends = _ends(alg, ball_view if in_ball else view, p, x, y)
    foot = (_on_segment if segment else _on_line)(alg, *ends)
    return (ball if in_ball else hyperboloid).as_point(alg, *foot)
