"""Weighted sums of far points, in a dtype that has no digits to spare.

The norm of such a sum, time² - ‖space‖², cancels for a tight group. As in ``centroid``, it comes
from the mean distance to the point that has the sum's space part. Points are space coordinates,
and distances are c times the squared Lorentzian ones: ‖a - b‖² (1 + cosh r₁)(1 + cosh r₂), for the
points a and b of the unit ball.
"""

import math

import torch
from torch import Tensor

from .._core.products import wide_product
from .._core.scalars import with_value


def paired_distances(x: Tensor, y: Tensor, c: Tensor) -> Tensor:
    (a, x_rise), (b, y_rise) = _in_ball(x, c), _in_ball(y, c)
    return _square(a - b) * (x_rise * y_rise)


def all_distances(x: Tensor, y: Tensor, c: Tensor, dtype: torch.dtype) -> Tensor:
    """One product is too rough for the values. It serves for the derivatives, which cancel less."""
    (a, x_rise), (b, y_rise) = _in_ball(x, c), _in_ball(y, c)
    rises = x_rise * y_rise.mT
    smooth = _square(a) + _square(b).mT - wide_product(2 * a, b.mT, dtype)
    eps = torch.finfo(x.dtype).eps
    coarse = 2.0 ** math.ceil(math.log2(8 * eps) / 2)
    steps = coarse, 4 * coarse**2  # of grids on which products and their sums are exact
    apart = _squared_differences(a.detach(), b.detach(), steps)
    # Far out, the rises would magnify the rounding noise of equal points, and of their slope.
    equal = (apart <= eps * steps[1] * (2 + x.shape[-1] // 16)) & (rises > eps**-0.5)
    return with_value(smooth, apart).masked_fill(equal, 0) * rises


def _square(x: Tensor) -> Tensor:
    return (x * x).sum(-1, keepdim=True)


def _in_ball(x: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    rise = 1 + (1 + c * _square(x)).sqrt()
    return x * (c.sqrt() / rise), rise


def _squared_differences(a: Tensor, b: Tensor, steps: tuple[float, float]) -> Tensor:
    """‖a - b‖² in the unit ball, to about eps², from products of the coordinates' short pieces."""
    (a1, a2, a3), (b1, b2, b3) = _pieces(a, steps), _pieces(b, steps)
    total = _inner(a1, b1, a1, b1) + _inner(2 * a1, 2 * b1, a2, b2) + _inner(a2, b2, a2, b2)
    return total + _inner(2 * a - a3, 2 * b - b3, a3, b3)


def _pieces(x: Tensor, steps: tuple[float, float]) -> tuple[Tensor, Tensor, Tensor]:
    """Multiples of the coarse step, multiples of the fine one, and the rest."""
    coarse, fine = ((x / step).round() * step for step in steps)
    return coarse, fine - coarse, x - fine


def _inner(a: Tensor, b: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """(aᵢ - bⱼ)·(uᵢ - vⱼ) for all i and j, as one product, which needs all of its dtype's bits."""
    rows, columns = (a * u).sum(-1, keepdim=True), (b * v).sum(-1, keepdim=True)
    left = torch.cat([a, u, rows, torch.ones_like(rows)], -1)
    return left @ torch.cat([-v, -b, torch.ones_like(columns), columns], -1).mT
