"""An operation as a named object, and the registry of them all."""

from collections.abc import Callable, Collection
from copy import copy
from typing import NamedTuple

from torch import Tensor


class Kind(NamedTuple):
    """What an argument or a result is, and so how it is laid out."""

    name: str
    stored: bool = False  # whether it has a time column, in a model that stores one
    reads_time: bool = False  # whether the formula gets that column, after all its arguments
    axes: int = 1  # how many of the last axes make one item
    at: str | None = None  # the argument that a tangent vector is attached to; None is the origin


POINT = Kind("point", stored=True)
POINTS = Kind("point", stored=True, axes=2)
VECTOR_AT_ORIGIN = Kind("vector", stored=True)
COORDINATES = Kind("coordinates", stored=True, reads_time=True)
"""Shaped like a point, but bound to no manifold or tangent space."""
POINT_OR_VECTOR = Kind("point or vector", stored=True, reads_time=True)
"""A point, or a vector at the origin in a model whose rotations about it are linear."""
FEATURES = Kind("features")
DIRECTIONS = Kind("features", axes=2)
MATRIX = Kind("matrix", axes=2)
ANGLES = Kind("angles")
"""One for each pair of space coordinates."""
NUMBER = Kind("number")
"""One number a row. A formula sees it with a last axis of size 1."""
NUMBERS = Kind("number", axes=2)
"""One number for each of a set of points, or for each pair of them."""


def vector_at(argument: str) -> Kind:
    return Kind("vector", stored=True, at=argument)


REGISTRY: dict[str, "Op"] = {}


class Op:
    """Declares an operation, and enters it in the registry.

    Args:
        arguments: the kind of each, by its name in the method and in the formulas' order.
        method: the name that users call and errors give, where that is not ``name``.
        fine_in_plane: the formulas whose float64 gradient needs doubled digits in two dimensions,
            where a point often lies near an axis, and is then held more finely than most.
        pairs_of: for an operation on all pairs of two sets, the row-wise one that it is.
        formulas: one for each system of coordinates that has its own.
    """

    exact = True

    def __init__(
        self,
        name: str,
        arguments: dict[str, Kind],
        result: Kind,
        *,
        method: str | None = None,
        fine_in_plane: Collection[str] = (),
        pairs_of: "Op | None" = None,
        **formulas: Callable[..., Tensor],
    ) -> None:
        kinds = list(arguments.values())
        vectors = [kind for kind in kinds if kind.name != "number"]
        if name in REGISTRY:
            raise ValueError(f"the operation {name} is declared twice")
        if kinds[: len(vectors)] != vectors:
            raise ValueError(f"{name}: declare the numbers after all other arguments")
        self.name, self.method, self.formulas = name, method or name, formulas
        self.arguments, self.result, self.vectors = arguments, result, vectors
        self.row_wise = all(kind.axes == 1 for kind in kinds)
        self.uniform = self.row_wise and vectors == kinds and len({k.stored for k in kinds}) == 1
        self.pairs_of = pairs_of
        self.fine_in_plane = fine_in_plane
        REGISTRY[name] = self

    def inexact(self) -> "Op":
        """The same operation where it may give up accuracy, and so outside the registry."""
        rough = copy(self)
        rough.exact = False
        return rough

    def __repr__(self) -> str:
        return f"Op({self.name!r})"
