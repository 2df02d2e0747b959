"""Scalar functions of a squared length.

Taking the square as the argument keeps each function smooth at zero, so that derivatives of every
order are right at the origin and at a zero vector.
"""

import math

import torch
from torch import Tensor


def wide_dtype(device: torch.device) -> torch.dtype:
    """The most precise dtype that the device has."""
    return torch.float32 if device.type == "mps" else torch.float64


def root(q: Tensor) -> Tensor:
    """√q, with the subgradient 0 at 0."""
    zero = q <= 0
    return q.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def with_value(smooth: Tensor, value: Tensor) -> Tensor:
    """Join two forms of one function: the derivatives of one and the value of the other."""
    return value.detach() + (smooth - smooth.detach())


def nonnegative(square: Tensor) -> Tensor:
    """A square that rounding may have taken below 0. A clamp would lose its second derivative."""
    return square - square.detach().clamp_max(0)


def _series_range(q: Tensor) -> tuple[Tensor, Tensor]:
    """Where two Taylor terms are exact to rounding, and √q, kept off zero, for the rest."""
    limit = math.sqrt(torch.finfo(q.dtype).eps) / 2
    # q - q makes an overflowed square NaN, where a ratio to it would be a plausible zero.
    return q < limit, q.clamp_min(limit).sqrt() + (q.detach() - q.detach())


def sinhc(q: Tensor, stop: float) -> Tensor:
    """sinh(t) / t for t = √q. The numerator stops growing at t = ``stop``."""
    small, t = _series_range(q)
    return torch.where(small, 1 + q / 6, t.clamp_max(stop).sinh() / t)


def sinhc_long_series(q: Tensor) -> Tensor:
    """sinh(t) / t with a slope that is exact too.

    The ratio's slope has the error eps / q. That is harmless where it scales a vector of length t,
    and the short series is then enough.
    """
    near, series = q.clamp_max(1), torch.ones_like(q)
    for k in range(9, 0, -1):
        series = 1 + series * near / (2 * k * (2 * k + 1))
    t = q.clamp_min(1).sqrt()
    return torch.where(q < 1, series, t.sinh() / t)


def tanhc(q: Tensor, stop: float) -> Tensor:
    """tanh(t) / t for t = √q. The numerator stops growing at t = ``stop``."""
    small, t = _series_range(q)
    return torch.where(small, 1 - q / 3, t.clamp_max(stop).tanh() / t)


def tanhc_sech(q: Tensor) -> tuple[Tensor, Tensor]:
    """tanh(t) / t and 1 / cosh(t) for t = √q, which no t overflows."""
    small, t = _series_range(q)
    sech = t.clamp_max(math.log(torch.finfo(q.dtype).max) / 2).cosh().reciprocal()
    return torch.where(small, 1 - q / 3, t.tanh() / t), torch.where(small, 1 - q / 2, sech)


def asinhc(q: Tensor) -> Tensor:
    """asinh(t) / t for t = √q."""
    small, t = _series_range(q)
    return torch.where(small, 1 - q / 6, t.asinh() / t)


def asinh_square(q: Tensor) -> Tensor:
    """asinh(t)² for t = √q."""
    small, t = _series_range(q)
    return torch.where(small, q * (1 - q / 3), t.asinh().square())
