"""Torch's elementwise functions as primitives. A truth is held as the number 0 or 1."""

import math
from collections.abc import Callable
from functools import partial, reduce
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from ..._core.checks import broadcast
from ..program.nodes import (
    ONE,
    ZERO,
    Node,
    Value,
    at_least,
    at_most,
    constant,
    fma,
    make,
    sqrt,
    where,
)
from ..program.rows import each, nodes_of, single
from .traced import CALLS, NotRowWiseError, Traced, current_trace


def true(x: Node) -> Node:
    is_truth = x.op == "where" and x.args[1:] == (ONE, ZERO)
    return x.args[0] if is_truth else ~make("eq", x, 0)


def apply(function: Callable[..., Node], *args: Any, **kwargs: Any) -> Traced:
    """Call ``function`` with nodes in the place of the tensors and numbers."""
    trace, given = current_trace(), [*args, *kwargs.values()]
    tensors = {k: trace.of(x) for k, x in enumerate(given) if isinstance(x, Tensor)}
    given = [trace.scalar(x) if isinstance(x, Real) else x for x in given]  # type: ignore[arg-type]
    truths: list[bool] = []

    def on_nodes(*nodes: Node) -> Node:
        for place, node in zip(tensors, nodes):
            given[place] = node
        result = function(*given[: len(args)], **dict(zip(kwargs, given[len(args) :])))
        truths.append(result.is_truth())
        return where(result, 1, 0) if result.is_truth() else result

    shape = broadcast(*[x.shape for x in tensors.values()])
    rows: list[Any] = [x.row for x in tensors.values()]
    numbers: list[Any] = [x.number for x in tensors.values()]
    number = None if None in numbers else on_nodes(*numbers)
    row = None if None in rows else each(on_nodes, *rows) if shape or not number else single(number)
    dtype = torch.bool if any(truths) else _promoted([*tensors.values()])
    return trace.new(shape, dtype, row, number)


def _promoted(tensors: list[Traced]) -> torch.dtype:
    """As in torch, a tensor without axes counts only if no other is floating."""
    floating = [x for x in tensors if x.is_floating_point()]
    dtypes = {x.dtype for x in floating if x.shape} or {x.dtype for x in floating}
    return reduce(torch.promote_types, dtypes) if dtypes else torch.get_default_dtype()


def _keeping_whole(call: Callable[..., Traced], *args: Any, **kwargs: Any) -> Traced:
    """For a call that gives integers, or truths, if it gets nothing else."""
    result, given = call(*args, **kwargs), [*args, *kwargs.values()]
    tensors = [x for x in given if isinstance(x, Tensor)]
    numbers = [x for x in given if isinstance(x, Real)]
    if any(x.is_floating_point() for x in tensors):
        return result
    if not all(isinstance(x, Integral) for x in numbers):
        return result
    whole = [x for x in tensors if x.dtype != torch.bool]
    dtypes = {x.dtype for x in whole if x.shape} or {x.dtype for x in whole}
    if not dtypes and all(isinstance(x, bool) for x in numbers):
        return apply(true, result)
    dtype = reduce(torch.promote_types, dtypes or [torch.int64])
    if dtype.itemsize < 4:
        raise TypeError(f"{dtype} would wrap around; cast it first")
    return result.trace.new(result.shape, dtype, result.row, result.number)


def _compared(function: Callable[..., Node], x: Tensor, other: Any) -> Traced:
    """As in torch, a stored 0.1 equals the number 0.1, in every dtype."""
    if isinstance(other, Real) and x.is_floating_point() and x.dtype != torch.float64:
        traced = current_trace().of(x)
        nodes = [traced.number] if traced.number else nodes_of([traced.row or ()])
        if all(node.op == "read" for node in nodes):
            other = torch.tensor(other, dtype=x.dtype, device="cpu").item()
    return apply(function, x, other)


def _bitwise(function: Callable[..., Node], *args: Any, **kwargs: Any) -> Traced:
    if any(
        getattr(x, "dtype", type(x)) not in (torch.bool, bool) for x in (*args, *kwargs.values())
    ):
        raise TypeError("it must get booleans")
    return apply(function, *args, **kwargs)


def _is_nan(x: Node) -> Node:
    return ~make("eq", x, x)


def _maximum(a: Node, other: Node) -> Node:
    """At a tie, each gets half of the gradient."""
    return where(a > other, a, where(a < other, other, a * 0.5 + other * 0.5))


def _clamp(x: Node, min: Node | None = None, max: Node | None = None) -> Node:
    x = x if min is None else where(_is_nan(min), min, at_least(x, min))
    return x if max is None else where(_is_nan(max), max, at_most(x, max))


def _divide(a: Node, other: Node, *, rounding_mode: None = None) -> Node:
    if rounding_mode is not None:
        raise TypeError("it rounds")
    return a / other


def _power(x: Node, exponent: Node) -> Node:
    power = exponent.data if exponent.op == "constant" else None
    # As x √x, the power 1.5 would have the slope 0 · ∞ at 0.
    if power is None or abs(power) > 8 or (power % 1 and abs(power) != 0.5):
        return make("pow", x, exponent)
    result = sqrt(x) if power % 1 else math.prod([x] * int(abs(power)), start=ONE)
    return 1 / result if power < 0 else result


def _pow(x: Tensor | float, exponent: Tensor | float) -> Traced:
    if isinstance(exponent, Tensor) or exponent % 0.5 or abs(exponent) > 8:
        return apply(_power, x, exponent)
    return apply(partial(_power, exponent=constant(exponent)), x)


def _logaddexp(a: Node, other: Node) -> Node:
    high, low = where(a > other, a, other), where(a > other, other, a)
    gap = where(make("eq", a, other) & make("eq", abs(a), math.inf), 0, low - high)
    return high + make("log1p", make("exp", gap))


def _logit(x: Node, eps: Node | None = None) -> Node:
    x = x if eps is None else _clamp(x, eps, 1 - eps)
    return make("log", x / (1 - x))


def _xlogy(x: Node, other: Node) -> Node:
    return x * make("log", where(make("eq", x, 0) & ((other <= 0) | (other >= math.inf)), 1, other))


def _hardtanh(x: Node, min_val: Value = -1, max_val: Value = 1) -> Node:
    return where(x <= min_val, min_val, where(x >= max_val, max_val, x))


def _hardsigmoid(x: Node) -> Node:
    return _hardtanh(x + 3, 0, 6) / 6


def _dropout(x: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    if training and p:
        raise NotRowWiseError("draws random numbers, which cannot be fused; make it outside")
    return x


def _masked_fill(x: Tensor, mask: Tensor, value: Any) -> Traced:
    return CALLS["to"](CALLS["where"](mask, value, x), x.dtype)


def _relu(x: Node) -> Node:
    return where(x <= 0, 0, x)


def _softplus(x: Node, beta: Value = 1, threshold: Value = 20) -> Node:
    soft = make("log1p", make("exp", at_most(x * beta, threshold))) / beta
    return where(x * beta > threshold, x, soft)


def _log_sigmoid(x: Node) -> Node:
    return where(x < 0, x, 0) - make("log1p", make("exp", where(x < 0, x, -x)))


def _elu(x: Node, alpha: Value = 1) -> Node:
    return where(x > 0, x, make("expm1", at_most(x, 0)) * alpha)


def _gelu(x: Node, approximate: str = "none") -> Node:
    if approximate == "tanh":
        return x * make("sigmoid", (x + 0.044715 * x * x * x) * math.sqrt(8 / math.pi))
    return x * 0.5 * make("erfc", x * -math.sqrt(0.5))


def _hypot(a: Node, other: Node) -> Node:
    size = make("detach", _maximum(abs(a), abs(other)))
    size = where((size > 0) & (size < math.inf), size, 1)
    return size * sqrt((a / size) * (a / size) + (other / size) * (other / size))


def _cosine_of(sine: Node) -> Node:
    return sqrt((1 - sine) * (1 + sine))


def _nan_to_num(x: Tensor, nan: float = 0, posinf: Any = None, neginf: Any = None) -> Traced:
    def replaced(x: Node, nan: Node, high: Node, low: Node) -> Node:
        return where(abs(x) < math.inf, x, where(x > 0, high, where(x < 0, low, nan)))

    most = torch.finfo(x.dtype).max
    ends = most if posinf is None else posinf, -most if neginf is None else neginf
    return apply(replaced, x, nan, *ends)


def _where(condition: Node, x: Node, other: Node) -> Node:
    return where(true(condition), x, other)


def _of_two(function: Callable[..., Node], x: Tensor, other: Any = None, **options: Any) -> Traced:
    if not isinstance(other, Tensor) or options:
        raise NotRowWiseError("can be fused only as the elementwise choice between two tensors")
    return apply(function, x, other)


def _minimum(a: Node, other: Node) -> Node:
    return -_maximum(-a, -other)


_FUNCTIONS: dict[str, Callable[..., Node]] = {
    "add __radd__": lambda a, other, *, alpha=1: fma(other, alpha, a),
    "sub subtract": lambda a, other, *, alpha=1: fma(other, -alpha, a),
    "rsub __rsub__": lambda a, other, *, alpha=1: fma(a, -alpha, other),
    "mul multiply __rmul__": lambda a, other: a * other,
    "div divide true_divide": _divide,
    "__rdiv__ __rtruediv__": lambda a, other: other / a,
    "__rpow__": lambda a, other: _power(other, a),
    "addcmul": lambda x, tensor1, tensor2, *, value=1: fma(tensor1 * value, tensor2, x),
    "addcdiv": lambda x, tensor1, tensor2, *, value=1: fma(tensor1 / tensor2, value, x),
    "lerp": lambda a, end, weight: fma(end - a, weight, a),
    "neg negative": lambda x: -x,
    "positive": lambda x: x,
    "absolute": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "hypot": _hypot,
    "sign sgn": lambda x: make("copysign", where(abs(x) > 0, 1, 0), x),
    "ceil": lambda x: -make("floor", -x),
    "trunc fix": lambda x: make("copysign", make("floor", abs(x)), x),
    "copysign": lambda x, other: make("copysign", x, other),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "xlogy special_xlogy": _xlogy,
    "arcsinh": partial(make, "asinh"),
    "acosh arccosh": lambda x: make("log1p", (x - 1) + sqrt(x - 1) * sqrt(x + 1)),
    "atanh arctanh": lambda x: (make("log1p", x) - make("log1p", -x)) * 0.5,
    "tan": lambda x: make("sin", x) / make("cos", x),
    "atan arctan": lambda x: make("atan2", x, 1),
    "atan2 arctan2": lambda y, other: make("atan2", y, other),
    "asin arcsin": lambda x: make("atan2", x, _cosine_of(x)),
    "acos arccos": lambda x: make("atan2", _cosine_of(x), x),
    "special_expit": partial(make, "sigmoid"),
    "logit special_logit": _logit,
    "logaddexp": _logaddexp,
    "relu": _relu,
    "relu6": lambda x: where(x >= 6, 6, _relu(x)),
    "leaky_relu": lambda x, negative_slope=0.01: where(x > 0, x, x * negative_slope),
    "threshold _threshold": lambda x, threshold, value: where(x <= threshold, value, x),
    "hardtanh": _hardtanh,
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x: x * _hardsigmoid(x),
    "celu": lambda x, alpha=1: _elu(x / alpha) * alpha,
    "tanhshrink": lambda x: x - make("tanh", x),
    "softplus": _softplus,
    "softsign": lambda x: x / (1 + abs(x)),
    "log_sigmoid": _log_sigmoid,
    "silu": lambda x: x * make("sigmoid", x),
    "mish": lambda x: x * make("tanh", _softplus(x)),
    "elu": _elu,
    "selu": lambda x: _elu(x, 1.6732632423543772) * 1.0507009873554805,
    "gelu": _gelu,
    "clamp clip": _clamp,
    "clamp_min": lambda x, min: _clamp(x, min),
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "maximum": _maximum,
    "minimum": _minimum,
    "where": _where,
    "where_self": lambda x, condition, other: _where(condition, x, other),
    "logical_and": lambda a, other: true(a) & true(other),
    "logical_or": lambda a, other: true(a) | true(other),
    "logical_xor": lambda a, other: (true(a) & ~true(other)) | (~true(a) & true(other)),
    "logical_not": lambda x: ~true(x),
    "bool": true,
    "isnan": _is_nan,
    "isinf": lambda x: make("eq", abs(x), math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    "signbit": lambda x: make("copysign", 1, x) < 0,
}
_COMPARISONS: dict[str, Callable[..., Node]] = {
    "gt greater": Node.__gt__,
    "ge greater_equal": Node.__ge__,
    "lt less": Node.__lt__,
    "le less_equal": Node.__le__,
    "eq __eq__": partial(make, "eq"),
    "ne not_equal": lambda a, other: ~make("eq", a, other),
}
_BITWISE = {
    "bitwise_and __and__ __rand__": "logical_and",
    "bitwise_or __or__ __ror__": "logical_or",
    "bitwise_xor __xor__ __rxor__": "logical_xor",
    "bitwise_not __invert__": "logical_not",
}
_PRIMITIVES = """abs sqrt round floor exp exp2 expm1 log log2 log10 log1p sinh cosh tanh asinh
sigmoid sin cos erf erfc"""
_SPECIAL = "exp2 expm1 log1p erf erfc"
_KEEP_WHOLE = """add __radd__ sub subtract rsub __rsub__ mul multiply __rmul__ addcmul neg negative
positive abs absolute square pow __rpow__ sign sgn round floor ceil trunc fix relu relu6 hardtanh
threshold _threshold clamp clip clamp_min clamp_max maximum minimum max min where where_self"""

CALLS.update({name: partial(apply, partial(make, name)) for name in _PRIMITIVES.split()})
CALLS.update({name: partial(apply, f) for names, f in _FUNCTIONS.items() for name in names.split()})
CALLS.update({f"special_{name}": CALLS[name] for name in _SPECIAL.split()})
for _names, _function in _COMPARISONS.items():
    CALLS.update(dict.fromkeys(_names.split(), partial(_compared, _function)))
for _names, _name in _BITWISE.items():
    CALLS.update(dict.fromkeys(_names.split(), partial(_bitwise, _FUNCTIONS[_name])))
CALLS.update(
    pow=_pow,
    dropout=_dropout,
    masked_fill=_masked_fill,
    nan_to_num=_nan_to_num,
    max=partial(_of_two, _maximum),
    min=partial(_of_two, _minimum),
)
CALLS.update({name: partial(_keeping_whole, CALLS[name]) for name in _KEEP_WHOLE.split()})
