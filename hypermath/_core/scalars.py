"""Scalar functions of a squared length.

Taking the square as the argument keeps each function smooth at zero, so that derivatives of every
order are right at the origin and at a zero vector. Where none can be taken, that care is skipped.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .elementary import asinh, cosh, sinh
from .modes import is_differentiable


def times(x: Tensor, factor: Tensor | float) -> Tensor:
    """x times a factor such as c, with no call for the number 1."""
    return x if not isinstance(factor, Tensor) and factor == 1 else x * factor


def over(x: Tensor, divisor: Tensor | float) -> Tensor:
    return x if not isinstance(divisor, Tensor) and divisor == 1 else x / divisor


def root(q: Tensor) -> Tensor:
    """√q, with the subgradient 0 at 0."""
    if not is_differentiable(q):
        return q.relu().sqrt_()
    zero = q <= 0
    return q.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def finite_root(q: Tensor) -> Tensor:
    """√q, and NaN for an overflowed q, where a ratio to the root would be a plausible zero."""
    constant = q.detach()
    return q.sqrt() + (constant - constant)


def variation(x: Tensor) -> Tensor:
    """0, with the derivatives of x."""
    return x - x.detach()


def with_value(smooth: Tensor, value: Tensor) -> Tensor:
    """Join two forms of one function: the derivatives of one and the value of the other."""
    return value.detach() + variation(smooth)


def nonnegative(square: Tensor) -> Tensor:
    """A square that rounding may have taken below 0. A clamp would lose its second derivative."""
    return square - square.detach().clamp_max(0) if is_differentiable(square) else square.relu()


def at_least(x: Tensor, bound: float) -> Tensor:
    """A clamp that keeps the slope of x at the bound, which newer releases of torch drop."""
    return torch.where(x < bound, bound, x) if is_differentiable(x) else x.clamp_min(bound)


def scale_for(size: Tensor) -> Tensor:
    """A constant power of two that takes ``size`` near 1, and so rounds nothing. For 0 it is 1."""
    size = size.detach()
    return torch.exp2(-size.masked_fill(size <= 0, 1).log2().round())


def _series_limit(q: Tensor) -> float:
    """Under this, two Taylor terms are exact to rounding."""
    return math.sqrt(torch.finfo(q.dtype).eps) / 2


def _even(
    q: Tensor, function: Callable[[Tensor], Tensor], slope: float, limit: float | None = None
) -> Tensor:
    """A function of t = √q that starts as 1 + slope q, and is that up to ``limit``."""
    if not is_differentiable(q):
        t = q.clamp_min(torch.finfo(q.dtype).tiny).sqrt_()
        return function(t.add_(t, alpha=0))  # as finite_root, in fewer calls
    limit = limit or _series_limit(q)
    return torch.where(q <= limit, q * slope + 1.0, function(finite_root(q.clamp_min(limit))))


def sinhc(q: Tensor, stop: float) -> Tensor:
    """sinh(t) / t for t = √q. The numerator stops growing at t = ``stop``."""
    return _even(q, lambda t: sinh(t.clamp_max(stop)) / t, 1 / 6)


def sinhc_long_series(q: Tensor) -> Tensor:
    """sinh(t) / t with a slope that is exact too.

    The ratio's slope has the error eps / q. That is harmless where it scales a vector of length t,
    and the short series is then enough.
    """
    near, one = q.clamp_max(1), q.new_ones(())
    series = one
    for k in range(9 if q.dtype == torch.float64 else 6, 0, -1):
        series = torch.addcmul(one, series, near, value=1 / (2 * k * (2 * k + 1)))
    t = at_least(q, 1).sqrt()
    return torch.where(q < 1, series, sinh(t) / t)


def tanh(t: Tensor) -> Tensor:
    """Autograd's slope 1 - tanh² cancels for a large t, and the sigmoid's does not."""
    return with_value(-2 * torch.sigmoid(-2 * t), t.tanh()) if is_differentiable(t) else t.tanh()


def constant_where(held: Tensor | None, t: Tensor) -> Tensor:
    return t if held is None else torch.where(held, t.detach(), t)


def tanhc(q: Tensor, stop: float | None = None, held: Tensor | None = None) -> Tensor:
    """tanh(t) / t for t = √q. The numerator stops growing at t = ``stop``.

    Where ``held``, derivatives take the divisor as a constant.
    """
    return _even(
        q,
        lambda t: tanh(t if stop is None else t.clamp_max(stop)) / constant_where(held, t),
        -1 / 3,
    )


def sech(q: Tensor) -> Tensor:
    """1 / cosh(t) for t = √q, which no t overflows.

    It scales a whole point, so its slope must be exact too, and the series' is that only under eps.
    """
    info = torch.finfo(q.dtype)
    stop = math.log(info.max) / 2
    return _even(q, lambda t: cosh(t.clamp_max(stop)).reciprocal(), -1 / 2, info.eps)


def asinhc(q: Tensor, held: Tensor | None = None) -> Tensor:
    """asinh(t) / t for t = √q. Where ``held``, derivatives take the divisor as a constant."""
    return _even(q, lambda t: asinh(t) / constant_where(held, t), -1 / 6)


def asinh_square(q: Tensor) -> Tensor:
    """asinh(t)² for t = √q."""
    small = q < _series_limit(q)
    return torch.where(small, q * (1 - q / 3), asinh(q.masked_fill(small, 1).sqrt()).square())
