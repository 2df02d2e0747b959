"""A program with sums over all rows, cut into row programs with those sums between them.

``across`` is such a sum, and ``spread`` hands a value that has no rows to every row. Each is the
other's derivative, so the gradient is a program of the same kind. No step computes a sum over the
coordinates or an elementary function that an earlier one has, in either pass.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import torch

from .elementary import EXPANSIONS
from .lowering import Digits, value_alone
from .nodes import VECTOR, Node, make, ordered, read, rebuilt
from .program import NO_ROWS, Program, TensorSpec
from .rows import Piece, Row, nodes_of, placed, rewritten

Results = dict[int, tuple[Row, TensorSpec]]
"""Some of a program's results, by their places."""

# The values that steps hand on, as wide as their nodes make them.
_HOISTED = TensorSpec(torch.float64, 0, True)
_TOTALS = _HOISTED._replace(like=NO_ROWS)
_ROW_NUMBERS = _HOISTED._replace(by_column=True)


class Segment(NamedTuple):
    """A run's values are its operands, and then all that its steps give besides results."""

    program: Program
    values: list[int]  # its operands
    results: list[int]  # which the program's first results are; any others are further values


def with_spreads(rows: Sequence[Row], shared: Collection[int]) -> tuple[list[Row], list[bool]]:
    """Mark where values without rows meet the rows, and say which results have none."""
    rowless: set[Node] = set()

    def spread(node: Node) -> Node:
        is_number = node.op != "constant" and not node.is_truth()
        return make("spread", node) if is_number and node in rowless else node

    def rule(node: Node, args: list[Node]) -> Node:
        stays = node.data[0] in shared if node.op == "read" else rowless.issuperset(args)
        if node.op == "across" or not stays:
            args = [spread(arg) for arg in args]
        new = rebuilt(node, args)
        if node.op == "across" or stays:
            rowless.add(new)
        return new

    marked = rewritten(rows, rule)
    without = [rowless.issuperset(nodes_of([row])) for row in marked]
    return [
        row if none else tuple(Piece(spread(node), width) for node, width in row)
        for row, none in zip(marked, without)
    ], without


class BatchProgram(Program):
    """``shared`` are the operands without rows, and ``rowless`` says so of each result.

    ``known`` gives the read of each node that an operand already holds.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        operands: Sequence[TensorSpec],
        results: Sequence[TensorSpec],
        digits: Digits,
        shared: Collection[int],
        rowless: Sequence[bool],
        known: Mapping[Node, Node] | None = None,
    ) -> None:
        results = [spec._replace(alias=None) for spec in results]
        super().__init__(rows, operands, results, digits)
        self.rowless, self.partition = rowless, _Partition(operands, shared, known or {}, digits)
        self.partition.finish(rewritten(self.rows, _plain_value), results, rowless)
        self.kept = self.partition.values[len(operands) :]

    @cached_property
    def unread(self) -> Sequence[int]:
        return []

    def _derived(
        self,
        rows: Sequence[Row],
        operands: list[TensorSpec],
        results: list[TensorSpec],
        used: Sequence[int],
    ) -> Program:
        seeds = enumerate(used, len(operands) - len(used))
        shared = self.partition.shared | {k for k, result in seeds if self.rowless[result]}
        rowless = [spec.like in shared for spec in results]
        known = self.partition.known
        return BatchProgram(rows, operands, results, self.digits, shared, rowless, known)

    def _has_no_rows(self, result: int) -> bool:
        return self.rowless[result]


def _plain_value(node: Node, args: list[Node]) -> Node:
    return args[0] if node.op == "spread" else value_alone(node, args)


class _Partition:
    """The steps of a batch program, each a row program, and the values that they hand on."""

    def __init__(
        self,
        operands: Sequence[TensorSpec],
        shared: Collection[int],
        known: Mapping[Node, Node],
        digits: Digits,
    ) -> None:
        self.values, self.shared, self.known = list(operands), set(shared), dict(known)
        self.digits, self.steps = digits, list[Segment]()
        self._with_rows = [
            k for k, spec in enumerate(operands) if k not in shared and not spec.by_column
        ]
        self._rowless: set[Node] = set()

    def finish(
        self, rows: Sequence[Row], specs: Sequence[TensorSpec], rowless: Sequence[bool]
    ) -> None:
        levels: dict[Node, int] = {}
        for node in ordered(nodes_of(rows)):
            if self._has_no_rows(node):
                self._rowless.add(node)
            below = max([levels[arg] for arg in node.args], default=0)
            levels[node] = 0 if node in self.known else below + (node.op == "across")
        needed, last = self._unknown(nodes_of(rows)), max(levels.values())
        results = list(enumerate(zip(rows, specs)))
        with_rows = {k: result for k, result in results if not rowless[k]}
        without = {k: (row, spec._replace(like=None)) for k, (row, spec) in results if rowless[k]}
        roots = nodes_of([row for row, _ in with_rows.values()])
        across = [node for node in needed if node.op == "across"]
        hoisted = self._hoisted([*roots, *(node.args[0] for node in across)])
        for level in range(last):
            totals = [node for node in across if levels[node] == level + 1]
            sums = [node for node in needed if node.op == "sum" and levels[node] <= level]
            work = [node.args[0] for node in totals] + [n for n in sums if n not in self._rowless]
            if self._hoisted(work):  # then one step serves the later ones too
                self._once({}, [node for node in hoisted if levels[node] <= level], work)
            self._over_rows({}, totals, work)
        if without or self._hoisted(roots):
            self._once(without, [], roots)
        if with_rows:
            self._over_rows(with_rows, [], roots)

    def _has_no_rows(self, node: Node) -> bool:
        if node.op == "read":
            return node.data[0] in self.shared
        return node.op == "across" or self._rowless.issuperset(node.args)

    def _unknown(self, roots: Sequence[Node]) -> list[Node]:
        order = ordered(roots, lambda node: node not in self.known)
        return [node for node in order if node not in self.known]

    def _hoisted(self, roots: Sequence[Node]) -> list[Node]:
        """What the rows would otherwise each work out again, along the coordinates."""
        work = self._unknown(roots)
        used = {arg for node in work if node not in self._rowless for arg in node.args} | {*roots}
        return [
            node
            for node in work
            if node in self._rowless and not node.is_truth()
            if node.op == "sum" or (node.rank == VECTOR and node.args and node in used)
        ]

    def _once(self, results: Results, early: Sequence[Node], roots: Sequence[Node]) -> None:
        nodes = [n for n in dict.fromkeys([*self._hoisted(roots), *early]) if n not in self.known]
        self._step(results, [(nodes, nodes, _HOISTED)] if nodes else [], [])

    def _over_rows(self, results: Results, totals: Sequence[Node], roots: Sequence[Node]) -> None:
        costly = [
            node
            for node in self._unknown(roots)
            if node not in self._rowless and node.rank != VECTOR
            if node.op == "sum" or node.op in EXPANSIONS
        ]
        groups = [
            (totals, [node.args[0] for node in totals], _TOTALS),
            (costly, costly, _ROW_NUMBERS),
        ]
        self._step(results, [group for group in groups if group[0]], self._with_rows)

    def _step(
        self,
        results: Results,
        groups: Sequence[tuple[Sequence[Node], Sequence[Node], TensorSpec]],
        values: Sequence[int],
    ) -> None:
        """Each group is some nodes, what to write for them side by side, and where."""
        rows = [row for row, _ in results.values()]
        rows += [tuple(Piece(node, node.width) for node in written) for _, written, _ in groups]
        used, new = list(values), dict[Node, Node]()
        for node in ordered(nodes_of(rows), lambda node: node not in self.known):
            source = self.known.get(node, node)
            if source.op == "read":
                value, column = source.data
                used += [value] * (value not in used)
                hoisted = value in self.shared and node.width == 1
                new[node] = read(used.index(value), column, node.width, hoisted)
            else:
                new[node] = rebuilt(node, [new[arg] for arg in node.args])
        used = used or [min(self.shared)]
        specs = [
            p if p.like is None else p._replace(like=used.index(p.like))
            for _, p in results.values()
        ]
        for (nodes, _, spec), row in zip(groups, rows[len(results) :]):
            specs.append(spec._replace(width=sum(piece.width for piece in row)))
            for node, (column, piece) in zip(nodes, placed(row)):
                self.known[node] = read(len(self.values), column, piece.width)
            if not spec.by_column:
                self.shared.add(len(self.values))
            self.values.append(specs[-1])
        rows = [tuple(Piece(new[node], width) for node, width in row) for row in rows]
        program = Program(rows, [self.values[k] for k in used], specs, self.digits)
        self.steps.append(Segment(program, used, list(results)))
