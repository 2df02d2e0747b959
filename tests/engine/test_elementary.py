"""The kernels' own elementary functions, against mpmath."""

import math

import mpmath
import pytest
import torch

import hypermath as hm
from hypermath._engine.program.elementary import EXPANSIONS

from .support import F64, same_bits

EXACT = {
    "exp2": lambda x: mpmath.power(2, x),
    "log2": lambda x: mpmath.log(x, 2),
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
}
RANGES = {  # in which the value is finite
    "exp": (-746, 709.78),
    "exp2": (-1075, 1023.99),
    "expm1": (-1e3, 709.78),
    "sinh": (-710.47, 710.47),
    "cosh": (-710.47, 710.47),
    "tanh": (-1e3, 1e3),
    "sigmoid": (-746, 1e3),
    "log": (5e-324, math.inf),
    "log2": (5e-324, math.inf),
    "log1p": (-1 + 2**-53, math.inf),
    "asinh": (-math.inf, math.inf),
}
MOST = torch.finfo(F64).max
SPECIAL = torch.tensor([0, 5e-324, 1e-300, 1, 2, 800, 1e5, MOST, math.inf, math.nan], dtype=F64)
SPECIAL = torch.cat([SPECIAL, -SPECIAL])


def spread(count):
    """Numbers of both signs and all sizes, with more of them where the functions bend."""
    sizes = [
        2 ** torch.empty(count, dtype=F64).uniform_(*ends) for ends in [(-1074, 1024), (-9, 10)]
    ]
    x = torch.cat([*sizes, 1 + sizes[1] / 1e6, 1 - sizes[1] / 1e6])
    return x * (torch.randint(2, x.shape) * 2 - 1)


def worst_ulps(found, exact, *inputs):
    with mpmath.workprec(120):
        values = [exact(*map(mpmath.mpf, own)) for own in zip(*(x.tolist() for x in inputs))]
        return max(
            abs(x - value) / math.ulp(float(value)) for x, value in zip(found.tolist(), values)
        )


@pytest.mark.parametrize("name", sorted(set(EXPANSIONS) - {"atan2"}))
def test_a_function_is_right_over_its_whole_range(name):
    call, (low, high) = getattr(torch, name), RANGES[name]
    function = hm.fuse(call)
    x = torch.cat([spread(400), torch.tensor([low, high], dtype=F64).clamp(-MOST, MOST)])
    x = x[(x >= low) & (x <= high)]
    assert worst_ulps(function(x), EXACT.get(name) or getattr(mpmath, name), x) <= 3
    found, expected = function(SPECIAL), call(SPECIAL)
    torch.testing.assert_close(found, expected, rtol=1e-15, atol=1e-323, equal_nan=True)


def test_asinh_of_a_root_is_right_over_its_whole_range():
    function = hm.fuse(lambda q: q.sqrt().asinh())
    q = torch.cat([spread(400).abs(), 2.0 ** torch.linspace(38, 55, 100, dtype=F64)])
    assert worst_ulps(function(q), lambda q: mpmath.asinh(mpmath.sqrt(q)), q) <= 3
    found, expected = function(SPECIAL), SPECIAL.sqrt().asinh()
    torch.testing.assert_close(found, expected, rtol=1e-15, atol=0, equal_nan=True)


def test_the_angle_is_right_in_every_quadrant():
    function, y, x = hm.fuse(torch.atan2), spread(300), spread(300)
    y = torch.cat([y, y.flip(0), torch.tensor([1.7e308, 5e-324], dtype=F64)])
    x = torch.cat([x, x, torch.tensor([1.2e308, 1e-323], dtype=F64)])
    assert worst_ulps(function(y, x), mpmath.atan2, y, x) <= 3
    both = SPECIAL.repeat(20), SPECIAL.repeat_interleave(20)
    found, expected = function(*both), torch.atan2(*both)
    torch.testing.assert_close(found, expected, rtol=1e-15, atol=1e-323, equal_nan=True)
    same_bits(found.signbit() & ~found.isnan(), expected.signbit() & ~expected.isnan())
