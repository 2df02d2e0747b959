"""Write a row program as the source of one Triton kernel, of which each instance does one task.

It takes a block of rows at a time. Numbers are a column of that height, and a pass is a loop over
tiles of coordinates. The width alone decides a tile's, and its partial sums are added in pairs, so
a row's result does not depend on how the compiler deals the tile out to threads.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import torch

from ..launch import Grid
from ..program.elementary import LIBRARY
from ..program.nodes import VECTOR, Node, ordered
from ..program.program import Program
from ..program.schedule import Pass

_WHOLE = 2.0**52  # added to it, a small whole number stands in the last bits
_BITS, _FLOAT = ".to(tl.int64, bitcast=True)", ".to(tl.float64, bitcast=True)"
_SIZE = "tl.abs({0})"
_ROUNDED = f"tl.where({_SIZE} < {_WHOLE}, {_SIZE} + {_WHOLE} - {_WHOLE}, {_SIZE})"
_PRIMITIVES = {
    "add": "{0} + {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "{0} * -1.0",  # Triton's own is 0 - x, which has no -0
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "not": "{0} == 0",
    "where": "tl.where({0}, {1}, {2})",
    "fma": "tl.fma({0}, {1}, {2})",
    "copysign": f"({_SIZE}{_BITS} | ({{1}}{_BITS} >> 63 << 63)){_FLOAT}",
    "round": f"({_ROUNDED}{_BITS} | ({{0}}{_BITS} >> 63 << 63)){_FLOAT}",
    "pow2": f"(({{0}} + 1023.0 + {_WHOLE}){_BITS} << 52){_FLOAT}",
    "exponent": f"(({_SIZE}{_BITS} >> 52) - 1023).to(tl.float64)",
    **{name: f"libdevice.{name}({{0}})" for name in LIBRARY},
    **{name: f"tl.{name}({{0}})" for name in ("abs", "sqrt", "floor", "sin", "cos", "erf")},
    "pow": "libdevice.pow({0}, {1})",
}
"""A Python number in Triton is a float32, so these hold only such as it keeps exactly."""


class GpuBuffer(NamedTuple):
    """All that a kernel is written for about a tensor. Its strides come with each call."""

    dtype: torch.dtype
    on_host: bool = False  # whether it is one number, which comes as the bits of a float64
    adds: bool = False  # whether rows that share a place are added to it, in float64
    repeated: bool = False  # whether all rows of a block add to one place
    fresh: bool = False  # whether all rows of a task do, so that it needs no zeros to start from


class GpuSignature(NamedTuple):
    """The buffers are the operands', and then the results'."""

    buffers: tuple[GpuBuffer, ...]
    outer_axes: int
    rows: int  # of a block
    overwrites: bool

    def sizes(self) -> list[str]:
        """The first arguments."""
        return [*Grid._fields, *(f"size{axis}" for axis in range(self.outer_axes))]

    def strides(self, k: int) -> list[str]:
        """The arguments after the tensor of buffer k. Those of all buffers follow the sizes."""
        names = ["column", "task", "row", *(f"axis{axis}_" for axis in range(self.outer_axes))]
        return [] if self.buffers[k].on_host else [f"{name}{k}" for name in names]

    def numbers(self) -> list[str]:
        """The arguments for whose values nothing should be compiled anew."""
        return self.sizes() + [f"x{k}" for k, buffer in enumerate(self.buffers) if buffer.on_host]


def tile_width(width: int) -> int:
    """Every thread of a row works out all its numbers, so a short row gets few."""
    return 8 if width <= 128 else 32


def write(program: Program, signature: GpuSignature) -> str:
    return "\n".join(_Writer(program, signature).lines) + "\n"


def _constant(node: Node) -> str:
    if node.is_truth():
        return f"tl.full((), {int(node.data)}, tl.int1)"
    (bits,) = struct.unpack("q", struct.pack("d", node.data))
    return f"tl.full((), {bits}, tl.int64){_FLOAT}"


class _Writer:
    def __init__(self, program: Program, signature: GpuSignature) -> None:
        self.signature, self.first_result = signature, len(program.operands)
        self.lines, self.depth, self.names = list[str](), 0, count()
        self.numbers: dict[Node, str] = {}
        arguments = signature.sizes()
        for k in range(len(signature.buffers)):
            arguments += [f"x{k}", *signature.strides(k)]
        typed = [name + ": tl.int64" * (name in signature.numbers()) for name in arguments]
        with self.block(f"def kernel({', '.join(typed)})"):
            self.line("task = tl.program_id(0).to(tl.int64)")
            for node in program.schedule.shared:
                self.numbers[node] = self._shared(node)
            if any(buffer.adds for buffer in signature.buffers):
                self.line("first = task * blocks_in_task")
                self.line("last = tl.minimum(first + blocks_in_task, blocks)")
                with self.block("for block in range(first, last)"):
                    self._rows(program, "block")
            else:
                self._rows(program, "task")

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def let(self, expression: str) -> str:
        name = f"v{next(self.names)}"
        self.line(f"{name} = {expression}")
        return name

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head}:")
        self.depth += 1
        yield
        self.depth -= 1

    def _shared(self, node: Node) -> str:
        if node.op != "read":
            return self._computed(node, self.numbers)
        k, column = node.data
        if self.signature.buffers[k].on_host:
            return self.let(f"x{k}.to(tl.int64){_FLOAT}")
        return self._widened(k, f"tl.load(x{k} + tl.full((), {column}, tl.int64) * column{k})")

    def _computed(self, node: Node, values: dict[Node, str]) -> str:
        if not node.args:
            return self.let(_constant(node))
        return self.let(_PRIMITIVES[node.op].format(*[values[arg] for arg in node.args]))

    def _rows(self, program: Program, block: str) -> None:
        signature, rows = self.signature, self.signature.rows
        self.line(f"top = {block} % blocks_in_run * {rows}")
        self.line(f"row = top + tl.arange(0, {rows})[:, None]")
        self.line("real = row < run")
        run, indices = f"{block} // blocks_in_run", []
        for axis in range(signature.outer_axes):
            run = self.let(run)
            indices.append(self.let(f"{run} % size{axis}"))
            run = f"{run} // size{axis}"
        for k, buffer in enumerate(signature.buffers):
            if not buffer.on_host:
                steps = [f"{index} * axis{axis}_{k}" for axis, index in enumerate(indices)]
                steps += [f"task * task{k}"] * buffer.adds
                steps += [f"row * row{k}"] * (not buffer.repeated)
                self.line(f"at{k} = x{k} + ({' + '.join(steps)})")
        for stage in program.schedule.stages:
            for pass_ in stage.passes:
                self._pass(pass_)
            for node in stage.numbers:
                self.numbers[node] = self._number(node)
        if signature.overwrites:
            self.line("tl.debug_barrier()")
        for result, column, node in program.schedule.stores:
            self._write(result, f"tl.full((1, 1), {column}, tl.int64)", None, self.numbers[node])

    def _number(self, node: Node) -> str:
        if node.op != "read":
            return self._computed(node, self.numbers)
        if self.signature.buffers[node.data[0]].on_host:
            return self._shared(node)
        return self._read(node.data[0], f"tl.full((), {node.data[1]}, tl.int64)", "real")

    def _pass(self, pass_: Pass) -> None:
        rows, wide = self.signature.rows, tile_width(pass_.width)
        sums = [self.let(f"tl.full(({rows}, {wide}), 0, tl.float64)") for _ in pass_.sums]
        values, start = dict(self.numbers), f"j{next(self.names)}"
        with self.block(f"for {start} in range(0, {pass_.width}, {wide})"):
            j = self.let(f"({start} + tl.arange(0, {wide})[None, :]).to(tl.int64)")
            inside = self.let(f"{j} < {pass_.width}")
            mask = self.let(f"real & {inside}")
            for node in ordered(pass_.vectors(), lambda node: node.rank == VECTOR):
                if node.op == "read" and node.rank == VECTOR:
                    values[node] = self._read(node.data[0], f"({j} + {node.data[1]})", mask)
                elif node.rank == VECTOR:
                    values[node] = self._computed(node, values)
            for total, (term,) in zip(sums, (node.args for node in pass_.sums)):
                op, args = ("fma", term.args) if term.op == "mul" else ("add", [term])
                more = _PRIMITIVES[op].format(*[values[arg] for arg in args], total)
                more = f"tl.where({inside}, {more}, {total})" if pass_.width % wide else more
                self.line(f"{total} = {more}")
            if pass_.stores and self.signature.overwrites:
                self.line("tl.debug_barrier()")
            for result, column, node in pass_.stores:
                self._write(result, f"({j} + {column})", inside, values[node])
        for node, total in zip(pass_.sums, sums):
            for half in _halves(wide):
                total = self.let(f"tl.sum(tl.reshape({total}, ({rows}, {half}, 2)), 2)")
            self.numbers[node] = total

    def _read(self, k: int, column: str, mask: str) -> str:
        return self._widened(k, f"tl.load(at{k} + {column} * column{k}, {mask})")

    def _write(self, result: int, column: str, inside: str | None, value: str) -> None:
        k = self.first_result + result
        buffer, mask = self.signature.buffers[k], f"real & {inside}" if inside else "real"
        place = self.let(f"at{k} + {column} * column{k}")
        if buffer.repeated:
            value = self.let(f"tl.sum(tl.where({mask}, {value}, 0.0), 0)[None, :]")
            mask = inside or "tl.full((1, 1), 1, tl.int1)"
        if buffer.adds:
            known = f"{mask} & (block > first)" if buffer.fresh else mask
            value = self.let(f"tl.load({place}, {known}, 0.0) + {value}")
            self.line("tl.debug_barrier()")  # several threads may hold one place
        self.line(f"tl.store({place}, {self._rounded(value, buffer.dtype)}, {mask})")
        if buffer.adds:
            self.line("tl.debug_barrier()")

    def _widened(self, k: int, value: str) -> str:
        dtype = self.signature.buffers[k].dtype
        if dtype == torch.bfloat16:
            bits = f"{value}.to(tl.int16, bitcast=True).to(tl.int32) << 16"
            value = f"({bits}).to(tl.float32, bitcast=True)"
        value = f"({value} != 0)" if dtype == torch.bool else value
        return self.let(f"{value}.to(tl.float64)")

    def _rounded(self, value: str, dtype: torch.dtype) -> str:
        if dtype == torch.bool:
            return f"{value} != 0"
        if dtype not in (torch.float16, torch.bfloat16):
            return f"{value}.to(tl.{str(dtype).removeprefix('torch.')})"
        # As on the CPU, the way leads through float32, with a last bit that notes all dropped ones.
        bits, dropped = self.let(value + _BITS), (1 << 40) - 1
        bits = self.let(f"({bits} | (({bits} & {dropped}) + {dropped})) >> 40 << 40")
        single = self.let(f"{bits}{_FLOAT}.to(tl.float32)")
        if dtype == torch.float16:
            return f"{single}.to(tl.float16)"
        bits = self.let(f"{single}.to(tl.int32, bitcast=True)")
        short = f"tl.where({value} == {value}, ({bits} + 32767 + ({bits} >> 16 & 1)) >> 16, 32704)"
        return f"{short}.to(tl.int16).to(tl.bfloat16, bitcast=True)"


def _halves(width: int) -> Sequence[int]:
    return [width >> k for k in range(1, width.bit_length())]
