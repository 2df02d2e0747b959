"""Ratios such as tanh(t) / t as functions of q = t², which for q < 0 are their circular twins.

Near 0, the slope of a closed form is a difference over q, and for a small curvature that slope is
the whole gradient by it. So continued fractions, whose slopes do not cancel, serve up to |q| = 1.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._core import scalars
from .._core.scalars import at_least

_TANH = [1 / (4 * n * n - 1) for n in range(9, 0, -1)]
_ATANH = [-n * n / (4 * n * n - 1) for n in range(12, 0, -1)]

# π/2 in parts, of which the first has so few bits that its multiples are exact.
_QUARTER_TURN = 1.5703125, math.pi / 2 - 1.5703125, 6.123233995736766e-17


def _fraction(q: Tensor, coefficients: Sequence[float]) -> Tensor:
    """1 / (1 + a q / (1 + b q / ...)), from the innermost coefficient, with one division."""
    lower, upper = q * coefficients[0] + 1, torch.ones_like(q)
    for coefficient in coefficients[1:]:
        lower, upper = torch.addcmul(lower, q * coefficient, upper), lower
    return upper / lower


def tanhc(q: Tensor, stop: float | None = None) -> Tensor:
    """tanh(t) / t, or tan(t) / t. The hyperbolic numerator stops growing at t = ``stop``."""
    t = at_least(-q, 1.0).sqrt()
    quarters = (t.detach() * (2 / math.pi)).round()
    left = t
    for part in _QUARTER_TURN:
        left = left - quarters * part
    left = left.clamp(-1, 1)  # which only a t that has no digit below the point can pass
    circular, hyperbolic = q < -1, q > 1
    near = _fraction(torch.where(circular, -left * left, q.masked_fill(hyperbolic, 0)), _TANH)
    odd = circular & (quarters != (quarters / 2).round() * 2)
    tangent = left * near
    tangent = torch.where(odd, -1 / tangent.masked_fill(~odd, 1), tangent)
    far = scalars.tanhc(at_least(q, 1.0), stop)
    return torch.where(circular, tangent / t, torch.where(hyperbolic, far, near))


def sinhc(q: Tensor) -> Tensor:
    """sinh(t) / t, or sin(t) / t. From the half angle it would cancel for a large real t."""
    half = tanhc(q.masked_fill(q > 1, 0) / 4)
    far = scalars.sinhc(at_least(q, 1.0), math.inf)
    return torch.where(q > 1, far, half / (1 - q.masked_fill(q > 1, 0) / 4 * half * half))


def asinhc(q: Tensor, cosh: Tensor) -> Tensor:
    """t / sinh t from q = sinh² t and cosh t, or t / sin t from q = -sin² t and cos t.

    The cosine holds the digits that the sine loses at a right angle. Two halvings of t take all
    angles into the fraction's range.
    """
    far = q > 4
    rise = cosh.masked_fill(far, 1) + 1
    half = q.masked_fill(far, 0) / (rise * rise)  # tanh²(t/2)
    second = (1 - half).sqrt() + 1
    near = 4 * _fraction(half / (second * second), _ATANH) / (rise * second)
    return torch.where(far, scalars.asinhc(at_least(q, 4.0)), near)
