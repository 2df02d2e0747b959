"""The order of a row program's work: passes over the coordinates, with numbers between them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .nodes import NUMBER, VECTOR, Node, ordered
from .rows import Row, nodes_of, placed


class Store(NamedTuple):
    result: int
    column: int
    node: Node


class Pass(NamedTuple):
    """One loop over ``width`` coordinates."""

    width: int
    sums: list[Node]
    stores: list[Store]

    def vectors(self) -> list[Node]:
        """What it adds up and writes. A product's factors are added by one fused step."""
        summed = [node.args[0] for node in self.sums]
        factors = [x for node in summed for x in (node.args if node.op == "mul" else [node])]
        return factors + [store.node for store in self.stores]


class Stage(NamedTuple):
    passes: list[Pass]
    numbers: list[Node]  # those that can follow, in order


class Schedule(NamedTuple):
    shared: list[Node]  # the same for all rows
    stages: list[Stage]
    stores: list[Store]  # of single numbers

    def passes(self) -> list[Pass]:
        return [pass_ for stage in self.stages for pass_ in stage.passes]


def schedule(rows: Sequence[Row]) -> Schedule:
    """A node's stage is the number of sums that must come before it, one after another."""
    order, levels = ordered(nodes_of(rows)), dict[Node, int]()
    for node in order:
        levels[node] = max([levels[arg] for arg in node.args], default=0) + (node.op == "sum")
    passes: list[dict[int, Pass]] = [{} for _ in range(max(levels.values()) + 2)]
    numbers, stores = defaultdict(list), list[Store]()

    def pass_at(level: int, width: int) -> Pass:
        return passes[level].setdefault(width, Pass(width, [], []))

    for node in order:
        if node.op == "sum":
            pass_at(levels[node], node.args[0].width).sums.append(node)
        elif node.rank == NUMBER:
            numbers[levels[node]].append(node)
    # Results are written last, so that one may take the place of an operand.
    for result, row in enumerate(rows):
        for column, (node, width) in placed(row):
            store = Store(result, column, node)
            (stores if width == 1 else pass_at(-1, width).stores).append(store)
    stages = [Stage([*by_width.values()], numbers[k]) for k, by_width in enumerate(passes)]
    return Schedule([node for node in order if node.rank < NUMBER], stages, stores)


def can_overwrite(plan: Schedule, count: int) -> bool:
    """Whether the results may replace the first operands: no pass reads what another writes."""
    for pass_ in plan.stages[-1].passes:
        written = {(store.result, store.column) for store in pass_.stores}
        for node in ordered(pass_.vectors(), lambda node: node.rank == VECTOR):
            replaced = node.op == "read" and node.rank == VECTOR and node.data[0] < count
            if replaced and node.data not in written:
                return False
    return True


def worth_keeping(plan: Schedule, least_cost: int, read_cost: int) -> list[Node]:
    """The vectors that later passes had better look up than compute again."""
    first: dict[Node, int] = {}
    later: set[Node] = set()
    for place, pass_ in enumerate(plan.passes()):
        for node in ordered(pass_.vectors(), lambda x: x.rank == VECTOR and x not in first):
            if node.rank == VECTOR and first.setdefault(node, place) < place:
                later.add(node)
    kept: dict[Node, None] = {}
    for node in first:
        if node in later and not node.is_truth():
            work = ordered([node], lambda x: x.rank == VECTOR and x not in kept)
            fresh = [x for x in work if x.rank == VECTOR and x not in kept and x.op != "neg"]
            if sum(read_cost if x.op == "read" else 1 for x in fresh) >= least_cost:
                kept[node] = None
    return list(kept)
