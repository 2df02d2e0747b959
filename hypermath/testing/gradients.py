"""Exact gradients by central differences in mpmath, and their floors.

A gradient is that of the result's product with a fixed random covector. Its parts by points and by
tangent vectors are measured in the Riemannian norm, and together as the root of their squares.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from ..manifolds import Manifold
from .contract import POINTS, VECTORS, Entries, Trial, call
from .floors import Comparison, rounded, to_tensor
from .textbook import Array, Real, dot, mp

STEP = mp.mpf(10) ** -45
NOISE = mp.mpf(10) ** -40  # what the differences leave of an exact zero

# Where these are exactly zero they have a kink, and so no gradient.
_KINKED = {"dist", "dist0", "cdist", "norm", "lca_depth", "pairwise_lca_depth"}
_NEED_A_LINE = {
    "project_to_geodesic",
    "project_to_segment",
    "lca",
    "lca_depth",
    "pairwise_lca_depth",
}


class GradientTrial(Trial):
    """A :class:`Trial` whose answer is the gradient, as one flat array."""

    def __init__(
        self,
        manifold: Manifold,
        name: str,
        case: Entries,
        dtype: torch.dtype,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.value = Trial(manifold, name, case, dtype)
        noise = np.random.default_rng(seed).standard_normal(np.shape(self.value.answer))
        self.covector = rounded(noise, dtype)
        super().__init__(manifold, name, case, dtype, seed, device)

    def exists(self) -> bool:
        if self.name in _NEED_A_LINE and (self.case["x"] == self.case["y"]).all():
            return False
        at_origin = any((self.case[end] == self.case["origin"]).all() for end in "xy")
        if self.name == "lca" and at_origin:
            return False  # the foot sits exactly on the segment's end
        if self.name in (
            "exterior_angle",
            "cone_energy",
            "pairwise_cone_energy",
        ):  # an angle has a kink at 0 and at π
            angle = Trial(self.manifold, "exterior_angle", self.case, self.dtype)
            return min(angle.answer, mp.pi - angle.answer) > 4 * angle.floor(0) and not at_origin
        if self.name == "project_to_segment" and any(
            (self.case["p"] == self.case[end]).all() for end in "xy"
        ):
            return False
        if self.name in ("lca", "project_to_segment") and self._foot_jumps():
            return False
        if self.name == "project_to_geodesic" and self._line_is_lost():
            return False
        # Within a few floors of zero, the inputs' rounding decides which side of the kink this is.
        return not (self.name in _KINKED and self.value.answer < 4 * self.value.floor(0))

    def _line_is_lost(self) -> bool:
        """Whether its two points lie within a few roundings, which can then turn it any way."""
        length = Trial(self.manifold, "dist", self.case, self.dtype)
        return length.answer < 4 * length.floor(length.answer / 4)

    def _foot_jumps(self) -> bool:
        """Whether a few roundings take the foot on a short segment from one end to the other.

        The slope between is steep, and so narrow that no try of the floor lands on it.
        """
        x, y, p = (self.case[key] for key in ("x", "y", "origin" if self.name == "lca" else "p"))
        way = Trial(self.manifold, "dist", self.case | {"x": p, "y": x}, self.dtype)
        difference = abs(way.answer - self.geometry.dist(p, y))
        window = self.geometry.dist(x, y) ** 2 * self.geometry.k
        return max(difference, window) < 4 * way.floor(0)

    def evaluate(self, inputs: Sequence[Array]) -> Any:
        def product(place: int, index: tuple[int, ...], step: Real) -> Real:
            moved = [value.copy() for value in inputs]
            moved[place][index] += step
            return np.sum(self.value.evaluate(moved) * self.covector)

        return np.array(
            [
                (product(place, index, STEP) - product(place, index, -STEP)) / (2 * STEP)
                for place, value in enumerate(inputs)
                for index in np.ndindex(value.shape)
            ]
        )

    def run(self, function: Callable[..., Any] | None = None) -> Tensor:
        inputs = [x.requires_grad_() for x in self.tensors()]
        result = function(*inputs) if function else call(self.manifold, self.name, *inputs)
        weights = to_tensor(self.covector, self.dtype).to(self.device)
        leaves, result = self.leaves(inputs), self.without_time(result)
        return self.flat(torch.autograd.grad(result, leaves, weights, materialize_grads=True))

    def leaves(self, inputs: list[Tensor]) -> list[Tensor]:
        return inputs

    def flat(self, parts: Sequence[Tensor]) -> Tensor:
        named = zip(self.names, parts, strict=True)
        return torch.cat([self._by_space(name, part).flatten() for name, part in named])

    def _by_space(self, name: str, part: Tensor) -> Tensor:
        timed = self.manifold.store_time and name in (*POINTS, *VECTORS, "g")
        return part[..., 1:] if timed else part

    def error(self, result: Tensor) -> Real:
        return Comparison.error(self, result)

    def deviation(self, other: Any) -> Real:
        sizes = np.cumsum([value.size for value in self.inputs])[:-1]
        total = mp.zero
        for name, value, part in zip(
            self.names, self.inputs, np.split(other - self.answer, sizes), strict=True
        ):
            if name in POINTS or name in VECTORS:
                bases = np.atleast_2d(value if name in POINTS else self.case[VECTORS[name]])
                total += sum(map(self._dual_square, bases, part.reshape(bases.shape)))
            else:
                total += dot(part, part)
        return mp.sqrt(total)

    def _dual_square(self, x: Array, g: Array) -> Real:
        return dot(g, self.geometry.inverse_metric(x, g))

    def floors(self) -> Iterator[Real]:
        return (floor + NOISE for floor in super().floors())


class CurvatureTrial(GradientTrial):
    """Its answer is the derivative by the k of a ``Stereographic``, in floors of its own."""

    def evaluate(self, inputs: Sequence[Array]) -> Any:
        def product(step: Real) -> Real:
            moved = copy(self.value)
            moved.geometry = type(self.geometry)(self.geometry.c - step)
            if self.geometry.c > 0:  # the last radius is one at c = 1
                moved.last_radius *= mp.sqrt(self.geometry.c / moved.geometry.c)
            return np.sum(moved.evaluate(inputs) * self.covector)

        return np.array([(product(STEP) - product(-STEP)) / (2 * STEP)])

    def deviation(self, other: Any) -> Real:
        return abs(other[0] - self.answer[0])


class JointTrial(CurvatureTrial):
    """The gradient by the inputs and then by k, which counts as one more number among them."""

    def evaluate(self, inputs: Sequence[Array]) -> Any:
        return np.concatenate([GradientTrial.evaluate(self, inputs), super().evaluate(inputs)])

    def leaves(self, inputs: list[Tensor]) -> list[Tensor]:
        return [*inputs, cast(Tensor, self.manifold.k)]

    def flat(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat([super().flat(parts[:-1]), parts[-1].view(1)])

    def deviation(self, other: Any) -> Real:
        by_inputs = copy(self)
        by_inputs.answer = self.answer[:-1]
        return mp.hypot(GradientTrial.deviation(by_inputs, other[:-1]), other[-1] - self.answer[-1])
