"""Reverse-mode derivatives of a row program. Each primitive has a rule, and no operation has."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from .nodes import ONE, VECTOR, ZERO, Node, fma, make, ordered, sqrt, total, where
from .rows import Piece, Row, columns, each, nodes_of, placed, summed


def _quotient(g: Node, out: Node, a: Node, b: Node) -> tuple[Node, Node]:
    by_a = g * out if a is ONE else g / b
    return by_a, -by_a * out


def _angle(g: Node, out: Node, y: Node, x: Node) -> tuple[Node, Node]:
    square = x * x + y * y
    turn = g / where(make("eq", square, 0), 1, square)
    return turn * x, -turn * y


def _power(g: Node, out: Node, a: Node, b: Node) -> tuple[Node, Node]:
    by_base = where(make("eq", b, 0), 0, g * b * make("pow", a, b - 1))
    return by_base, where(make("eq", a, 0) & (b >= 0), 0, g * out * make("log", a))


def _sign(x: Node) -> Node:
    return where(x > 0, 1, where(x < 0, -1, x))


def _hypot1(x: Node) -> Node:
    return where(abs(x) > 1e150, abs(x), sqrt(fma(x, x, 1)))


def _bell(x: Node) -> Node:
    return make("exp", -x * x) * (2 / math.sqrt(math.pi))


def _sech2(x: Node) -> Node:
    """1 - tanh² would cancel."""
    small = make("exp", abs(x) * -2)
    return 4 * small / ((1 + small) * (1 + small))


RULES: dict[str, Callable[..., Sequence[Node | None]]] = {
    "add": lambda g, out, a, b: (g, g),
    "across": lambda g, out, x: (make("spread", g),),
    "spread": lambda g, out, x: (make("across", g),),
    "variation": lambda g, out, x: (g,),
    "neg": lambda g, out, x: (-g,),
    "mul": lambda g, out, a, b: (g * b, g * a),
    "fma": lambda g, out, a, b, c: (g * b, g * a, g),
    "div": _quotient,
    "sqrt": lambda g, out, x: (g * 0.5 / out,),
    "abs": lambda g, out, x: (g * _sign(x),),
    "copysign": lambda g, out, x, sign: (g * _sign(x) * _sign(out), None),
    "where": lambda g, out, chosen, a, b: (None, where(chosen, g, 0), where(chosen, 0, g)),
    "exp": lambda g, out, x: (g * out,),
    "exp2": lambda g, out, x: (g * out * math.log(2),),
    "expm1": lambda g, out, x: (g * make("exp", x),),
    "log": lambda g, out, x: (g / x,),
    "log2": lambda g, out, x: (g / x * (1 / math.log(2)),),
    "log10": lambda g, out, x: (g / x * (1 / math.log(10)),),
    "log1p": lambda g, out, x: (g / (1 + x),),
    "sinh": lambda g, out, x: (g * make("cosh", x),),
    "cosh": lambda g, out, x: (g * make("sinh", x),),
    "tanh": lambda g, out, x: (g * _sech2(x),),
    "asinh": lambda g, out, x: (g / _hypot1(x),),
    "sigmoid": lambda g, out, x: (g * out * make("sigmoid", -x),),
    "atan2": _angle,
    "sin": lambda g, out, x: (g * make("cos", x),),
    "cos": lambda g, out, x: (-g * make("sin", x),),
    "erf": lambda g, out, x: (g * _bell(x),),
    "erfc": lambda g, out, x: (-g * _bell(x),),
    "pow": _power,
}
"""From the gradient by a node, the node and its arguments: the gradients by the arguments.

A primitive without a rule, such as ``detach``, ``round`` or a comparison, has no derivative.
"""

Terms = dict[Node, Node]
"""The gradient by a vector, as vectors with a number each. The key ``ONE`` fills all coordinates.

Kept so, a product with a number costs nothing a coordinate, and like terms merge before they round.
"""


def gradients(
    results: Sequence[Row], seeds: Sequence[Row], widths: dict[int, int]
) -> tuple[Row, ...]:
    """The gradient of Σ seed · result, by each operand that ``widths`` has the width of."""
    order = ordered(nodes_of(results))
    sweep = _ReverseSweep(order, widths)
    for result, seed in zip(results, seeds, strict=True):
        sweep.seed(result, seed)
    for node in reversed(order):
        if node.op != "read":
            sweep.pass_on(node)
    reads = [node for node in order if node.op == "read"]
    return tuple(
        sweep.by_operand([node for node in reads if node.data[0] == operand], width)
        for operand, width in widths.items()
    )


def _combined(terms: Terms) -> Node:
    result = ZERO
    # Those that need no product come first, to start the chain.
    for vector, weight in sorted(terms.items(), key=lambda term: term[1] is not ONE):
        result = fma(vector, weight, result)
    return result


def _sum(node: Node, width: int) -> Node:
    return total(node) if node.rank == VECTOR else node * width


class _ReverseSweep:
    def __init__(self, order: Sequence[Node], operands: Collection[int]) -> None:
        self.numbers: dict[Node, Node] = {}
        self.vectors: dict[Node, Terms] = defaultdict(dict)
        self.active: set[Node] = set()  # the nodes that follow a wanted operand
        for node in order:
            if node.op == "read":
                follows = node.data[0] in operands
            else:
                follows = (node.op in RULES or node.op == "sum") and any(
                    arg in self.active for arg in node.args
                )
            if follows:
                self.active.add(node)

    def seed(self, result: Row, seed: Row) -> None:
        for first, (node, width) in placed(result):
            part = columns(seed, first, first + width)
            if node.rank == VECTOR:
                self._add_term(node, part[0].node, ONE)
            else:
                self._add(node, summed(part))

    def pass_on(self, node: Node) -> None:
        if node in self.vectors:
            self._pass_vector(node, self.vectors.pop(node))
        elif node in self.numbers and node.op == "sum":
            self._add_term(node.args[0], ONE, self.numbers[node])
        elif node in self.numbers:
            for arg, g in zip(node.args, RULES[node.op](self.numbers[node], node, *node.args)):
                if g is not None:
                    self._add(arg, g)

    def by_operand(self, reads: Sequence[Node], width: int) -> Row:
        """The gradient by a whole row, from those by the parts of it that were read."""
        row: Row = (Piece(ZERO, width),)
        for node in reads:
            g = _combined(self.vectors[node]) if node.rank == VECTOR else self.numbers.get(node)
            start = node.data[1]
            around = [(ZERO, start), (g or ZERO, node.width), (ZERO, width - start - node.width)]
            row = each(Node.__add__, row, tuple(Piece(*piece) for piece in around if piece[1]))
        return row

    def _pass_vector(self, node: Node, terms: Terms) -> None:
        if node.op == "neg":
            self._add_terms(node.args[0], terms, -ONE, node.width)
        elif node.op == "add":
            for arg in node.args:
                self._add_terms(arg, terms, ONE, node.width)
        elif node.op in ("mul", "fma"):
            vector, other, *summand = node.args  # a number comes second
            if other in self.active or other.rank == VECTOR:
                terms = _as_one_term(terms)
            for arg in summand:
                self._add_terms(arg, terms, ONE, node.width)
            self._add_terms(vector, terms, other, node.width)
            self._add_terms(other, terms, vector, node.width)
        else:
            for arg, g in zip(node.args, RULES[node.op](_combined(terms), node, *node.args)):
                if g is not None:
                    self._add_terms(arg, {g: ONE}, ONE, node.width)

    def _add_terms(self, node: Node, terms: Terms, factor: Node, width: int) -> None:
        """Add ``factor`` times the terms, and for a number their sum over ``width`` coordinates."""
        if node not in self.active:
            return
        for vector, weight in terms.items():
            if factor.rank == VECTOR:
                vector = vector * factor
            else:
                weight = weight * factor
            if node.rank == VECTOR:
                self._add_term(node, vector, weight)
            else:
                self._add(node, weight * _sum(vector, width))

    def _add_term(self, node: Node, vector: Node, weight: Node) -> None:
        if node in self.active:
            if vector.op == "neg":
                vector, weight = vector.args[0], -weight
            terms = self.vectors[node]
            terms[vector] = terms.get(vector, ZERO) + weight

    def _add(self, node: Node, g: Node) -> None:
        if node in self.active:
            self.numbers[node] = self.numbers.get(node, ZERO) + g


def _as_one_term(terms: Terms) -> Terms:
    return terms if len(terms) == 1 else {_combined(terms): ONE}
