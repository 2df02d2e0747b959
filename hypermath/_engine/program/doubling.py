"""A row program in twice the digits of float64, with each number as the sum of a head and a tail.

It gives a float64 result what float64 gives a float32 one: digits to spare on the way. An
elementary function follows its argument's tail, and all but log keep their own rounding.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .derive import RULES
from .nodes import ONE, ZERO, Node, fma, make, ordered, rebuilt, sqrt, total, where
from .rows import Piece, Row, nodes_of


class _Double(NamedTuple):
    head: Node
    tail: Node = ZERO


def doubled(rows: Sequence[Row]) -> tuple[Row, ...]:
    new: dict[Node, _Double] = {}
    for node in ordered(nodes_of(rows)):
        args = [new[arg] for arg in node.args]
        new[node] = _EXACT[node.op](*args) if node.op in _EXACT else _to_first_order(node, args)
    return tuple(tuple(Piece(_normal(*new[n]).head, width) for n, width in row) for row in rows)


def _plus_product(a: Node, b: Node, c: Node) -> Node:
    return c if a is ZERO or b is ZERO else fma(a, b, c)


def _normal(head: Node, tail: Node) -> _Double:
    """After a cancellation the tail may hold the leading digits. That of an infinity is NaN."""
    if tail is ZERO:
        return _Double(head)
    tail = _finite(tail)
    rounded = head + tail
    return _Double(rounded, tail - (rounded - head))


def _add(a: _Double, b: _Double) -> _Double:
    rounded = a.head + b.head
    of_b = rounded - a.head
    lost = (a.head - (rounded - of_b)) + (b.head - of_b)
    return _normal(rounded, lost + (a.tail + b.tail))


def _is_power_of_two(x: _Double) -> bool:
    return x.head.op == "constant" and abs(math.frexp(x.head.data)[0]) == 0.5 and x.tail is ZERO


def _mul(a: _Double, b: _Double) -> _Double:
    """It rounds alike for either order of the factors, so that equal points stay equal."""
    rounded = a.head * b.head
    lost = ZERO if _is_power_of_two(b) else fma(a.head, b.head, -rounded)
    tails = _plus_product(a.head, b.tail, ZERO) + _plus_product(b.head, a.tail, ZERO)
    return _Double(rounded, lost + tails)


def _div(a: _Double, b: _Double) -> _Double:
    rounded = a.head / b.head
    left = _plus_product(-rounded, b.tail, fma(-rounded, b.head, a.head) + a.tail)
    return _Double(rounded, left / b.head)


def _sqrt(x: _Double) -> _Double:
    root = sqrt(x.head)
    return _Double(root, where(root > 0, (fma(-root, root, x.head) + x.tail) * 0.5 / root, 0))


def _log(x: _Double) -> _Double:
    """A large logarithm rounds more coarsely than its argument, so a Newton step finds the tail."""
    head = make("log", x.head)
    lost = where(abs(head) > 2, fma(x.head, make("exp", -head), -1), 0)
    return _Double(head, _finite(lost + x.tail / x.head))


def _where(chosen: _Double, a: _Double, b: _Double) -> _Double:
    return _Double(where(chosen.head, a.head, b.head), where(chosen.head, a.tail, b.tail))


def _sum(x: _Double) -> _Double:
    """Rounded to the grid of a number above them all, the heads add up exactly."""
    grid = _finite(total(abs(x.head)) * 4)
    coarse = (x.head + grid) - grid
    return _add(_Double(total(coarse)), _Double(_finite(total((x.head - coarse) + x.tail))))


def _finite(x: Node) -> Node:
    return where(abs(x) < math.inf, x, 0)


def _to_first_order(node: Node, args: Sequence[_Double]) -> _Double:
    heads = [arg.head for arg in args]
    head, tail = rebuilt(node, heads), ZERO
    if node.op in RULES:
        for arg, slope in zip(args, RULES[node.op](ONE, head, *heads)):
            tail = tail if slope is None else _plus_product(slope, arg.tail, tail)
    return _Double(head, tail)


_EXACT: dict[str, Callable[..., _Double]] = {
    "add": _add,
    "mul": _mul,
    "fma": lambda a, b, c: _add(_mul(a, b), c),
    "div": _div,
    "sqrt": _sqrt,
    "log": _log,
    "where": _where,
    "sum": _sum,
}
