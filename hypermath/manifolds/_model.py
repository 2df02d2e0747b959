"""What a model of hyperbolic space must supply, and how its formulas are called."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks import (
    cast,
    check_broadcast,
    check_floating,
    describe_shapes,
    result_dtype,
    working_dtype,
)
from .._scalars import wide_dtype
from ._algebra import Algebra, Landing
from ._curvature import Curved
from ._dispatch import evaluate
from ._projection import View
from ._rotation import Rotation
from ._tiling import Kernel, all_pairs
from ._validation import is_validating, require, require_finite

Arguments = dict[str, Tensor]


class Model(Curved, ABC):
    """The private half of :class:`Manifold`.

    Formulas take an :class:`Algebra` and tensors without time. They return lengths for c = 1,
    and vectors that ``_finish_vector`` has yet to give a time. Points come finished, and so does
    a vector where the formula says so.
    """

    store_time: bool
    """Whether tensors carry a time coordinate before their n space coordinates."""

    _origin_scale: float
    """The length of a unit coordinate vector at the origin."""

    _off_manifold: str
    """What is wrong with a finite point that fails ``_contains``, and the remedy."""

    def _run(
        self,
        operation: str,
        formula: Callable[..., Tensor],
        points: Arguments,
        vectors: Arguments | None = None,
        *,
        euclidean: Arguments | None = None,
        scalars: Sequence[Tensor] = (),
        timed_result: bool | None = None,
        has_pullback: bool = False,
    ) -> Tensor:
        """Check the arguments and run ``formula(s, *points, *vectors, *euclidean, *scalars)``."""
        vectors, euclidean = vectors or {}, euclidean or {}
        self._check(operation, points, vectors, euclidean)
        timed = [self.store_time] * (len(points) + len(vectors)) + [False] * len(euclidean)
        tensors = [*points.values(), *vectors.values(), *euclidean.values()]
        timed_result = self.store_time if timed_result is None else timed_result
        return evaluate(formula, self.c, tensors, timed, timed_result, scalars, has_pullback)

    def _measure(
        self,
        operation: str,
        formula: Callable[..., Tensor],
        keepdim: bool,
        points: Arguments,
        vectors: Arguments | None = None,
        **options: Any,
    ) -> Tensor:
        """:meth:`_run` for a formula that gives one number a row."""
        result = self._run(operation, formula, points, vectors, timed_result=False, **options)
        return result if keepdim else result.squeeze(-1)

    def _check(
        self,
        operation: str,
        points: Arguments,
        vectors: Arguments | None = None,
        euclidean: Arguments | None = None,
        trailing: int = 1,
    ) -> None:
        """Check types and shapes, and values too inside ``validate``."""
        others = {**(vectors or {}), **(euclidean or {})}
        self._check_shapes(operation, {**points, **(vectors or {})}, euclidean, trailing)
        if is_validating():
            for name, x in points.items():
                self._require_points(operation, name, x)
            for name, v in others.items():
                require_finite(operation, name, v)

    def _check_shapes(
        self,
        operation: str,
        stored: Arguments,
        euclidean: Arguments | None = None,
        trailing: int = 1,
    ) -> None:
        tensors = {**stored, **euclidean} if euclidean else stored
        dimension = None
        for name, x in tensors.items():
            check_floating(operation, name, x, trailing)
            own = x.shape[-1] - (self.store_time and name in stored)
            if own < 1 or (dimension is not None and own != dimension):
                layout = "n + 1 coordinates (time first)" if self.store_time else "n coordinates"
                plain = f", and {' and '.join(euclidean)} n," if euclidean and stored else ""
                raise ValueError(
                    f"{operation}: points and tangent vectors must have {layout}{plain} on the "
                    f"last axis, with one n >= 1; got {describe_shapes(tensors)}"
                )
            dimension = own
        check_broadcast(operation, tensors, trailing)

    def _require_points(self, operation: str, name: str, x: Tensor) -> None:
        require_finite(operation, name, x)
        require(operation, name, self._contains(x.detach()), self._off_manifold)

    def _stored_time(self, v: Tensor) -> list[Tensor]:
        return [cast(v[..., :1], working_dtype(v.dtype))] if self.store_time else []

    def _unit_space(self, x: Tensor) -> Tensor:
        """Space coordinates on the hyperboloid of c = 1, in the widest dtype."""
        x, c = x.to(wide_dtype(x.device)), self.c
        return self._lift(Algebra(c, x.dtype), x[..., 1:] if self.store_time else x) * c.sqrt()

    def _from_unit_space(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        """The inverse of :meth:`_unit_space`, stored as ``dtype``."""
        c = self.c
        return self._lower(Algebra(c, dtype), z / c.sqrt()).to(dtype)

    def _all_pairs(self, operation: str, kernel: Kernel, x: Tensor, y: Tensor | None) -> Tensor:
        points = {"x": x} if y is None else {"x": x, "y": y}
        self._check(operation, points, trailing=2)
        dtype = result_dtype(*points.values())
        s, work = Algebra(self.c, dtype), working_dtype(dtype)
        unit = s.c.rsqrt()

        def features(x: Tensor) -> Sequence[Tensor]:
            x = cast(x[..., self.store_time :], work)
            return kernel.features(x.to(wide_dtype(x.device)), self._divisor(s, x) * unit, work)

        rows, columns = features(x), None if y is None else features(y)
        return cast(all_pairs(kernel.formula, rows, columns, kernel.unit * unit, work), dtype)

    @staticmethod
    def _matvec(operation: str, name: str, m: Tensor, v: Tensor) -> Tensor:
        if m.shape[-1] != v.shape[-1]:
            raise ValueError(
                f"{operation}: {name} must have {v.shape[-1]} columns, the dimension of x; got "
                f"shape {tuple(m.shape)}"
            )
        check_broadcast(operation, {f"the rows of {name}": m[..., 0], "x": v})
        wide = wide_dtype(v.device)  # also out of the reach of autocast
        return (v.to(wide).unsqueeze(-2) @ m.to(wide).mT).squeeze(-2)

    def _where_valid(self, s: Algebra, x: Tensor, v: Tensor) -> Tensor:
        """A copy of v, with NaN in the rows where x is no point."""
        return s.combine((self._sinh2_radius(s, x) * 0 + 1, v))

    @abstractmethod
    def _max_radius(self, dtype: torch.dtype) -> float:
        """The last radius, at c = 1."""

    @abstractmethod
    def _contains(self, x: Tensor) -> Tensor:
        """Whether each stored point is on the manifold."""

    @abstractmethod
    def _is_tangent(self, x: Tensor, v: Tensor) -> Tensor:
        """Whether each stored finite vector is tangent at its valid point."""

    @abstractmethod
    def _divisor(self, s: Algebra, x: Tensor) -> Tensor | float:
        """What divides x to give its space coordinates on the hyperboloid."""

    def _lift(self, s: Algebra, x: Tensor) -> Tensor:
        """The point's space coordinates on the hyperboloid."""
        divisor = self._divisor(s, x)
        return s.combine((divisor.reciprocal(), x)) if isinstance(divisor, Tensor) else x

    @abstractmethod
    def _lower(self, s: Algebra, z: Tensor, h: Tensor | float = 1.0) -> Tensor:
        """The point with space coordinates ``z / h``, stopped at the last radius."""

    def _landing(self, s: Algebra, square: Tensor, h: Tensor | float) -> Landing:
        least, own = square / math.sinh(self._max_radius(s.dtype)) ** 2, h * h
        return Landing(self._lowering(square, least.clamp_min(own)), square, least, own)

    @abstractmethod
    def _lowering(self, square: Tensor, h_square: Tensor) -> Tensor:
        """The factor that takes z to the stored point ``z / h``, from ‖z‖² and h²."""

    @abstractmethod
    def _finish_vector(self, s: Algebra, x: Tensor | None, v: Tensor) -> Tensor:
        """A tangent vector at x, or at the origin, as it is stored."""

    @abstractmethod
    def _sinh2_radius(self, s: Algebra, x: Tensor) -> Tensor:
        """sinh² of the distance from the origin."""

    @abstractmethod
    def _spread(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        """sinh² of half the distance. It leaves its pullback."""

    @abstractmethod
    def _view(self, s: Algebra, x: Tensor, y: Tensor) -> View:
        """The lifted point (-x) ⊕ y, however far out."""

    @abstractmethod
    def _sinh2_depth(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        """sinh² of the distance from the origin to the segment."""

    @abstractmethod
    def _sinh_height(self, s: Algebra, x: Tensor, p: Tensor, a: Tensor) -> Tensor:
        """sinh of the signed distance from the hyperplane through p with the normal a."""

    @abstractmethod
    def _exp0(self, s: Algebra, v: Tensor, scale: float) -> Tensor:
        """The point in the direction of v at the radius ``scale`` ‖v‖. It leaves its pullback."""

    @abstractmethod
    def _log0(self, s: Algebra, x: Tensor, scale: float) -> Tensor:
        """The inverse of :meth:`_exp0`. It leaves its pullback."""

    @abstractmethod
    def _expmap(self, s: Algebra, x: Tensor, v: Tensor) -> Tensor:
        """It leaves its pullback."""

    @abstractmethod
    def _logmap(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor:
        """The finished vector. It leaves its pullback."""

    @abstractmethod
    def _transp(self, s: Algebra, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """The finished vector. It leaves its pullback."""

    @abstractmethod
    def _transp0(self, s: Algebra, y: Tensor, v: Tensor) -> Tensor: ...

    @abstractmethod
    def _transp0back(self, s: Algebra, x: Tensor, v: Tensor) -> Tensor: ...

    @abstractmethod
    def _inner(self, s: Algebra, x: Tensor, u: Tensor, v: Tensor | None = None) -> Tensor: ...

    @abstractmethod
    def _egrad2rgrad(self, s: Algebra, x: Tensor, g: Tensor, *time: Tensor) -> Tensor: ...

    @abstractmethod
    def _projx(self, s: Algebra, x: Tensor) -> Tensor: ...

    @abstractmethod
    def _proju(self, s: Algebra, x: Tensor, v: Tensor, *time: Tensor) -> Tensor: ...

    @abstractmethod
    def _mobius_add(self, s: Algebra, x: Tensor, y: Tensor) -> Tensor: ...

    @abstractmethod
    def _rotation(self, s: Algebra, x: Tensor, y: Tensor) -> Rotation:
        """gyr[y, -x]: what transport from x to y does to a vector, as seen from the origin."""
