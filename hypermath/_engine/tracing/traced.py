"""The stand-in for a tensor, and the trace that it belongs to."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ..._core import modes
from ..._core.torch_private import forward_mode_is_on, version
from ..program.nodes import Node, constant, make, read
from ..program.rows import Piece, Row, single

CALLS: dict[str, Callable[..., Any]] = {}
"""What stands in for each of torch's functions and methods, by its name."""

with torch.inference_mode(False):
    _STORAGE = torch.empty(1, device="cpu", dtype=torch.float32)  # of every stand-in
_SMALL = 16  # a user's integers up to this size are constants of a kernel
_REFUSAL = "is not a row-wise call that can be fused; make it outside the function"
_NAMES_IN_ERRORS = {
    "__getitem__": "indexing",
    "__setitem__": "assignment",
    "__bool__": "bool (as in `if`)",
}
_IN_PLACE = {"__iand__": "__and__", "__ior__": "__or__", "__ixor__": "__xor__"}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "input": "x", "self": "x", "A": "x"}


class NotRowWiseError(ValueError):
    """Raised with the reason alone. ``call`` gets the name of the call that it came from."""

    def __init__(self, reason: str, call: str = "") -> None:
        super().__init__(reason)
        self.call = call

    def __str__(self) -> str:
        return f"fuse: {self.call} {super().__str__()}"


class Traced(Tensor):
    """A tensor's shape and dtype, with its values as nodes, in one reading or in two.

    In ``row``, the last axis holds coordinates. In ``number``, every entry belongs to a row of its
    own, as in a distance. An argument has both, until the calls on it settle which is meant.
    """

    row: Row | None
    number: Node | None
    trace: "Trace"  # type: ignore[assignment]
    is_aliased: bool  # whether a change in place would show in another tensor
    _shape: torch.Size
    _dtype: torch.dtype

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func.__self__ if func.__name__ == "__get__" else func, "__name__", "")
        try:
            return _call("where_self" if func is Tensor.where else name, args, kwargs or {})
        except NotRowWiseError as error:
            error.call = _NAMES_IN_ERRORS.get(name, name.strip("_") if name[:2] == "__" else name)
            raise

    @classmethod
    def __torch_dispatch__(cls, func: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        """Some calls, such as ``torch.tensor``, pass the way above by, and would read no value."""
        raise NotRowWiseError(_REFUSAL, call=str(func))

    # What a function may ask. Answering here is quicker than by the way above.

    shape = property(lambda self: self._shape)
    dtype = property(lambda self: self._dtype)
    ndim = property(lambda self: len(self._shape))
    device = property(lambda self: self.trace.device)
    is_cpu = property(lambda self: self.device.type == "cpu")
    is_cuda = property(lambda self: self.device.type == "cuda")
    layout, is_meta, is_sparse, requires_grad = _STORAGE.layout, False, False, False

    def dim(self) -> int:
        return len(self._shape)

    def is_floating_point(self) -> bool:
        return self._dtype.is_floating_point

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"Traced(shape={tuple(self._shape)}, dtype={self._dtype})"


def _call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    kwargs = {_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    if kwargs.pop("out", None) is not None:
        raise NotRowWiseError("cannot be fused with out=; return its result")
    if not args and "x" in kwargs and "condition" not in kwargs:
        args = [kwargs.pop("x")]
    in_place = kwargs.pop("inplace", False)
    if name not in CALLS and name.endswith("_"):
        name, in_place = _IN_PLACE.get(name, name[:-1]), True
    if name not in CALLS:
        raise NotRowWiseError(_REFUSAL)
    try:
        result = CALLS[name](*args, **kwargs)
    except TypeError as error:
        raise NotRowWiseError(f"cannot be fused with these arguments ({error})") from error
    return _changed(args[0], result) if in_place and result is not args[0] else result


def _changed(target: Tensor, result: Traced) -> Traced:
    if not isinstance(target, Traced) or target.is_aliased or target.shape != result.shape:
        raise NotRowWiseError("changes an argument or a view in place; write it out of place")
    if target.trace.stops_gradients():
        raise NotRowWiseError("changes a value in place under no_grad; write it out of place")
    if target.dtype != result.dtype and not target.is_floating_point():
        raise NotRowWiseError(f"puts {result.dtype} into {target.dtype}; write it out of place")
    target.row, target.number = result.row, result.number
    return target


class Trace:
    """One run of a function. Each real tensor that meets a stand-in becomes an operand.

    The k-th is read as operand 2k with its last axis as coordinates, and as 2k + 1 without.
    """

    def __init__(
        self, inlined: dict[Any, Any] | None = None, device: torch.device = _STORAGE.device
    ) -> None:
        self.device = device
        self.tensors: list[Tensor] = []
        self.inlined = {} if inlined is None else inlined  # the rows that formulas gave
        self.in_formula = False  # whose Python numbers, unlike a user's, are the same in each call
        self.doubled = False
        self._stand_ins: dict[int, Traced] = {}
        self._versions: list[tuple[Tensor, object]] = []
        self._grad_mode, self._forward_mode = torch.is_grad_enabled(), forward_mode_is_on()

    @contextmanager
    def running(self) -> Iterator["Trace"]:
        previous, modes.tracing.trace = modes.tracing.trace, self
        try:
            yield self
        finally:
            modes.tracing.trace = previous

    def stops_gradients(self) -> bool:
        """Whether the function itself has turned gradients off."""
        if self._forward_mode and not (forward_mode_is_on() or torch.is_inference_mode_enabled()):
            raise NotRowWiseError(
                "runs inside an autograd.Function, whose own backward cannot be fused"
            )
        return self._grad_mode and not torch.is_grad_enabled()

    def new(
        self, shape: Sequence[int], dtype: torch.dtype, row: Row | None, number: Node | None = None
    ) -> Traced:
        if row is None and number is None:
            raise NotRowWiseError(
                "mixes one number a row with coordinates; give the numbers a last axis of size 1, "
                "by keepdim=True or unsqueeze(-1)"
            )
        if self.stops_gradients():
            row = row and tuple(Piece(make("detach", node), width) for node, width in row)
            number = number and make("detach", number)
        return self._stand_in(shape, dtype, row, number)

    def _stand_in(
        self, shape: Sequence[int], dtype: torch.dtype, row: Row | None, number: Node | None
    ) -> Traced:
        if dtype.is_complex:
            raise NotRowWiseError("cannot be fused with complex numbers")
        if math.prod(shape) == 1 and not self.in_formula:  # the two readings are then the same
            row, number = row or single(number), number or row[0].node  # type: ignore[arg-type]
        if row == () and number is None:
            number = constant(0)  # no entry shows it
        x = _STORAGE.as_subclass(Traced)
        x._shape, x._dtype, x.row, x.number = torch.Size(shape), dtype, row, number
        x.trace, x.is_aliased = self, False
        return x

    def of(self, x: Tensor) -> Traced:
        if isinstance(x, Traced):
            if x.trace is not self:
                raise NotRowWiseError("got a value that another fused call has left behind")
            return x
        if id(x) not in self._stand_ins:
            place, shape = 2 * len(self.tensors), x.shape
            number = read(place + 1, 0, 1, shared=not shape)
            row = single(read(place, 0, shape[-1]) if shape else number)
            self.tensors.append(x)
            if not x.is_inference():
                self._versions.append((x, version(x)))
            stand_in = self._stand_ins[id(x)] = self._stand_in(shape, x.dtype, row, number)
            stand_in.is_aliased = True
        return self._stand_ins[id(x)]

    def require_unchanged(self) -> None:
        """A kernel reads its operands only when the whole function has been traced."""
        if any(isinstance(old, int) and old != version(x) for x, old in self._versions):
            raise NotRowWiseError(
                "changes a tensor in place after using it; write that out of place", "the function"
            )

    def scalar(self, value: float) -> Node:
        """A user's number is an operand, so that it can change without a new kernel."""
        if self.in_formula or (isinstance(value, int) and abs(value) <= _SMALL):
            return constant(value)
        self.tensors.append(torch.scalar_tensor(value, dtype=torch.float64, device="cpu"))
        return read(2 * len(self.tensors) - 1, 0, 1, shared=True)


def current_trace() -> Trace:
    if modes.tracing.trace is None:
        raise NotRowWiseError("got a value from inside a fused function; return it instead")
    return modes.tracing.trace


def use_doubled_digits() -> None:
    """Ask that a kernel with float64 results compute in twice their digits."""
    if not torch.compiler.is_compiling() and modes.tracing.trace is not None:
        current_trace().doubled = True
