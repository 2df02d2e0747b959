"""The Euclidean operations in a module's own ``forward``, found without running it on data.

A trace sees one path exactly, but fails at a branch on a tensor. The source shows every path,
also those that never run. So both are read.
"""

import ast
import copy
import inspect
import re
import sys
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch
from torch import nn

from ._harmless import is_harmless, is_operation

_UNKNOWN = object()
_RESIZING = "interpolate", "upsample"
# These compute on sizes, and not on features.
_NOT_FOLLOWED = {*sys.stdlib_module_names, "numpy"}


class Calls(NamedTuple):
    traced: set[str]
    """Operations that the forward does call."""
    possible: set[str]
    """Further ones in its source, or in that of the functions and methods which it names."""
    unread: bool
    """Whether it could neither be traced nor be read in full."""


def euclidean_calls(module: nn.Module) -> Calls:
    tracing, reading = _Reader(), _Reader()
    nodes = _trace(module)
    for node in nodes or ():
        if node.op == "call_method":
            tracing.note(str(node.target))
        elif node.op == "call_function":
            # Of a function under torch.fx.wrap, only the source is known.
            wrapped = isinstance(node.target, FunctionType) and _package(node.target) != "torch"
            (reading if wrapped else tracing).visit(node.target, node.kwargs.get("mode", "nearest"))
    reading.visit(module.forward)
    possible = reading.found - tracing.found
    if any(getattr(node.target, "__name__", None) == "interpolate" for node in nodes or ()):
        possible.discard("interpolate")  # the trace knows its mode
    return Calls(tracing.found, possible, nodes is None and reading.lacks_source)


class _ShallowTracer(torch.fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return True


def _trace(module: nn.Module) -> list[torch.fx.Node] | None:
    # A copy, since a forward may store what it is given. It meets the parameters only as symbols.
    spare = copy.deepcopy(module, {id(parameter): parameter for parameter in module.parameters()})
    try:
        with torch.random.fork_rng(devices=[]):
            return list(_ShallowTracer().trace(spare).nodes)
    except Exception:  # a user's forward can fail on symbolic input in any way
        return None


class _Reader:
    """Collects Euclidean operations from callables, through the source of those not torch's."""

    def __init__(self) -> None:
        self.found: set[str] = set()
        self.lacks_source = False
        self.seen: set[tuple[CodeType, int]] = set()

    def note(self, name: str, mode: object = _UNKNOWN) -> None:
        if name in _RESIZING and isinstance(mode, str):
            if not mode.startswith("nearest"):
                self.found.add(f"interpolate ({mode})")
        elif is_operation(name) and not is_harmless(name):
            self.found.add(name)

    def visit(self, value: Any, mode: object = _UNKNOWN) -> None:
        if isinstance(value, partial):
            return self.visit(value.func, value.keywords.get("mode", mode))
        if isinstance(value, list | tuple | dict):  # such as a table of pooling functions
            for entry in value.values() if isinstance(value, dict) else value:
                if inspect.isroutine(entry):
                    self.visit(entry)
        elif isinstance(value, MethodType):
            self._visit_method(value)
        elif callable(value) and not isinstance(value, type | nn.Module):
            self._visit_function(value, mode)

    def _visit_method(self, method: MethodType) -> None:
        owner, function = method.__self__, method.__func__
        if isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
            self._read(owner.forward)
        elif not (_is_skipped(function) or function is getattr(nn.Module, method.__name__, None)):
            self._read(function, owner)

    def _visit_function(self, function: Any, mode: object) -> None:
        name, package = getattr(function, "__name__", ""), _package(function)
        if name in ("matmul", "imatmul"):
            self.found.add("matmul")
        elif package == "einops":  # it reaches torch through a table, and rearranges by `reduce`
            if name in ("reduce", "einsum"):
                self.found.add(f"einops.{name}")
        elif package == "torch":
            name = re.sub(r"^(linalg|fft|special|_sparse)_|\..*", "", name)
            if _home(function).startswith("torch._ops.") and not is_harmless(name):  # a custom one
                self.found.add(name)
            self.note(name, mode)
        elif _is_skipped(function):
            return
        elif inspect.isbuiltin(function):  # from a compiled extension
            self.found.add(name)
        elif inspect.isroutine(function):
            self._read(function)
        else:
            self.visit(function.__call__)

    def _read(self, function: Any, owner: object = _UNKNOWN) -> None:
        function = inspect.unwrap(function)
        if not isinstance(function, FunctionType) or (function.__code__, id(owner)) in self.seen:
            return
        self.seen.add((function.__code__, id(owner)))
        try:
            definition = _parse(inspect.getsource(function))
        except (OSError, SyntaxError):
            self.lacks_source = True
            return
        scope, modes = _Scope(function, owner), {}
        body = definition.body if isinstance(definition, ast.FunctionDef) else [definition]
        for node in (node for statement in body for node in ast.walk(statement)):
            if isinstance(node, ast.MatMult):
                self.found.add("matmul")
            elif isinstance(node, ast.Call):  # the walk reaches a call before its function
                modes[node.func] = scope.mode_of(node)
            elif isinstance(node, ast.Name | ast.Attribute):
                value, mode = scope.resolve(node), modes.get(node, _UNKNOWN)
                if node in modes and isinstance(value, type) and issubclass(value, nn.Module):
                    self._read(value.forward)  # a layer made on the spot
                elif value is not _UNKNOWN:
                    self.visit(value, mode)
                elif node in modes and isinstance(node, ast.Attribute):  # perhaps a tensor's method
                    self.note(node.attr, mode)


def _parse(source: str) -> ast.stmt:
    if not source[0].isspace():
        return ast.parse(source).body[0]
    block = ast.parse(f"if 1:\n{source}").body[0]  # dedent fails at a comment in the first column
    assert isinstance(block, ast.If)
    return block.body[0]


def _home(function: Any) -> str:
    owner = getattr(function, "__objclass__", None)  # a method written in C names only its class
    return getattr(owner or function, "__module__", None) or "builtins"


def _package(function: Any) -> str:
    return _home(function).partition(".")[0]


def _is_skipped(function: Any) -> bool:
    home = _home(function)
    hyperbolic = _package(function) == "hypermath" and not home.startswith("hypermath.examples")
    return hyperbolic or _package(function) in _NOT_FOLLOWED


class _Scope:
    """What the names in a function's source stand for, as far as that is known before it runs."""

    def __init__(self, function: FunctionType, owner: object) -> None:
        code = function.__code__
        self.owner = owner
        self.names = function.__globals__ | dict.fromkeys(
            code.co_varnames + code.co_cellvars, _UNKNOWN
        )
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                self.names[name] = cell.cell_contents
        if code.co_argcount:
            self.names[code.co_varnames[0]] = owner

    def resolve(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.names.get(name, _UNKNOWN)
            case ast.Call(ast.Name("super")) if "__class__" in self.names:
                with suppress(TypeError):
                    return super(self.names["__class__"], self.owner)
            case ast.Attribute(base, name):
                return _attribute(self.resolve(base), name)
        return _UNKNOWN

    def mode_of(self, call: ast.Call) -> object:
        """The mode, if this is a call of ``interpolate``."""
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        if "mode" in keywords or len(call.args) > 3:
            return self.resolve(keywords.get("mode") or call.args[3])
        hidden = None in keywords or any(isinstance(arg, ast.Starred) for arg in call.args)
        return _UNKNOWN if hidden else "nearest"


def _attribute(base: object, name: str) -> Any:
    if base is _UNKNOWN or isinstance(base, torch.Tensor):
        return _UNKNOWN
    if not isinstance(base, ModuleType) and isinstance(getattr(type(base), name, None), property):
        return _UNKNOWN  # reading it would run the user's code
    try:
        return getattr(base, name)
    except Exception:  # __getattr__ may raise anything
        return _UNKNOWN
