"""How a model of hyperbolic space checks an operation's arguments, and runs it."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.dtypes import result_dtype, widen
from .._core.validation import is_validating, require, require_finite
from .._engine.algebra import Algebra
from .._engine.op import ANGLES, MATRIX, NUMBER, NUMBERS, POINT, POINTS, Op
from ._arguments import as_column, as_row_scalar, check_angles, check_matrix
from ._chart import OPERATION, Chart
from ._curvature import NegativelyCurved, flaws
from ._linear_maps import LINEAR_MAPS
from ._operations import CENTROID
from ._pairs import AllPairs
from ._riemannian import Named, RiemannianManifold
from ._sums import centroid
from ._watching import Call, is_watched, run_watched


class Model(NegativelyCurved, RiemannianManifold):
    """The private half of :class:`Manifold`. A model supplies its ``_chart``."""

    store_time: bool = False
    """Whether tensors carry a time coordinate before their n space coordinates."""

    @property
    @abstractmethod
    def _chart(self) -> Chart: ...

    def _run(self, op: Op, *arguments: Any, keepdim: bool = True) -> Tensor:
        if is_watched():
            result = self._watched(op, arguments)
            return result if keepdim else result.squeeze(-1)
        valid = self._is_plainly_valid(op, arguments)
        return self._compute(op, arguments if valid else self._checked(op, arguments), keepdim)

    def _compute(self, op: Op, tensors: Sequence[Tensor], keepdim: bool = True) -> Tensor:
        """The result of checked arguments, rounded once to their dtype."""
        dtype = result_dtype(*tensors[: len(op.vectors)])
        options, c = (op.name, self._chart.name, self.store_time), self._c_beside(tensors[0])
        if c.dim():
            c = _c_for(op, c, tensors)
        if op.name in _COMPOSED:  # torch 2.9's compiler cannot hash an Op
            return _COMPOSED[op.name](options[1:], dtype, *tensors, c)
        if op.row_wise:
            return OPERATION(options, dtype, (*tensors, c), keepdim)
        if op.pairs_of is not None:
            x, y, *numbers = (*tensors, tensors[0]) if len(tensors) == 1 else tensors
            if c.dim():
                x, y, c = (*(torch.broadcast_tensors(z, c)[0] for z in (x, y)), widen(c) + flaws(c))
            pairs = AllPairs(op.pairs_of, *options[1:], dtype, symmetric=len(tensors) == 1)
            numbers = [k.expand(*x.shape[:-1], 1) for k in numbers]
            return pairs.exact(x, y, numbers, c) if op.exact else pairs.rough(x, y, c)
        return OPERATION.plain(options, dtype, (*tensors, c))[0]

    def _watched(self, op: Op, arguments: tuple[Any, ...]) -> Tensor:
        named = dict(zip(op.arguments, arguments))
        named = {name: x for name, x in named.items() if isinstance(x, Tensor)}
        points = [x for name, x in named.items() if op.arguments[name] in (POINT, POINTS)]
        axis = -1 if op.result == POINT else None
        base = None if op.result.at is None else named.get(op.result.at)

        def run(*given: Any) -> Tensor:
            return self._compute(op, self._checked(op, given))

        return run_watched(Call(op.method, self, run, arguments, points, axis, base))

    def _is_plainly_valid(self, op: Op, arguments: Sequence[Any]) -> bool:
        """A quick test for the usual call, on floating tensors of one shape."""
        first = arguments[0]
        if not op.uniform or type(first) is not Tensor:
            return False
        shape = first.shape
        for x in arguments:
            if type(x) is not Tensor or x.shape != shape or not x.is_floating_point():
                return False
        return len(shape) > 0 and shape[-1] > 1

    def _checked(self, op: Op, arguments: Sequence[Any]) -> list[Tensor]:
        """The arguments as tensors, with their shapes checked, and in ``validate`` their values."""
        named, kinds = dict(zip(op.arguments, arguments)), op.arguments
        rows = {name: x for name, x in named.items() if kinds[name] not in _NO_ROWS}
        features = [name for name in rows if kinds[name].name == "features"]
        self._check_shapes(op.method, rows, features, max(kinds[name].axes for name in rows))
        if is_validating():
            self._require_c(op.method)
            for name, x in rows.items():
                if kinds[name] in (POINT, POINTS):
                    self._require_points(op.method, name, x, kinds[name].axes)
                else:
                    require_finite(op.method, name, x)
        for name, kind in kinds.items():
            if kind == NUMBER:
                own = rows if op.pairs_of is None else dict([*rows.items()][:1])
                named[name] = as_row_scalar(op.method, name, named[name], own)
            elif kind == ANGLES:
                x = rows["x"]
                check_angles(op.method, named[name], x, self._dimension(x.shape[-1]))
            elif kind == MATRIX:
                x = next(iter(rows.values()))
                check_matrix(op.method, name, named[name], x, self._dimension(x.shape[-1]))
        return list(named.values())

    def _require_c(self, operation: str) -> None:
        if self._is_tensor:
            require(operation, "c", flaws(self.c) == 0, "must be positive and finite")

    def _require_points(self, operation: str, name: str, x: Tensor, axes: int = 1) -> None:
        if axes == 1 or not self._has_many_c():
            return super()._require_points(operation, name, x)
        require_finite(operation, name, x)
        valid = self._chart.contains(self._algebra_at(x, operation, axes), x.detach())
        require(operation, name, valid, self._off_manifold())

    def _algebra_at(self, x: Tensor, operation: str, axes: int = 1) -> Algebra:
        """With c laid out for x, whose last axes make a point or a set of points."""
        c = self._c_beside(x)
        if c.dim():
            c = as_column(operation, widen(c) + flaws(c), {"x": x}, axes)
        return Algebra(c, x.dtype, self.store_time)

    def _algebra(self, dtype: torch.dtype, x: Tensor) -> Algebra:
        return Algebra(self._c_beside(x), dtype, self.store_time)

    def _dimension(self, width: int) -> int:
        return width - 1 if self.store_time else width

    def _misfit(self, tensors: Named, features: Collection[str]) -> str | None:
        if not self.store_time:
            return super()._misfit(tensors, features)
        sizes = [x.shape[-1] - (0 if name in features else 1) for name, x in tensors.items()]
        if min(sizes) == max(sizes) >= 1:
            return None
        plain = f", and {' and '.join(features)} n," if features else ""
        return f"n + 1 coordinates (time first){plain} on the last axis, with one n >= 1"

    def _off_manifold(self) -> str:
        return self._chart.off_manifold


_COMPOSED: dict[str, Callable[..., Tensor]] = LINEAR_MAPS | {CENTROID.name: centroid}
"""The operations that take several kernels."""

_NO_ROWS = NUMBER, NUMBERS, MATRIX, ANGLES


def _c_for(op: Op, c: Tensor, tensors: Sequence[Tensor]) -> Tensor:
    """A c for each row, or for each set of points, with the axes that let it broadcast."""
    if op.uniform and all(c.shape == x.shape[:-1] for x in tensors):
        return c.unsqueeze(-1)
    given = zip(op.arguments.items(), tensors)
    named = {name: x[..., 0] if kind == MATRIX else x for (name, kind), x in given}
    return as_column(op.method, c, named, 2 if POINTS in op.vectors else 1)
