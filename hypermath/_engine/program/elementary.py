"""The elementary functions, from arithmetic alone, so that every writer has them as vector code.

All rest on one series each for exp, log and atan, and are right to a few roundings. Two primitives
reach into a float: ``pow2`` gives 2^k for a whole k, and ``exponent`` the whole part of log2.
"""

import math
from collections.abc import Callable, Sequence

from .nodes import ZERO, Node, Value, at_least, at_most, fma, make, sqrt, where

_LN2, _LN2_REST = math.log(2), 2.3190468138462996e-17
_EXP = [1 / math.factorial(k) for k in range(2, 14)]
_LOG = [2 / k for k in range(3, 23, 2)]
_ATAN = [(-1) ** k / (2 * k + 1) for k in range(1, 21)]
_TINY = 2.0**-1022


def _polynomial(x: Node, coefficients: Sequence[Value]) -> Node:
    """By pairs, as Horner's chain would leave the processor waiting."""
    pairs: list[Value] = [fma(x, b, a) for a, b in zip(coefficients[::2], coefficients[1::2])]
    if len(coefficients) % 2:
        pairs.append(coefficients[-1])
    return _polynomial(x * x, pairs) if len(pairs) > 1 else make("add", pairs[0], 0)


def _small_expm1(r: Node) -> Node:
    return fma(r * r, _polynomial(r, _EXP), r)


def _split_exp(x: Node) -> tuple[Node, Node]:
    """k and p, with exp(x) = 2^k (1 + p)."""
    x = at_least(at_most(x, 710.6), -760)
    k = make("round", x * (1 / _LN2))
    return k, _small_expm1(fma(k, -_LN2_REST, fma(k, -_LN2, x)))


def _scaled(k: Node, p: Node) -> Node:
    """2^k (1 + p), in two steps that reach the subnormals and infinity."""
    half = make("round", k * 0.5)
    first = make("pow2", half)
    return fma(p, first, first) * make("pow2", k - half)


def _exp(x: Node) -> Node:
    return _scaled(*_split_exp(x))


def _exp2(x: Node) -> Node:
    x = at_least(at_most(x, 1040), -1100)
    k = make("round", x)
    return _scaled(k, _small_expm1((x - k) * _LN2))


def _half_expm1(x: Node) -> Node:
    """Finite as long as sinh is."""
    k, p = _split_exp(x)
    quarter = make("pow2", at_least(k, -100) - 2)
    return fma(p, quarter, quarter - 0.25) * 2


def _expm1(x: Node) -> Node:
    return _half_expm1(x) * 2


def _sinh(x: Node) -> Node:
    rise = _half_expm1(abs(x))
    bounded = at_most(rise, 1e300)
    return make("copysign", rise + bounded / fma(bounded, 2, 1), x)


def _cosh(x: Node) -> Node:
    growth = _half_expm1(abs(x)) + 0.5
    return growth + 0.25 / growth


def _tanh(x: Node) -> Node:
    fall = _expm1(abs(x) * -2)
    return make("copysign", fall / (fall + 2), x)


def _sigmoid(x: Node) -> Node:
    small = _exp(-abs(x))
    return where(x < 0, small, 1) * (1 / (1 + small))


def _log_of(k: Node, f: Node) -> Node:
    """log(2^k (1 + f)) for a small f, as 2 atanh(s) with s = f / (2 + f)."""
    s = f / (2 + f)
    rest = fma(s * s, _polynomial(s * s, _LOG), -f)
    return fma(k, _LN2, fma(s, rest, f))


def _nearest_exponent(x: Node) -> Node:
    return make("exponent", at_most(x, 4e307) * math.sqrt(2))


def _with_ends(x: Node, log: Node) -> Node:
    """The logarithm also of 0, of a negative number and of infinity."""
    return where(x > 0, where(x < math.inf, log, x), where(make("eq", x, 0), -math.inf, math.nan))


def _split_log(x: Node) -> tuple[Node, Node]:
    """k and a small f, with x = 2^k (1 + f)."""
    shift = where(x < _TINY, 64, where(x > 1e300, -64, 0))
    normal = x * make("pow2", shift)
    k = _nearest_exponent(normal)
    return k - shift, fma(normal, make("pow2", -k), -1)


def _log(x: Node) -> Node:
    return _with_ends(x, _log_of(*_split_log(x)))


def _log2(x: Node) -> Node:
    k, f = _split_log(x)
    return _with_ends(x, fma(_log_of(ZERO, f), 1 / _LN2, k))


def _finite_log1p(x: Node, doublings: Value = 0) -> Node:
    """log(2^doublings (1 + x)), up to x = 1e307."""
    k = _nearest_exponent(1 + x)
    shrink = make("pow2", -k)
    return _log_of(k + doublings, fma(x, shrink, shrink - 1))


def _log1p(x: Node) -> Node:
    huge = x > 1e300
    return _with_ends(1 + x, _finite_log1p(x * where(huge, 2.0**-64, 1), where(huge, 64, 0)))


def _radicand(x: Node) -> Node | None:
    """What x is the root of, also where a mask has put 0 in its place."""
    if x.op == "where" and x.args[1] is ZERO and x.args[2].op == "sqrt":
        return where(x.args[0], 0, x.args[2].args[0])
    return x.args[0] if x.op == "sqrt" else None


def _asinh_of_root(q: Node) -> Node:
    """Half of log1p(2q + 2 √(q² + q)), which has one root where the general form has two."""
    bounded = at_most(q, 2.0**40)  # from here on, the root less q is a half
    # A sixteenth of the argument cannot overflow.
    part = fma(sqrt(fma(bounded, bounded, bounded)) - bounded, 1 / 8, q / 4)
    k = make("exponent", fma(part, math.sqrt(2), math.sqrt(2) / 16))
    shrink = make("pow2", -k)
    log = _log_of(k + 4, fma(part, shrink, fma(shrink, 1 / 16, -1)))
    return where(q < 0, math.nan, where(q < math.inf, log * 0.5, q))


def _asinh(x: Node) -> Node:
    if (q := _radicand(x)) is not None:
        return _asinh_of_root(q)
    size = abs(x)
    huge = size > 1e150
    excess = where(huge, size * 2.0**-64, size + x * x / (1 + sqrt(fma(x, x, 1))))
    log = _finite_log1p(excess, where(huge, 65, 0))
    return make("copysign", where(size < math.inf, log, size), x)


def _atan2(y: Node, x: Node) -> Node:
    """Turn the point into the first octant, and then to within π/8 of the axis."""
    steep = abs(y) > abs(x)
    low, high = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    scale = where(high > 1e300, 0.5, where(high < 1e-300, 2.0**64, 1))
    low, high = low * scale, high * scale
    turned = low > high * math.tan(math.pi / 8)
    t = where(turned, low - high, low) / where(turned, low + high, high)
    t = where(make("eq", low, high), 0, t)  # also for two zeros, and two infinities
    diagonal = turned | (make("eq", low, high) & (low > 0))
    angle = fma(t * t * t, _polynomial(t * t, _ATAN), t) + where(diagonal, math.pi / 4, 0)
    angle = where(steep, math.pi / 2 - angle, angle)
    return make("copysign", where(make("copysign", 1, x) < 0, math.pi - angle, angle), y)


EXPANSIONS: dict[str, Callable[..., Node]] = {
    "exp": _exp,
    "exp2": _exp2,
    "expm1": _expm1,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "log": _log,
    "log2": _log2,
    "log1p": _log1p,
    "asinh": _asinh,
    "atan2": _atan2,
}

LIBRARY = "sin", "cos", "erf", "erfc", "pow", "log10"
"""No formula of ours needs these, so a writer takes them from its platform's library."""
