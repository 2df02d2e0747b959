"""Write a row program as one LLVM function, ``kernel(first task, last task, context)``.

It takes a block of rows at a time, and keeps each of their numbers in one vector, a row a lane. A
pass over the coordinates has either those in the lanes, or again the rows. Both add coordinate j
to the partial sum j mod 8, and then add neighbours, so that they agree bit for bit.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..launch import Grid
from ..program.nodes import CONSTANT, VECTOR, Node, ordered
from ..program.program import Program
from ..program.schedule import Pass, Schedule, Store, worth_keeping
from .access import Block, BufferAccess, CpuBuffer
from .ir import ELEMENTS, IrBuilder, constant, vector

PARTS = 8
_LINE = 64  # bytes
_MOST_KEPT_BYTES = 1 << 22
_CACHED_BYTES = 1 << 14


class CpuSignature(NamedTuple):
    """What a kernel is compiled for. The buffers are the operands', and then the results'."""

    buffers: tuple[CpuBuffer, ...]
    lanes: int
    rows_in_lanes: bool


_GRID = *Grid._fields, "outer_axes"
"""The words of a context after its addresses.

They are followed by three strides in bytes for each buffer: of a row, a column and a task. Last
come the outer axes that lead from run to run, fastest first, each as its size and its strides.
"""


def write(program: Program, signature: CpuSignature, name: str) -> str:
    return _Writer(program.schedule, signature, len(program.written)).function(name)


class _Writer:
    def __init__(self, plan: Schedule, signature: CpuSignature, results: int) -> None:
        self.code, self.plan, self.signature = IrBuilder(), plan, signature
        self.first_result, self.lanes = len(signature.buffers) - results, signature.lanes
        self.numbers: dict[Node, str] = {}  # a row a lane
        self.spilled: dict[Node, str] = {}  # where a pass finds each row's own number
        self.written: set[Node] = set()  # of the kept vectors
        self.kept, self.kept_bytes = self._places_to_keep()

    def _places_to_keep(self) -> tuple[dict[Node, int], int]:
        def size(width: int) -> int:
            return self.lanes * -(-width // PARTS) * PARTS * 8

        widest = max([pass_.width for pass_ in self.plan.passes()], default=0)
        least_cost = 5 if size(widest) <= _CACHED_BYTES else 8
        places, used = {}, 0
        for node in worth_keeping(self.plan, least_cost, 5 if self.signature.rows_in_lanes else 1):
            if used + size(node.width) <= _MOST_KEPT_BYTES:
                places[node], used = used, used + size(node.width) + _LINE
        return places, used

    def function(self, name: str) -> str:
        code, count = self.code, len(self.signature.buffers)
        fixed = count + len(_GRID)
        words = [code.load("i64", code.at("%context", k, 8)) for k in range(fixed + 3 * count)]
        self.addresses = [code.let(f"inttoptr i64 {word} to i8*") for word in words[:count]]
        self.grid = dict(zip(_GRID, words[count:]))
        self.strides = [words[fixed + 3 * k : fixed + 3 * k + 3] for k in range(count)]
        self.outer_axes = code.at("%context", len(words), 8)
        for node in self.plan.shared:
            self.numbers[node] = self._shared(node)
        if self.kept:
            memory = code.call("i8*", "malloc", ("i64", str(self.kept_bytes + _LINE)))
            start = code.integer("sub", 0, code.let(f"ptrtoint i8* {memory} to i64"))
            self.memory = code.at(memory, code.integer("and", start, _LINE - 1))
        code.loop("%first", "%last", 1, self._task)
        if self.kept:
            code.call("void", "free", ("i8*", memory))
        return code.text(name, "i64 %first, i64 %last, i8* %context")

    def _shared(self, node: Node) -> str:
        if node.op != "read":
            return self._computed(node, self.lanes, self.numbers)
        code, dtype = self.code, self.signature.buffers[node.data[0]].dtype
        address = code.at(self.addresses[node.data[0]], node.data[1], self.strides[node.data[0]][1])
        value = code.load(ELEMENTS[dtype], address)
        return code.widened(self.lanes, code.splat(self.lanes, value, ELEMENTS[dtype]), dtype)

    def _computed(self, node: Node, lanes: int, values: dict[Node, str]) -> str:
        if not node.args:
            return constant(lanes, node.data, "i1" if node.is_truth() else "double")
        return self.code.primitive(node.op, lanes, *[values[arg] for arg in node.args])

    def _task(self, task: str) -> None:
        code, span = self.code, self.grid["blocks_in_task"]
        starts = [code.at(x, task, strides[2]) for x, strides in zip(self.addresses, self.strides)]
        first = code.integer("mul", task, span)
        last = code.integer("min", code.integer("add", first, span), self.grid["blocks"])
        code.loop(first, last, 1, lambda block: self._block(block, starts))

    def _block(self, block: str, starts: Sequence[str]) -> None:
        code, grid = self.code, self.grid
        row = code.integer("mul", code.integer("urem", block, grid["blocks_in_run"]), self.lanes)
        self.count = code.integer("min", code.integer("sub", grid["run"], row), self.lanes)

        def along_axis(axis: str, run: str, *addresses: str) -> list[str]:
            words = code.at(self.outer_axes, axis, 8 * (1 + len(addresses)))
            size, *strides = (
                code.load("i64", code.at(words, k, 8)) for k in range(1 + len(starts))
            )
            index = code.integer("urem", run, size)
            moved = [code.at(address, index, stride) for address, stride in zip(addresses, strides)]
            return [code.integer("udiv", run, size), *moved]

        carried = [("i64", code.integer("udiv", block, grid["blocks_in_run"]))]
        carried += [("i8*", code.at(x, row, steps[0])) for x, steps in zip(starts, self.strides)]
        _, *firsts = code.loop(0, grid["outer_axes"], 1, along_axis, carried)
        self.tensors = [
            BufferAccess(code, buffer, Block(self.lanes, self.count), first, strides)
            for buffer, first, strides in zip(self.signature.buffers, firsts, self.strides)
        ]
        for stage in self.plan.stages:
            for pass_ in stage.passes:
                (self._down_columns if self.signature.rows_in_lanes else self._along_rows)(pass_)
            self._read_numbers([node for node in stage.numbers if node.op == "read"])
            for node in stage.numbers:
                if node.args:
                    self.numbers[node] = self._computed(node, self.lanes, self.numbers)
        self._write_numbers(self.plan.stores)

    def _read_numbers(self, reads: Sequence[Node]) -> None:
        whole: dict[int, list[str]] = {}
        for node in reads:
            operand, column = node.data
            tensor = self.tensors[operand]
            if tensor.is_narrow() and operand not in whole:
                whole[operand] = tensor.read_columns(0, tensor.buffer.width)
            found = whole[operand][column:] if operand in whole else tensor.read_columns(column)
            self.numbers[node] = found[0]

    def _write_numbers(self, stores: Sequence[Store]) -> None:
        results: dict[int, dict[int, str]] = defaultdict(dict)
        for result, column, node in stores:
            results[result][column] = self.numbers[node]
        for result, columns in results.items():
            tensor = self.tensors[self.first_result + result]
            if tensor.is_narrow() and len(columns) == tensor.buffer.width:
                tensor.write_columns(0, list(columns.values()))
            else:
                for column, value in columns.items():
                    tensor.write_columns(column, [value])

    # Passes over the coordinates.

    def _needed(self, pass_: Pass) -> list[Node]:
        return ordered(pass_.vectors(), lambda x: x.rank == VECTOR and x not in self.written)

    def _to_prefetch(self, pass_: Pass) -> list[BufferAccess]:
        """While a pass computes, memory would idle. So each fetches a share of the next block."""
        passes = self.plan.passes()
        streamed = [tensor for tensor in self.tensors if tensor.buffer.streamed]
        return streamed[passes.index(pass_) :: len(passes)]

    def _step(
        self,
        pass_: Pass,
        lanes: int,
        values: dict[Node, str],
        read: Callable[[BufferAccess, int], str],
        write: Callable[[BufferAccess, int, str], None],
        kept_at: str,
        sums: Sequence[str],
    ) -> list[str]:
        """The work on one vector of coordinates, given the numbers. It returns the new sums."""
        code, values = self.code, dict(values)
        for node in self._needed(pass_):
            if node in self.written:
                values[node] = code.load(vector(lanes), code.at(kept_at, self.kept[node]))
            elif node.rank == VECTOR:
                if node.op == "read":
                    values[node] = read(self.tensors[node.data[0]], node.data[1])
                else:
                    values[node] = self._computed(node, lanes, values)
                if node in self.kept:
                    code.store(vector(lanes), values[node], code.at(kept_at, self.kept[node]))
        for result, column, node in pass_.stores:
            write(self.tensors[self.first_result + result], column, values[node])
        terms = [node.args[0] for node in pass_.sums]
        return [
            code.primitive("fma", lanes, *[values[factor] for factor in term.args], partial)
            if term.op == "mul"
            else code.primitive("add", lanes, values[term], partial)
            for term, partial in zip(terms, sums)
        ]

    def _along_rows(self, pass_: Pass) -> None:
        """Coordinates in the lanes."""
        code, whole = self.code, pass_.width // PARTS * PARTS
        needed, kind = self._needed(pass_), vector(PARTS)
        numbers = [node for node in needed if node.rank < VECTOR]
        for node in numbers:
            self._spill(node)
        partials = code.scratch(max(1, len(pass_.sums)) * self.lanes * _LINE)

        def one_row(row: str) -> None:
            values = {node: self._of_row(node, row) for node in numbers}
            starts = {tensor: tensor.row(row) for tensor in self.tensors}
            kept = self.kept and code.at(self.memory, row, -(-pass_.width // PARTS) * _LINE)

            def stretch(j: str, *sums: str, count: int = PARTS) -> list[str]:
                def read(tensor: BufferAccess, column: int) -> str:
                    place = code.integer("add", j, column)
                    return tensor.read_stretch(starts[tensor], place, count, PARTS)

                def write(tensor: BufferAccess, column: int, value: str) -> None:
                    place = code.integer("add", j, column)
                    tensor.write_stretch(starts[tensor], place, count, PARTS, value)

                for tensor in self._to_prefetch(pass_):
                    tensor.prefetch(starts[tensor], j)
                kept_at = code.at(kept, j, 8) if kept else ""
                return self._step(pass_, PARTS, values, read, write, kept_at, sums)

            sums = ["zeroinitializer"] * len(pass_.sums)
            if whole:
                sums = code.loop(0, whole, PARTS, stretch, [(kind, zero) for zero in sums])
            if tail := pass_.width - whole:
                picks = [lane if lane < tail else PARTS + lane for lane in range(PARTS)]
                more = stretch(str(whole), *sums, count=tail)
                sums = [code.shuffle(kind, new, picks, old) for new, old in zip(more, sums)]
            for k, value in enumerate(sums):
                code.store(
                    kind, value, code.at(code.at(partials, row, _LINE), k, self.lanes * _LINE)
                )

        def add_parts(group: str) -> None:
            square = code.load(vector(PARTS * PARTS), code.at(partials, group, PARTS * _LINE))
            code.store(
                kind,
                code.pairwise_sums(square, PARTS * PARTS, PARTS),
                code.at(totals, group, _LINE),
            )

        code.loop(0, self.count, 1, one_row)
        self.written.update(node for node in needed if node in self.kept)
        if pass_.sums:
            totals = code.scratch(len(pass_.sums) * self.lanes * 8)
            code.loop(0, len(pass_.sums) * self.lanes // PARTS, 1, add_parts)
            for k, node in enumerate(pass_.sums):
                self.spilled[node] = code.at(totals, k, self.lanes * 8)
                self.numbers[node] = code.load(vector(self.lanes), self.spilled[node])

    def _spill(self, node: Node) -> None:
        code, value = self.code, self.numbers[node]
        if node not in self.spilled and (node.rank > CONSTANT or node.args):
            if node.is_truth():
                value = code.primitive(
                    "where", self.lanes, value, *(constant(self.lanes, x) for x in (1, 0))
                )
            self.spilled[node] = code.scratch(self.lanes * 8)
            code.store(vector(self.lanes), value, self.spilled[node])

    def _of_row(self, node: Node, row: str) -> str:
        code = self.code
        if node not in self.spilled:
            return self._computed(node, PARTS, {})
        value = code.splat(PARTS, code.load("double", code.at(self.spilled[node], row, 8)))
        return code.primitive("lt", PARTS, constant(PARTS, 0), value) if node.is_truth() else value

    def _down_columns(self, pass_: Pass) -> None:
        """Rows in the lanes."""
        code, kind, size = self.code, vector(self.lanes), self.lanes * 8
        needed = self._needed(pass_)
        partials = code.scratch(max(1, len(pass_.sums)) * PARTS * size)

        def one_column(j: str, *sums: str) -> list[str]:
            def read(tensor: BufferAccess, column: int) -> str:
                return tensor.read_columns(code.integer("add", j, column))[0]

            def write(tensor: BufferAccess, column: int, value: str) -> None:
                tensor.write_columns(code.integer("add", j, column), [value])

            for tensor in self._to_prefetch(pass_):
                tensor.prefetch(tensor.first, j)
            kept_at = code.at(self.memory, j, size) if self.kept else ""
            return self._step(pass_, self.lanes, self.numbers, read, write, kept_at, sums)

        def one_part(part: str) -> None:
            zeros = [(kind, "zeroinitializer")] * len(pass_.sums)
            for k, value in enumerate(code.loop(part, pass_.width, PARTS, one_column, zeros)):
                code.store(kind, value, code.at(code.at(partials, part, size), k, PARTS * size))

        code.loop(0, PARTS, 1, one_part)
        self.written.update(node for node in needed if node in self.kept)
        for k, node in enumerate(pass_.sums):
            parts = [code.load(kind, code.at(partials, k * PARTS + j, size)) for j in range(PARTS)]
            while len(parts) > 1:
                parts = [
                    code.primitive("add", self.lanes, *two) for two in zip(parts[::2], parts[1::2])
                ]
            self.numbers[node] = parts[0]
