"""Stable geometry on the coordinates of the ball.

Far from the origin, the geometry lives in the gap 1 - ‖x‖² and in differences of points. Every
formula is written in those two, which are both known to their own precision.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ._algebra import Algebra
from ._hyperboloid import across_square
from ._rotation import Rotation


class Pair(NamedTuple):
    x: Tensor
    y: Tensor
    x_gap: Tensor
    y_gap: Tensor
    difference: Tensor  # y - x
    square: Tensor  # ‖y - x‖²
    gaps: Tensor  # gx gy

    @property
    def spread(self) -> Tensor:
        """sinh²(d/2). The textbook form takes atanh of a norm that is rounded near 1."""
        return self.square / self.gaps


class Translation(NamedTuple):
    """z = x ⊕ y = (1 + share ‖y‖²) x + share y. Its gap is ``share`` times that of y."""

    x: Tensor
    x_gap: Tensor
    y_square: Tensor
    total: Tensor  # x + y
    total_square: Tensor
    share: Tensor
    z: Tensor


def gap(s: Algebra, x: Tensor, square: Tensor | None = None) -> Tensor:
    """1 - ‖x‖², and NaN for a point outside the ball."""
    return torch.threshold(s.gap(x, square), 0.0, torch.nan)


def pair(
    s: Algebra, x: Tensor, y: Tensor, x_square: Tensor | None = None, y_square: Tensor | None = None
) -> Pair:
    x_gap, y_gap = gap(s, x, x_square), gap(s, y, y_square)
    difference = s.combine((1.0, y), (-1.0, x))
    square = s.dot(difference, difference).type(x_gap.dtype)
    return Pair(x, y, x_gap, y_gap, difference, square, x_gap * y_gap)


def translate(
    s: Algebra,
    x: Tensor,
    x_gap: Tensor,
    v: Tensor,
    scale: Tensor | float,
    y_square: Tensor,
    y_gap: Tensor,
) -> Translation:
    """x ⊕ y for y = scale v.

    The textbook divisor 1 + 2 x·y + ‖x‖²‖y‖² cancels for y near -x; ‖x + y‖² + gx gy does not.
    """
    total = s.combine((1.0, x), (scale, v))
    total_square = s.dot(total, total).type(x_gap.dtype)
    share = x_gap / torch.addcmul(total_square, x_gap, y_gap)
    z = s.combine((share * y_square + 1.0, x), (share * scale, v))
    return Translation(x, x_gap, y_square, total, total_square, share, z)


def rotation(p: Pair) -> Rotation:
    """gyr[y, -x]. With e = y - x, the adjacent side is gx - x·e, and x·e follows from the gaps."""
    behind, hypotenuse2 = -(p.y_gap + p.square), p.square + p.gaps
    return Rotation(p.x, p.difference, 1.0 - p.x_gap, p.square, p.x_gap, behind, hypotenuse2)


def sinh2_depth(s: Algebra, x: Tensor, y: Tensor) -> Tensor:
    """sinh(depth) = 2 h / √(‖y - x‖² + gx gy), where the straight chord passes the origin at h."""
    x_square, y_square = s.square(x), s.square(y)
    p = pair(s, x, y, x_square, y_square)
    inside = s.dot(x, p.difference) * p.x_gap < p.square * x_square
    inside = inside & (-s.dot(y, p.difference) * p.y_gap < p.square * y_square)
    x_nearer = x_square <= y_square
    nearer = s.combine((x_nearer.to(x.dtype), x), ((~x_nearer).to(x.dtype), y))
    foot = across_square(s, p.difference, p.square, nearer) / (p.square + p.gaps)
    end = torch.minimum(x_square / p.x_gap.square(), y_square / p.y_gap.square())
    return 4 * torch.where(inside, foot, end)
