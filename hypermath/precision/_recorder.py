"""Record the float32 run's steps, and measure each as the float64 run reaches it."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as modules

from ..manifolds import Manifold, validate
from ..manifolds._checks import check_manifold
from ..manifolds._watching import Call, at_last_radius, watched_by
from ..nn import Embedding
from . import _errors
from ._isolation import ModuleSnapshot
from ._nested import map_nested
from ._shadow import Shadows


@dataclass(eq=False)
class Record:
    """A step of the float32 run, with what the float64 run has found out about it."""

    name: str
    manifold: Manifold
    dtype: torch.dtype
    result: Tensor | None
    gradients: dict[int, Tensor] = field(default_factory=dict)
    is_geometric: bool = False  # whether the result holds points or tangent vectors
    radius: float = torch.nan
    stopped: float = 0.0
    error: float = torch.nan
    gradient_deviations: list[_errors.Deviation] = field(default_factory=list)


class Recorder:
    """Pass the float32 run's recorder to the float64 run's, as ``single``."""

    def __init__(
        self, shadows: Shadows, snapshot: ModuleSnapshot, single: "Recorder | None" = None
    ) -> None:
        self.shadows, self.snapshot, self.single = shadows, snapshot, single
        self.records: list[Record] = []
        # Branches and loops may go differently in float64, so steps meet by name and shapes.
        self._waiting: defaultdict[Any, deque[Record]] = defaultdict(deque)
        self._paths: dict[nn.Module, str] = {}
        self._running: list[nn.Module] = []
        self._thread = threading.get_ident()

    @contextmanager
    def recording(self, root: nn.Module | None) -> Iterator[None]:
        if root is not None:
            self._meet(root)
        with (
            modules.register_module_forward_pre_hook(self._enter),
            modules.register_module_forward_hook(self._leave, always_call=True),
            watched_by(self._watch),
            validate(False),
            self.shadows,
        ):
            yield

    def _meet(self, root: nn.Module) -> None:
        self.snapshot.keep(root)
        self._paths = {module: path for path, module in root.named_modules()} | self._paths

    def _enter(self, module: nn.Module, inputs: Any) -> None:
        if threading.get_ident() == self._thread:
            if module not in self._paths:
                with self._measuring():
                    self._meet(module)
            self._running.append(module)

    def _leave(self, module: nn.Module, inputs: Any, result: Any) -> None:
        if threading.get_ident() != self._thread or self._running[-1:] != [module]:
            return
        looks_up = isinstance(module, Embedding) and isinstance(module.manifold, Manifold)
        if looks_up and isinstance(result, Tensor):  # that is no operation, but its points matter
            self._watch(Call("Embedding", module.manifold, lambda: result, (), [], -1))
        self._running.pop()

    @contextmanager
    def _measuring(self) -> Iterator[None]:
        self.shadows.paused = True
        try:
            with torch.no_grad(), watched_by(None):
                yield
        finally:
            self.shadows.paused = False

    def _name(self, operation: str) -> str:
        """A layer of ours goes by its class, and a bare operation by the module that calls it."""
        if not self._running:
            return operation
        module = self._running[-1]
        path, kind = self._paths[module], type(module)
        label = f"{kind.__name__} {path!r}" if path else kind.__name__
        return (
            label
            if kind.forward.__module__.startswith("hypermath.nn")
            else f"{operation} in {label}"
        )

    def _watch(self, call: Call) -> Tensor:
        check_manifold("audit", f"the manifold of {call.name}", call.manifold)
        # Each argument gets an alias, whose gradient is this step's share alone.
        aliases: list[Tensor] = []

        def alias(value: Any) -> Any:
            if not isinstance(value, Tensor) or value.layout != torch.strided:
                return value
            view = value.view_as(value) if value.requires_grad else value.detach()
            aliases.append(view)
            return view

        result = call.run(*map_nested(alias, call.arguments))
        inputs = [x.detach() for x in call.inputs]
        base = None if call.base is None else call.base.detach()
        with self._measuring():
            key = self._name(call.name), result.shape
            if self.single is None:
                record = Record(key[0], call.manifold, result.dtype, result.clone())
                self.records.append(record)
                self._waiting[key].append(record)
            elif self.single._waiting[key]:
                record = self.single._waiting[key].popleft()
                _measure(record, call._replace(inputs=inputs, base=base), result)
            else:
                return result
            for place, x in enumerate(aliases):
                if x.requires_grad:
                    x.register_hook(partial(self._note_gradient, record, place))
            self.shadows.sources[result] = frozenset([record] if record.is_geometric else [])
        return result

    def _note_gradient(self, record: Record, place: int, grad: Tensor | None) -> None:
        if grad is not None and self.single is None:
            record.gradients[place] = grad
        elif grad is not None and place in record.gradients:
            record.gradient_deviations.append(_errors.deviation(record.gradients.pop(place), grad))


def _measure(record: Record, call: Call, exact: Tensor) -> None:
    manifold, result, record.result = call.manifold, record.result, None
    assert result is not None
    radii = [manifold.dist0(x) for x in call.inputs]
    if call.axis is not None:
        points, exact = result.movedim(call.axis, -1), exact.movedim(call.axis, -1)
        radii.append(manifold.dist0(exact))
        record.error = _errors.between_points(manifold, points, exact)
        beyond = radii[-1] >= manifold.max_radius(record.dtype) * (1 - 1e-6)
        if beyond.any():
            stopped = beyond & at_last_radius(manifold, manifold.dist0(points), record.dtype)
            record.stopped = int(stopped.sum()) / stopped.numel()
    elif call.base is not None:
        record.error = _errors.between_vectors(manifold, call.base, result, exact)
    else:
        record.error = _errors.between_numbers(result, exact)
    record.is_geometric = call.axis is not None or call.base is not None
    record.radius = max((_errors.worst(r.nan_to_num(0)) for r in radii), default=0.0)
