"""LLVM IR as text, in the syntax that all releases from 14 on read, and the primitives in it."""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import torch

from ..program.elementary import LIBRARY

Typed = tuple[str, str]
"""A type and a value."""

ELEMENTS = {
    torch.float64: "double",
    torch.float32: "float",
    torch.float16: "half",
    torch.bfloat16: "i16",
    torch.bool: "i8",
    torch.uint8: "i8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
}

_INSTRUCTIONS = {
    "add": "fadd",
    "mul": "fmul",
    "div": "fdiv",
    "neg": "fneg",
    "lt": "fcmp olt",
    "le": "fcmp ole",
    "eq": "fcmp oeq",
}
_INTRINSICS = {"abs": "fabs", "round": "rint"} | {
    name: name for name in ("fma", "sqrt", "floor", "copysign")
}
_WHOLE = 2.0**52  # added to it, a small whole number stands in the last bits


def vector(lanes: int, element: str = "double") -> str:
    return f"<{lanes} x {element}>"


@cache
def _constant(lanes: int, typed: str) -> str:
    return f"<{', '.join([typed] * lanes)}>"


def constant(lanes: int, value: float, element: str = "double") -> str:
    """A constant vector."""
    if element == "double":
        return _constant(lanes, f"double 0x{struct.pack('>d', value).hex()}")
    return _constant(lanes, f"{element} {int(value)}")


def indices(values: Iterable[int]) -> str:
    return f"<{', '.join(f'i32 {value}' for value in values)}>"


class IrBuilder:
    """The body of one function. Its methods write instructions, and return their results' names."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._allocations: list[str] = []
        self._declarations: dict[str, str] = {}
        self._block = "entry"

    def text(self, name: str, parameters: str) -> str:
        head = [*self._declarations.values(), f"define void @{name}({parameters}) nounwind {{"]
        return "\n".join([*head, "entry:", *self._allocations, *self._lines, "ret void", "}"])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def call(self, result: str, name: str, *args: Typed) -> str:
        types = ", ".join(kind for kind, _ in args)
        self._declarations[name] = f"declare {result} @{name}({types})"
        call = f"call {result} @{name}({', '.join(f'{kind} {value}' for kind, value in args)})"
        if result == "void":
            self.do(call)
            return ""
        return self.let(call)

    def loop(
        self,
        start: int | str,
        stop: int | str,
        step: int,
        body: Callable[..., Sequence[str] | None],
        carried: Sequence[Typed] = (),
    ) -> list[str]:
        """``body(index, *carried)`` returns the next carried values. The last ones come back."""
        name, before = f"loop{len(self._lines)}", self._block
        values = [f"%{name}.{place}" for place in range(len(carried) + 1)]
        self.do(f"br label %{name}")
        self._start(name)
        phis = len(self._lines)
        self._lines += [""] * len(values)
        more = self.let(f"icmp slt i64 {values[0]}, {stop}")
        self.do(f"br i1 {more}, label %{name}.body, label %{name}.end")
        self._start(f"{name}.body")
        changed = body(*values) or ()
        following = [self.let(f"add nsw i64 {values[0]}, {step}"), *changed]
        for place, (kind, first) in enumerate([("i64", str(start)), *carried]):
            self._lines[phis + place] = (
                f"{values[place]} = phi {kind} [{first}, %{before}], "
                f"[{following[place]}, %{self._block}]"
            )
        self.do(f"br label %{name}")
        self._start(f"{name}.end")
        return values[1:]

    def _start(self, block: str) -> None:
        self.do(f"{block}:")
        self._block = block

    # Whole numbers are i64, and addresses point to bytes.

    def integer(self, op: str, a: int | str, b: int | str) -> str:
        if op == "min":
            return self.let(f"select i1 {self.let(f'icmp slt i64 {a}, {b}')}, i64 {a}, i64 {b}")
        return self.let(f"{op} i64 {a}, {b}")

    def scratch(self, size: int) -> str:
        name = f"%scratch{len(self._allocations)}"
        self._allocations.append(f"{name} = alloca i8, i64 {size}, align 64")
        return name

    def at(self, address: str, index: int | str, stride: int | str = 1) -> str:
        if index == 0:
            return address
        return self.let(
            f"getelementptr i8, i8* {address}, i64 {self.integer('mul', index, stride)}"
        )

    def load(self, kind: str, address: str) -> str:
        return self.let(f"load {kind}, {self._pointer(kind, address)}, align 1")

    def store(self, kind: str, value: str, address: str) -> None:
        self.do(f"store {kind} {value}, {self._pointer(kind, address)}, align 1")

    def _pointer(self, kind: str, address: str) -> str:
        return f"{kind}* {self.let(f'bitcast i8* {address} to {kind}*')}"

    # Vectors.

    def shuffle(self, kind: str, a: str, picks: Sequence[int], b: str = "zeroinitializer") -> str:
        return self.let(
            f"shufflevector {kind} {a}, {kind} {b}, {vector(len(picks), 'i32')} {indices(picks)}"
        )

    def splat(self, lanes: int, value: str, element: str = "double") -> str:
        one = vector(1, element)
        return self.shuffle(
            one, self.let(f"insertelement {one} undef, {element} {value}, i32 0"), [0] * lanes
        )

    def pairwise_sums(self, value: str, lanes: int, count: int) -> str:
        """Add up neighbours, again and again, until ``count`` lanes are left."""
        while lanes > count:
            even, odd = (self.shuffle(vector(lanes), value, range(k, lanes, 2)) for k in (0, 1))
            lanes //= 2
            value = self.primitive("add", lanes, even, odd)
        return value

    def primitive(self, op: str, lanes: int, *args: str) -> str:
        kind, truths = vector(lanes), vector(lanes, "i1")
        if op in _INSTRUCTIONS:
            return self.let(f"{_INSTRUCTIONS[op]} {kind} {', '.join(args)}")
        if op in _INTRINSICS:
            name = f"llvm.{_INTRINSICS[op]}.v{lanes}f64"
            return self.call(kind, name, *[(kind, arg) for arg in args])
        if op == "where":
            return self.let(f"select {truths} {args[0]}, {kind} {args[1]}, {kind} {args[2]}")
        if op in ("and", "or"):
            return self.let(f"{op} {truths} {args[0]}, {args[1]}")
        if op == "not":
            return self.let(f"xor {truths} {args[0]}, {constant(lanes, 1, 'i1')}")
        if op in LIBRARY:
            return self._by_lanes(op, lanes, args)
        return {"pow2": self._pow2, "exponent": self._exponent}[op](lanes, *args)

    def _by_lanes(self, name: str, lanes: int, args: Sequence[str]) -> str:
        def one(lane: str, result: str) -> list[str]:
            scalars = [self.let(f"extractelement {kind} {arg}, i64 {lane}") for arg in args]
            value = self.call("double", name, *[("double", x) for x in scalars])
            return [self.let(f"insertelement {kind} {result}, double {value}, i64 {lane}")]

        kind = vector(lanes)
        return self.loop(0, lanes, 1, one, [(kind, "zeroinitializer")])[0]

    def _pow2(self, lanes: int, k: str) -> str:
        biased = self.primitive("add", lanes, k, constant(lanes, _WHOLE + 1023))
        bits = self._cast("bitcast", lanes, biased, "double", "i64")
        bits = self._bits("shl", lanes, "i64", bits, 52)
        return self._cast("bitcast", lanes, bits, "i64", "double")

    def _exponent(self, lanes: int, x: str) -> str:
        bits = self._cast("bitcast", lanes, x, "double", "i64")
        bits = self._bits("lshr", lanes, "i64", bits, 52)
        bits = self._bits("or", lanes, "i64", bits, 0x433 << 52)
        biased = self._cast("bitcast", lanes, bits, "i64", "double")
        return self.primitive("add", lanes, biased, constant(lanes, -_WHOLE - 1023))

    def _cast(self, op: str, lanes: int, value: str, source: str, target: str) -> str:
        return self.let(f"{op} {vector(lanes, source)} {value} to {vector(lanes, target)}")

    def _bits(self, op: str, lanes: int, element: str, a: str, b: str | int) -> str:
        other = constant(lanes, b, element) if isinstance(b, int) else b
        return self.let(f"{op} {vector(lanes, element)} {a}, {other}")

    # From and to what tensors store.

    def widened(self, lanes: int, value: str, dtype: torch.dtype) -> str:
        element = ELEMENTS[dtype]
        if dtype == torch.bfloat16:
            bits = self._cast("zext", lanes, value, "i16", "i32")
            bits = self._bits("shl", lanes, "i32", bits, 16)
            value, element = self._cast("bitcast", lanes, bits, "i32", "float"), "float"
        if element == "double":
            return value
        op = "fpext" if dtype.is_floating_point else "sitofp" if dtype.is_signed else "uitofp"
        return self._cast(op, lanes, value, element, "double")

    def rounded(self, lanes: int, value: str, dtype: torch.dtype) -> str:
        if dtype == torch.float64:
            return value
        if not dtype.is_floating_point:
            return self._cast(
                "fptosi" if dtype.is_signed else "fptoui", lanes, value, "double", ELEMENTS[dtype]
            )
        if dtype == torch.float32:
            return self._cast("fptrunc", lanes, value, "double", "float")
        # The way leads through float32, with 12 bits. The last notes any that are dropped, so that
        # a number just beside a tie is not rounded onto it.
        dropped = (1 << 40) - 1
        bits = self._cast("bitcast", lanes, value, "double", "i64")
        tail = self._bits("and", lanes, "i64", bits, dropped)
        carry = self._bits("add", lanes, "i64", tail, dropped)
        bits = self._bits("or", lanes, "i64", bits, carry)
        bits = self._bits("and", lanes, "i64", bits, ~dropped)
        sticky = self._cast("bitcast", lanes, bits, "i64", "double")
        single = self.rounded(lanes, sticky, torch.float32)
        if dtype == torch.float16:
            return self._cast("fptrunc", lanes, single, "float", "half")
        bits = self._cast("bitcast", lanes, single, "float", "i32")
        odd = self._bits("and", lanes, "i32", self._bits("lshr", lanes, "i32", bits, 16), 1)
        bits = self._bits("add", lanes, "i32", self._bits("add", lanes, "i32", bits, 0x7FFF), odd)
        short = self._cast("trunc", lanes, self._bits("lshr", lanes, "i32", bits, 16), "i32", "i16")
        valid, kind = self.primitive("eq", lanes, value, value), vector(lanes, "i16")
        nan = constant(lanes, 0x7FC0, "i16")
        return self.let(f"select {vector(lanes, 'i1')} {valid}, {kind} {short}, {kind} {nan}")
