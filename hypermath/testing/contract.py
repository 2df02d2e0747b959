"""The accuracy contract: its grid of cases, and the floor that errors are counted in.

The floor of a case is how far the exact answer moves when every input coordinate moves by one
rounding (the largest of several random tries), plus one rounding of the answer. Points are compared
by geodesic distance, and vectors by their Riemannian norm.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..manifolds import Manifold, Stereographic
from .models import GEOMETRIES, EitherSign
from .textbook import NEGLIGIBLE, OPERATIONS, Array, Geometry, Real, exact, length, mp

Case = dict[str, Array]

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
TRIES = 8


POINTS = {"x", "y", "p", "opposite", "points"}
VECTORS = {"step": "x", "v": "x", "w": "origin", "ray": "origin"}


def geometry_of(manifold: Manifold) -> Geometry:
    if isinstance(manifold, Stereographic):
        return EitherSign(-float(manifold.k.detach()))
    return GEOMETRIES[type(manifold).__name__](float(manifold.c.detach()))


def radii_of(manifold: Manifold, dtype: torch.dtype) -> list[float]:
    return [radius * geometry_of(manifold).reach for radius in (RADII | HALF_RADII)[dtype]]


def rounded(values: Any, dtype: torch.dtype) -> Array:
    return exact(to_tensor(values, dtype).double().numpy())


def to_tensor(values: Any, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=float)).to(dtype)


def make_case(
    geometry: Geometry,
    dtype: torch.dtype,
    radius: float,
    pair: str,
    rng: np.random.Generator,
    dimension: int = 5,
    on_axis: bool = False,
) -> Case:
    """Inputs for every operation, rounded to ``dtype``. ``radius`` is in units of 1/√c."""

    def direction() -> Array:
        v = exact(rng.standard_normal(dimension))
        return v / (length(v) * geometry.k)

    def unit_vector(x: Array) -> Array:
        return geometry.transp0(x, direction() / geometry.origin_scale)

    axis = exact(np.eye(dimension)[0]) / geometry.k if on_axis else direction()
    x = rounded(geometry.from_euclidean(axis * radius), dtype)
    y = {
        "equal": lambda: x,
        "1e-3 apart": lambda: geometry.expmap(x, unit_vector(x) * 1e-3),
        "0.5 apart": lambda: geometry.expmap(x, unit_vector(x) * 0.5),
        "one ray": lambda: geometry.from_euclidean(axis * (radius * rng.uniform(0, 1) ** 0.3)),
        "opposite": lambda: geometry.from_euclidean(axis * (-radius * rng.uniform(0.5, 1))),
        "unrelated": lambda: geometry.from_euclidean(direction() * (radius * rng.uniform(0, 1))),
    }[pair]()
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
    case = {name: rounded(value, dtype) for name, value in case.items()}
    return case | {"origin": geometry.origin(x)}


def stored(
    manifold: Manifold, geometry: Geometry, case: Case, name: str, dtype: torch.dtype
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
    operation = OPERATIONS[name]
    return (
        operation.call(manifold, *arguments)
        if operation.call
        else getattr(manifold, name)(*arguments)
    )


class Trial:
    """One operation on one case, with its exact answer."""

    def __init__(
        self,
        manifold: Manifold,
        name: str,
        case: Case,
        dtype: torch.dtype,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.device = device
        self.manifold, self.name, self.case, self.dtype = manifold, name, case, dtype
        self.operation, self.geometry = OPERATIONS[name], geometry_of(manifold)
        self.names = self.operation.arguments.split()
        self.inputs = [case[argument] for argument in self.names]
        self.rng = np.random.default_rng(seed)
        self.last_radius = mp.mpf(float(manifold.max_radius(dtype)))
        self.answer = self.evaluate(self.inputs)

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
        timed = self.manifold.store_time and self.operation.result not in ("number", "features")
        return result[..., 1:] if timed else result.squeeze()  # some peers keep a reduced axis

    def error(self, result: Tensor) -> Real:
        if not result.isfinite().all():
            return mp.inf
        values = exact(self.without_time(result).detach().cpu().double().numpy())
        return self.deviation(values if values.ndim else values.item())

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

    def nudged(self, values: Any) -> Any:
        signs = exact(self.rng.choice([-1.0, 1.0], np.shape(values)))
        info = torch.finfo(self.dtype)
        # Float16's small numbers are subnormal, and round by more than their share.
        sizes = np.maximum(abs(values), info.tiny) * (values != 0)
        return values + signs * np.where(values < 0, -sizes, sizes) * (info.eps / 2)

    def floors(self) -> Iterator[Real]:
        """The floor after each try."""
        moved = rounding = mp.zero
        for _ in range(TRIES):
            moved = max(moved, self.deviation(self.evaluate([self.nudged(v) for v in self.inputs])))
            rounding = max(rounding, self.deviation(self.nudged(self.answer)))
            yield moved + rounding + NEGLIGIBLE

    def floor(self, enough: Real | None = None) -> Real:
        """Stops trying once the floor is ``enough``, as it can only rise."""
        for floor in self.floors():
            if enough is not None and floor >= enough:
                break
        return floor

    def ratio(self, error: Real, limit: float | None = None) -> float:
        """The error in floors. Under ``limit``, it may be overstated."""
        return float(error / self.floor(limit and error / limit))

    def miss(self, result: Tensor, limit: float) -> float | None:
        """The error in floors if it is over the limit, and over that of the answer rounded once."""
        error = self.error(result)
        if (ratio := self.ratio(error, limit)) <= limit:
            return None
        best = rounded(self.answer, self.dtype)
        return None if error <= self.deviation(best if best.ndim else best.item()) else ratio
