"""Find Euclidean operations in the source of a function, and of the functions that it names."""

import ast
import inspect
import re
import sys
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import nn

from .operations import is_lorentz_already, is_operation

_UNKNOWN = object()
_RESIZING = "interpolate", "upsample"
# These compute on sizes, and not on features.
_NOT_FOLLOWED = {*sys.stdlib_module_names, "numpy"}


class OperationFinder:
    """Collects Euclidean operations from callables, through the source of those not torch's."""

    def __init__(self) -> None:
        self.found: set[str] = set()
        self.lacks_source = False
        self.seen: set[tuple[CodeType, int]] = set()

    def note(self, name: str, mode: object = _UNKNOWN) -> None:
        if name in _RESIZING and isinstance(mode, str):
            if not mode.startswith("nearest"):
                self.found.add(f"interpolate ({mode})")
        elif is_operation(name) and not is_lorentz_already(name):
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
        name, package = getattr(function, "__name__", ""), package_of(function)
        if name in ("matmul", "imatmul"):
            self.found.add("matmul")
        elif package == "einops":  # it reaches torch through a table, and rearranges by `reduce`
            if name in ("reduce", "einsum"):
                self.found.add(f"einops.{name}")
        elif package == "torch":
            name = re.sub(r"^(linalg|fft|special|_sparse)_|\..*", "", name)
            if _home(function).startswith("torch._ops.") and not is_lorentz_already(
                name
            ):  # a custom one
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


def package_of(function: Any) -> str:
    return _home(function).partition(".")[0]


def _is_skipped(function: Any) -> bool:
    home = _home(function)
    hyperbolic = package_of(function) == "hypermath" and not home.startswith("hypermath.examples")
    return hyperbolic or package_of(function) in _NOT_FOLLOWED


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
