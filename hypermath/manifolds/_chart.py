"""All that a model of hyperbolic space supplies: the way to the hyperboloid, and back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from .._core.dtypes import widen
from .._engine.algebra import Algebra
from .._engine.formula import Formula
from .._engine.op import MATRIX, POINT_OR_VECTOR, REGISTRY, Kind, Op
from .._engine.tracing import use_doubled_digits
from . import _operations as ops
from ._curvature import flaws


class Chart(ABC):
    """Points and vectors, to and from the hyperboloid's space coordinates at the same c.

    The methods are plain tensor code. They get tensors in the widest dtype, and an algebra that has
    c and the dtype that the result will be stored as.

    A method with the name of an operation replaces its way through the hyperboloid. Two take raw
    coordinates, which have no lift, so a model needs them here or among its own formulas.
    """

    name: ClassVar[str]
    """The key of this model's own formulas in an operation's declaration."""

    off_manifold: ClassVar[str]
    """What is wrong with a finite point outside the model, and the remedy."""

    origin_scale: ClassVar[float] = 1.0
    """At the origin, :meth:`lift_vector` must be the multiplication by this number."""

    rotations_are_linear: ClassVar[bool] = False
    """Whether a rotation about the origin turns a point's coordinates as it does a vector's."""

    def __init__(self) -> None:
        CHARTS[self.name] = self

    @abstractmethod
    def last_radius(self, dtype: torch.dtype) -> float:
        """The radius at c = 1 up to which a result stays valid when it is rounded to ``dtype``."""

    @abstractmethod
    def lift(self, alg: Algebra, x: Tensor) -> Tensor:
        """The space coordinates of the point x, with NaN if it lies outside the model."""

    @abstractmethod
    def lower(self, alg: Algebra, z: Tensor) -> Tensor:
        """The point with the space coordinates z, stopped at the last radius."""

    @abstractmethod
    def lift_vector(self, alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
        """The derivative of :meth:`lift` at x, along v."""

    @abstractmethod
    def lower_vector(self, alg: Algebra, x: Tensor, w: Tensor) -> Tensor:
        """The inverse of :meth:`lift_vector`. x is again the model's own point."""

    def lift_as_ratio(self, alg: Algebra, x: Tensor) -> tuple[Tensor, Tensor | float]:
        """:meth:`lift` as z / h, with a stored time left in z. If z is x, it spares a copy."""
        return self.lift(alg, x), 1.0

    def egrad2rgrad(self, alg: Algebra, x: Tensor, g: Tensor) -> Tensor:
        """The inverse of the metric at x, times g."""
        raise NotImplementedError(f"the chart {self.name!r} must define egrad2rgrad")

    def projx(self, alg: Algebra, x: Tensor) -> Tensor:
        """x where it is valid, and else a valid point near it."""
        raise NotImplementedError(f"the chart {self.name!r} must define projx")

    def contains(self, alg: Algebra, x: Tensor) -> Tensor:
        """Whether each stored point is valid."""
        return self.lift(alg, widen(x)).isfinite().all(-1)

    def is_tangent(self, alg: Algebra, x: Tensor, v: Tensor) -> Tensor:
        """Whether each stored vector is valid at x."""
        return v.isfinite().all(-1)

    def evaluate(self, op: Op, alg: Algebra, tensors: Sequence[Tensor]) -> Tensor:
        """By the model's own formula, or else by the hyperboloid's."""
        formula = op.formulas.get(self.name)
        if formula is None:
            if not hasattr(self, op.name):
                use_doubled_digits()  # these coordinates may be finer than the hyperboloid's
            return self._through_hyperboloid(alg, op, dict(zip(op.arguments, tensors)))
        if self.name in op.fine_in_plane and tensors[0].shape[-1] == 2 + int(alg.timed):
            use_doubled_digits()
        if not alg.timed:
            return formula(alg, *tensors)
        kinds = list(zip(tensors, op.arguments.values()))
        times = [x[..., :1] for x, kind in kinds if kind.reads_time]
        spaces = [x[..., 1:] if kind.stored else x for x, kind in kinds]
        return formula(Algebra(alg.c, alg.dtype, op.result.stored), *spaces, *times)

    def _through_hyperboloid(self, alg: Algebra, op: Op, named: dict[str, Tensor]) -> Tensor:
        if (own := getattr(self, op.name, None)) is not None:
            return own(alg, *named.values())
        if op is ops.FRAME_GRADIENT:  # a gradient has no lift until it is a vector
            x, g = named.values()
            at_x = {"x": x, "v": self.egrad2rgrad(alg, x, g)}
            return self._through_hyperboloid(alg, ops.TRANSP0BACK, at_x) * self.origin_scale
        lifted = [self._lifted(alg, op.arguments[name], x, named) for name, x in named.items()]
        formula = op.formulas["hyperboloid"]
        return self._lowered(alg, op.result, formula(alg, *lifted), named)

    def _is_point(self, kind: Kind) -> bool:
        return kind.name == "point" or (kind == POINT_OR_VECTOR and not self.rotations_are_linear)

    def _lifted(self, alg: Algebra, kind: Kind, x: Tensor, named: dict[str, Tensor]) -> Tensor:
        if self._is_point(kind):
            return self.lift(alg, x)
        if kind.name != "vector":
            return x
        if kind.at is None:
            return x * self.origin_scale
        return self.lift_vector(alg, named[kind.at], x)

    def _lowered(self, alg: Algebra, kind: Kind, z: Tensor, named: dict[str, Tensor]) -> Tensor:
        if self._is_point(kind):
            return self.lower(alg, z)
        if kind.name != "vector":
            return z
        if kind.at is None:
            return z / self.origin_scale
        return self.lower_vector(alg, named[kind.at], z)


CHARTS: dict[str, Chart] = {}


def _operation(dtype: torch.dtype, name: str, chart: str, timed: bool, *tensors: Tensor) -> Tensor:
    """The last tensor is c: one number, or one for each row."""
    (*given, c), op = tensors, REGISTRY[name]
    if not c.dim():
        return CHARTS[chart].evaluate(op, Algebra(c, dtype, timed), given)
    flaw = flaws(c)  # also for the results that do not depend on c
    kinds = op.arguments.values()
    given = [x if k == MATRIX else torch.broadcast_tensors(x, c)[0] for x, k in zip(given, kinds)]
    return CHARTS[chart].evaluate(op, Algebra(c + flaw, dtype, timed), given) + flaw


OPERATION = Formula(_operation)
