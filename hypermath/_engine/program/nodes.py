"""The values of a row program: a number a row, or a vector a row.

Equal expressions are one node, so nothing is computed twice. The simplifications in :func:`make`
change no value: ``x * 0`` and ``x - x`` stay, since formulas use them to pass a NaN on.
"""

import math
import operator
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

CONSTANT, SHARED, NUMBER, VECTOR = range(4)
"""How much a node varies: not at all, by call, by row, or by row and coordinate."""

_TRUTHS = frozenset(["lt", "le", "eq", "and", "or", "not", "truth"])
_COMMUTATIVE = frozenset(["add", "mul", "fma", "eq", "and", "or"])
_known: WeakValueDictionary[tuple[Any, ...], "Node"] = WeakValueDictionary()


class Node:
    """One primitive applied to other nodes. Its arithmetic is float64."""

    __slots__ = "__weakref__", "args", "data", "digest", "op", "rank", "width"

    def __init__(self, op: str, args: tuple["Node", ...], data: Any, rank: int, width: int) -> None:
        self.op, self.args, self.data, self.rank, self.width = op, args, data, rank, width
        # An order that no earlier call can change.
        code = _code(op) if args else zlib.crc32(f"{data}{width}".encode())
        self.digest: int = hash((code, *[arg.digest for arg in args]))

    def is_truth(self) -> bool:
        return self.op in _TRUTHS

    def __add__(self, other: "Value") -> "Node":
        return make("add", self, other)

    def __mul__(self, other: "Value") -> "Node":
        return make("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Node":
        return make("neg", self)

    def __sub__(self, other: "Value") -> "Node":
        return self + -other

    def __rsub__(self, other: float) -> "Node":
        return -self + other

    def __truediv__(self, other: "Value") -> "Node":
        return make("div", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return make("div", other, self)

    def __abs__(self) -> "Node":
        return make("abs", self)

    def __lt__(self, other: "Value") -> "Node":
        return make("lt", self, other)

    def __le__(self, other: "Value") -> "Node":
        return make("le", self, other)

    def __gt__(self, other: "Value") -> "Node":
        return make("lt", other, self)

    def __ge__(self, other: "Value") -> "Node":
        return make("le", other, self)

    def __and__(self, other: "Node") -> "Node":
        return make("and", self, other)

    def __or__(self, other: "Node") -> "Node":
        return make("or", self, other)

    def __invert__(self) -> "Node":
        return make("not", self)


Value = Node | float


@cache
def _code(op: str) -> int:
    return zlib.crc32(op.encode())


def _leaf(op: str, data: Any, rank: int, width: int) -> Node:
    key = op, repr(data), rank, width  # as text, NaN equals NaN and -0 is not 0
    return _known.get(key) or _known.setdefault(key, Node(op, (), data, rank, width))


def _branch(op: str, args: tuple[Node, ...]) -> Node:
    node = _known.get((op, args))
    if node is None:
        rank, width = NUMBER, 1
        if op != "sum":
            rank, width = max([arg.rank for arg in args]), max([arg.width for arg in args])
        node = _known.setdefault((op, args), Node(op, args, None, rank, width))
    return node


def constant(value: float) -> Node:
    return _leaf("constant", float(value), CONSTANT, 1)


def truth(value: bool) -> Node:
    return _leaf("truth", value, CONSTANT, 1)


ZERO, ONE = constant(0), constant(1)


def read(operand: int, column: int, width: int, shared: bool = False) -> Node:
    """``width`` coordinates of an operand's row, from ``column`` on."""
    rank = SHARED if shared else NUMBER if width == 1 else VECTOR
    return _leaf("read", (operand, column), rank, width)


def total(vector: Node) -> Node:
    """The sum over a vector's coordinates."""
    if vector.op == "neg":
        return -total(vector.args[0])
    return _branch("sum", (vector,))


def make(op: str, *values: Value) -> Node:
    """A primitive on each coordinate. Vectors must have one width."""
    args = [x if isinstance(x, Node) else constant(x) for x in values]
    if op == "sum":
        return total(*args)
    if (
        args[0].rank == CONSTANT
        and op in _FOLDS
        and all(x.rank == CONSTANT and not x.args for x in args)
    ):
        value = _FOLDS[op](*[x.data for x in args])
        return truth(value) if op in _TRUTHS else constant(value)
    if op in _COMMUTATIVE and (args[0].rank, args[0].digest) < (args[1].rank, args[1].digest):
        args[0], args[1] = args[1], args[0]
    if op in _SHORTCUTS and (shorter := _SHORTCUTS[op](*args)) is not None:
        return shorter
    return _branch(op, tuple(args))


def where(condition: Node, a: Value, b: Value) -> Node:
    return make("where", condition, a, b)


def fma(a: Value, b: Value, c: Value) -> Node:
    """a b + c, rounded once."""
    return make("fma", a, b, c)


def sqrt(x: Node) -> Node:
    return make("sqrt", x)


def at_least(x: Node, bound: Value) -> Node:
    """A NaN x stays NaN, and at the bound the slope is that of x."""
    return where(x < bound, bound, x)


def at_most(x: Node, bound: Value) -> Node:
    return where(x > bound, bound, x)


_FOLDS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "detach": float,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "not": operator.not_,
}


def _is(node: Node, value: float) -> bool:
    return node.op == "constant" and node.data == value


def _sum_of_two(a: Node, b: Node) -> Node | None:
    for x, other in ((a, b), (b, a)):
        if _is(other, 0):
            return x
        if other.op == "neg" and other.args[0].op == "detach" and other.args[0].args[0] is x:
            return make("variation", x)  # 0, with the derivatives of x
    return None


def _product(a: Node, b: Node) -> Node | None:
    if b.op == "constant" and abs(b.data) == 1:
        return a if b.data > 0 else -a
    if a.op == "neg":
        return -(a.args[0] * b)
    return -(a * b.args[0]) if b.op == "neg" else None


def _quotient(a: Node, b: Node) -> Node | None:
    if b.op == "constant" and abs(math.frexp(b.data)[0]) == 0.5 and math.isfinite(1 / b.data):
        return a * (1 / b.data)
    if a.op == "neg":
        return -(a.args[0] / b)
    return -(a / b.args[0]) if b.op == "neg" else None


def _fused(a: Node, b: Node, c: Node) -> Node | None:
    return a * b + c if _is(c, 0) or _is(b, 1) or _is(b, -1) else None


def _chosen(condition: Node, a: Node, b: Node) -> Node | None:
    if condition.op == "truth":
        return a if condition.data else b
    if condition.op == "not":
        return where(condition.args[0], b, a)
    return a if a is b else None


def _magnitude(x: Node) -> Node | None:
    return abs(x.args[0]) if x.op == "neg" else x if x.op == "abs" else None


_SHORTCUTS: dict[str, Callable[..., Node | None]] = {
    "add": _sum_of_two,
    "mul": _product,
    "div": _quotient,
    "fma": _fused,
    "where": _chosen,
    "abs": _magnitude,
    "neg": lambda x: x.args[0] if x.op == "neg" else None,
    "not": lambda x: x.args[0] if x.op == "not" else None,
    "sqrt": lambda x: x if _is(x, 1) else None,
    "detach": lambda x: x if x.op == "detach" or x.is_truth() else None,
}


def ordered(roots: Iterable[Node], enter: Callable[[Node], bool] | None = None) -> list[Node]:
    """The roots and all that they need, each after its arguments. ``enter`` can end a branch."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, ready = pending.pop()
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            if enter is None or enter(node):
                pending += [(arg, False) for arg in reversed(node.args) if arg not in seen]
    return order


def rebuilt(node: Node, args: Sequence[Node]) -> Node:
    """The same primitive on other arguments."""
    if node.op == "sum" and args[0].rank < VECTOR:  # the vector has come down to one number
        return args[0] * node.args[0].width
    return node if tuple(args) == node.args else make(node.op, *args)
