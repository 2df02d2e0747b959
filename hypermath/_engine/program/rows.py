"""A tensor's last axis as pieces side by side, so that slicing and joining it move no data."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from .nodes import VECTOR, ZERO, Node, ordered, read, rebuilt, total


class Piece(NamedTuple):
    """A vector of this width, or a number that fills it."""

    node: Node
    width: int


Row = tuple[Piece, ...]


def filled(node: Node, width: int) -> Row:
    return (Piece(node, width),) if width else ()


def single(node: Node) -> Row:
    return filled(node, node.width)


def width_of(row: Row) -> int:
    return sum([piece.width for piece in row])


def placed(row: Row) -> Iterator[tuple[int, Piece]]:
    """Each piece with its first column."""
    return zip(accumulate((piece.width for piece in row), initial=0), row)


def nodes_of(rows: Sequence[Row]) -> list[Node]:
    return [piece.node for row in rows for piece in row]


def part(vector: Node, start: int, width: int) -> Node:
    """Some coordinates of a vector: the same expression, of those coordinates of the operands."""
    if vector.rank < VECTOR or width == vector.width:
        return vector
    parts: dict[Node, Node] = {}
    for node in ordered([vector], lambda node: node.rank == VECTOR):
        if node.rank < VECTOR:
            parts[node] = node
        elif node.op == "read":
            parts[node] = read(node.data[0], node.data[1] + start, width)
        else:
            parts[node] = rebuilt(node, [parts[arg] for arg in node.args])
    return parts[vector]


def columns(row: Row, start: int, stop: int) -> Row:
    pieces = []
    for first, (node, width) in placed(row):
        low, high = max(start, first), min(stop, first + width)
        if low < high:
            pieces.append(Piece(part(node, low - first, high - low), high - low))
    return tuple(pieces)


def each(function: Callable[..., Node], *rows: Row) -> Row:
    """An elementwise function of rows that have one width, or the width 1."""
    widths = [width_of(row) for row in rows]
    if all(len(row) == 1 for row in rows):
        return (Piece(function(*[row[0].node for row in rows]), max(widths)),)
    ends = sorted(
        {first + piece.width for row in rows if width_of(row) > 1 for first, piece in placed(row)}
    )
    pieces = []
    for start, stop in zip([0, *ends], ends):
        parts = [columns(row, start, stop) if n > 1 else row for row, n in zip(rows, widths)]
        pieces.append(Piece(function(*[row_part[0].node for row_part in parts]), stop - start))
    return tuple(pieces)


def summed(row: Row) -> Node:
    terms = (total(node) if node.rank == VECTOR else node * width for node, width in row)
    return sum(terms, ZERO)


def rewritten(rows: Sequence[Row], rule: Callable[[Node, list[Node]], Node]) -> tuple[Row, ...]:
    """Build the rows anew, with ``rule(node, its new arguments)`` in the place of each node."""
    new: dict[Node, Node] = {}
    for node in ordered(nodes_of(rows)):
        new[node] = rule(node, [new[arg] for arg in node.args])
    return tuple(tuple(Piece(new[node], width) for node, width in row) for row in rows)
