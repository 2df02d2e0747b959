"""From a traced program to the few primitives that a writer must know."""

from collections.abc import Sequence
from enum import Enum, auto

import torch

from .doubling import doubled
from .elementary import EXPANSIONS
from .nodes import ZERO, Node, constant, fma, ordered, rebuilt
from .rows import Piece, Row, nodes_of, part, rewritten

UNROLLED = 4
"""Up to this width a vector becomes so many numbers, and its sums need no shuffle."""

_JUMPS = "floor", "round", "eq"

_VARIATION = constant(-0.0)
"""The value of a variation. Unlike the 0 that a formula writes, it takes a product along."""


class Digits(Enum):
    """How a program's float64 arithmetic stands to its results."""

    SPARE = auto()  # the results are narrower
    SAME = auto()
    DOUBLED = auto()  # the results are float64, and the arithmetic has twice its digits

    @staticmethod
    def of(results: Sequence[torch.dtype], doubled: bool) -> "Digits":
        if torch.float64 not in results:
            return Digits.SPARE
        return Digits.DOUBLED if doubled else Digits.SAME


def with_reciprocals(rows: Sequence[Row], digits: Digits) -> tuple[Row, ...]:
    """With digits to spare, one division serves all the coordinates or rows that share it.

    Not before a jump: 49 · (1 / 49) is under 1, and its floor is 0.
    """
    jumps = [node for node in ordered(nodes_of(rows)) if node.op in _JUMPS]
    exact = set(ordered(jumps, lambda node: node.op in (*_JUMPS, "neg", "abs", "add")))

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op == "div" and args[1].rank < args[0].rank and node not in exact:
            return args[0] * (1 / args[1])
        return rebuilt(node, args)

    return tuple(rows) if digits is Digits.SAME else rewritten(rows, rule)


def lowered(rows: Sequence[Row], digits: Digits) -> tuple[Row, ...]:
    rows = rewritten(rewritten(rows, value_alone), _sum)
    rows = [tuple(new for piece in row for new in _columns(piece)) for row in rows]
    if digits is Digits.DOUBLED:
        rows = doubled(rows)
    return rewritten(rows, _elementary)


def value_alone(node: Node, args: list[Node]) -> Node:
    """Drop all that is there only for its derivatives."""
    if node.op == "variation":
        return _VARIATION
    if node.op == "detach":
        return args[0]
    if _VARIATION not in args:
        return rebuilt(node, args)
    if node.op in ("mul", "neg", "sum", "across") or (node.op == "div" and args[0] is _VARIATION):
        return _VARIATION
    if node.op == "fma" and _VARIATION in args[:2]:
        return args[2]
    return rebuilt(node, args)


def _sum(node: Node, args: list[Node]) -> Node:
    if node.op != "sum" or args[0].width > UNROLLED:
        return rebuilt(node, args)
    result, (vector,) = ZERO, args
    for column in range(vector.width):
        if vector.op == "mul":
            a, b = (part(factor, column, 1) for factor in vector.args)
            result = fma(a, b, result)
        else:
            result += part(vector, column, 1)
    return result


def _columns(piece: Piece) -> list[Piece]:
    if piece.width > UNROLLED:
        return [piece]
    return [Piece(part(piece.node, column, 1), 1) for column in range(piece.width)]


def _elementary(node: Node, args: list[Node]) -> Node:
    return EXPANSIONS[node.op](*args) if node.op in EXPANSIONS else rebuilt(node, args)
