"""The Euclidean operations in a module's own ``forward``, found without running it on data.

A trace sees one path exactly. But it fails at ``len(x)`` or a loop over a tensor, and it misses a
branch that a counter, a random draw or ``isinstance`` decides. The source shows every path, also
those that never run. So both are read.
"""

import copy
from types import FunctionType
from typing import NamedTuple

import torch
from torch import nn

from .source import OperationFinder, package_of


class Calls(NamedTuple):
    traced: set[str]
    """Operations that the forward does call."""
    possible: set[str]
    """Further ones in its source, or in that of the functions and methods which it names."""
    unread: bool
    """Whether it could neither be traced nor be read in full."""


def euclidean_calls(module: nn.Module) -> Calls:
    tracing, reading = OperationFinder(), OperationFinder()
    nodes = _trace(module)
    for node in nodes or ():
        if node.op == "call_method":
            tracing.note(str(node.target))
        elif node.op == "call_function":
            # Of a function under torch.fx.wrap, only the source is known.
            wrapped = isinstance(node.target, FunctionType) and package_of(node.target) != "torch"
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
