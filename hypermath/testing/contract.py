"""The accuracy contract: its cases, and the trial of one operation on one of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._engine.op import REGISTRY
from ..manifolds import Manifold, Stereographic
from .floors import Comparison, rounded, to_tensor
from .models import GEOMETRIES, EitherSign, TimedHyperboloid
from .textbook import (
    FUNCTIONS,
    NEGLIGIBLE,
    OPERATIONS,
    Array,
    Geometry,
    Real,
    dot,
    exact,
    length,
    mp,
)

Entries = dict[str, Array]
"""The inputs of all operations in one case, by the names that the twins give them."""

RADII = {
    torch.float32: (0, 1e-6, 1e-3, 0.1, 1, 3, 6, 9, 12),
    torch.float64: (0, 1e-12, 1e-3, 0.1, 1, 5, 12, 20, 30),
}
HALF_RADII = {
    torch.float16: (0, 1e-2, 0.1, 1, 2, 4, 6),
    torch.bfloat16: (0, 1e-3, 0.1, 0.5, 1, 2, 4),
}
"""Half precision is measured, but is outside the contract."""
PAIRS = ("equal", "1e-3 apart", "0.5 apart", "one ray", "opposite", "unrelated")
"""Those of the fixed grid."""
_APART = {"1e-3 apart": 1e-3, "0.5 apart": 0.5}

POINTS = {"x", "y", "p", "opposite", "points"}
VECTORS = {"step": "x", "v": "x", "w": "origin", "ray": "origin"}


def geometry_of(manifold: Manifold) -> Geometry:
    if isinstance(manifold, Stereographic):
        return EitherSign(-float(manifold.k.detach()))
    for model, geometry in GEOMETRIES.items():
        if isinstance(manifold, model):
            own = TimedHyperboloid if manifold.store_time else geometry
            return own(float(manifold.c.detach()))
    raise TypeError(f"there are no textbook formulas for {type(manifold).__name__}; pass your own")


def radii_of(manifold: Manifold, dtype: torch.dtype) -> list[float]:
    return [radius * geometry_of(manifold).reach for radius in (RADII | HALF_RADII)[dtype]]


def make_case(
    geometry: Geometry,
    dtype: torch.dtype,
    radius: float,
    pair: str,
    rng: np.random.Generator,
    dimension: int = 5,
    on_axis: bool = False,
    separation: float = 0.0,
) -> Entries:
    """Inputs for every operation, rounded to ``dtype``. The other arguments are a ``Case``'s."""

    def direction() -> Array:
        v = exact(rng.standard_normal(dimension))
        return v / (length(v) * geometry.k)

    def unit_vector(x: Array) -> Array:
        return geometry.transp0(x, direction() / geometry.origin_scale)

    def turned(arc: float) -> Array:
        v = axis + direction() * (arc / (mp.sinh(radius) + 2 * arc or 1))
        return v / (length(v) * geometry.k)

    axis = exact(np.eye(dimension)[0]) / geometry.k if on_axis else direction()
    x = rounded(geometry.from_euclidean(axis * radius), dtype)
    if pair in _APART:
        pair, separation = "equal", _APART[pair]
    y = {
        "equal": lambda: x,
        "radial": lambda: geometry.from_euclidean(axis * (mp.mpf(radius) + separation)),
        "level": lambda: geometry.from_euclidean(turned(separation) * radius),
        "antipodal": lambda: geometry.expmap(x, unit_vector(x) * np.pi),
        "one ray": lambda: geometry.from_euclidean(axis * (radius * rng.uniform(0, 1) ** 0.3)),
        "opposite": lambda: geometry.from_euclidean(axis * (-radius * rng.uniform(0.5, 1))),
        "unrelated": lambda: geometry.from_euclidean(direction() * (radius * rng.uniform(0, 1))),
    }[pair]()
    if separation and pair not in ("radial", "level"):
        y = geometry.expmap(y, unit_vector(y) * separation)
    y = rounded(y, dtype)
    if rng.random() < 0.5:
        x, y = y, x
    case = {
        "x": x,
        "y": y,
        "opposite": geometry.negative(x),
        "p": geometry.from_euclidean(direction() * (radius * rng.uniform(0, 1))),
        "points": np.stack([x, y, x]),
        "weights": exact(rng.uniform(0.1, 1, 3)),
        "step": geometry.logmap(x, y),
        "v": unit_vector(x),
        "w": direction(),
        "g": direction(),
        "ray": geometry.logmap0(y),
        "features": geometry.to_euclidean(y),
        "direction": geometry.bearing(x) if length(geometry.bearing(x)) > NEGLIGIBLE else axis,
        "t": exact([rng.uniform(-0.1, 1.1)]),
        "k": exact([0.1]),
        "matrix": exact(rng.standard_normal((3, dimension)) / np.sqrt(3 * dimension)),
    }
    case |= {"short": case["w"], "ambient_x": geometry.ambient(x), "ambient_y": geometry.ambient(y)}
    case["angles"] = case["w"][: dimension // 2] * (geometry.k * 4)
    if dimension <= 64:  # a reflection, whose matrix would be too dear in high dimensions
        case["rotation"] = np.eye(dimension) - np.outer(case["w"], case["w"]) * (2 * geometry.c)
        count = 1 + int(abs(case["g"][0] * geometry.k) * 1000) % min(dimension, 4)
        case["frame"] = _frame(case["direction"], case["rotation"], count)
    case = {name: rounded(value, dtype) for name, value in case.items()}
    return case | {"origin": geometry.origin(x)}


def _frame(first: Array, others: Array, count: int) -> Array:
    """Orthonormal rows, of which the first lies along ``first``."""
    rows: list[Array] = []
    for row in [first, *others][:count]:
        row = row - sum(earlier * dot(earlier, row) for earlier in rows)
        rows.append(row / length(row))
    return np.array(rows)


def stored(
    manifold: Manifold, geometry: Geometry, case: Entries, name: str, dtype: torch.dtype
) -> Tensor:
    """An entry of a case as the manifold stores it."""
    value = case[name]
    if manifold.store_time and name in POINTS:
        value = np.apply_along_axis(geometry.ambient, -1, value)
    elif manifold.store_time and name in VECTORS:
        value = geometry.tangent(case[VECTORS[name]], value)
    elif manifold.store_time and name == "g":
        value = np.array([mp.zero, *value])
    return to_tensor(value, dtype)


def call(manifold: Manifold, name: str, *arguments: Tensor) -> Tensor:
    operation = (OPERATIONS | FUNCTIONS)[name]
    if operation.call:
        return operation.call(manifold, *arguments)
    return getattr(manifold, REGISTRY[name].method)(*arguments)


class Trial(Comparison):
    """One operation on one case. Points are compared by distance, and vectors by their norm."""

    def __init__(
        self,
        manifold: Manifold,
        name: str,
        case: Entries,
        dtype: torch.dtype,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.device = device
        self.manifold, self.name, self.case = manifold, name, case
        self.operation, self.geometry = (OPERATIONS | FUNCTIONS)[name], geometry_of(manifold)
        self.names = self.operation.arguments.split()
        self.last_radius = mp.mpf(float(manifold.max_radius(dtype)))
        super().__init__([case[argument] for argument in self.names], dtype, seed)

    def tensors(self) -> list[Tensor]:
        entries = (
            stored(self.manifold, self.geometry, self.case, n, self.dtype) for n in self.names
        )
        return [x.to(self.device) for x in entries]

    def run(self, function: Callable[..., Any] | None = None) -> Tensor:
        return (
            function(*self.tensors())
            if function
            else call(self.manifold, self.name, *self.tensors())
        )

    def evaluate(self, inputs: Sequence[Array]) -> Any:
        geometry = self.geometry
        answer = getattr(geometry, self.name)(*inputs)
        if self.operation.result == "point" and geometry.dist0(answer) > self.last_radius:
            bearing = geometry.bearing(answer)
            return geometry.from_euclidean(bearing * (self.last_radius / length(bearing)))
        return answer

    def without_time(self, result: Tensor) -> Tensor:
        timed = self.manifold.store_time and self.operation.result != "features"
        if self.operation.result == "number":
            return result.squeeze()  # some peers keep a reduced axis
        return result[..., 1:] if timed else result

    def error(self, result: Tensor) -> Real:
        return super().error(self.without_time(result)) if result.isfinite().all() else mp.inf

    def deviation(self, other: Any) -> Real:
        kind = self.operation.result
        if kind == "number":
            return abs(other - self.answer)
        if kind == "point":
            inside = self.geometry.contains(other)
            return self.geometry.dist(self.answer, other) if inside else mp.inf
        if kind == "features":
            return length(other - self.answer)
        return self.geometry.norm(self.case[kind], other - self.answer)
