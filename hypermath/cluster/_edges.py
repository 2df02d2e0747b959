"""The edges of Prim's algorithm in hyperbolic space, from one point to all that are left.

An edge can only beat a point's lightest one if the cosine of their angle at the origin passes a
limit. That limit is a short inner product, so two matrix products leave few edges to weigh. Those
are weighed in NumPy: each point takes a step, and one call of ``dist`` costs as much as that step.
"""

from abc import ABC, abstractmethod

import numpy as np

from .._core.arrays import Floats, Integers

Ends = tuple[float, Floats] | Floats  # a number of each edge's two points

_NEAR = 1e-5  # under this versine, the product's rounding would pass 1e-11 of it
_FLOAT64 = np.finfo(np.float64)
_ORIGIN = (
    _FLOAT64.tiny**0.25
)  # the least sinh r that coth r is taken of, so that squares stay finite


def _growth_of(sinh: Floats, cosh: Floats) -> Floats:
    """exp(r) - 1."""
    return sinh + sinh * sinh / (1 + cosh)


def _sinh2_half(sinh: Ends, growth: Ends, versines: Floats) -> Floats:
    """sinh²(d/2) = sinh²((r1 - r2) / 2) + sinh r1 sinh r2 (1 - cos θ) / 2."""
    radial = np.square(growth[1] - growth[0]) / (1 + growth[1]) / (4 * (1 + growth[0]))
    return radial + sinh[0] / 2 * sinh[1] * versines


def _near_versines(u: Floats, v: Floats) -> Floats:
    """1 - cos θ between columns, from their differences."""
    steps = v - u
    return np.einsum("ij,ij->j", steps, steps) / 2


class _Screened(ABC):
    """A column holds a direction, three numbers, the limit's three factors, and the weight."""

    def __init__(self, x: Floats) -> None:
        sinh, self.dimension = np.linalg.norm(x, axis=1), x.shape[1]
        self.rounding = 4 * (self.dimension + 16) * _FLOAT64.eps
        self.table = np.empty((self.dimension + 7, len(x)))
        self.directions, self.numbers, self.limits, (self.weights,) = np.split(
            self.table, [-7, -4, -1]
        )
        self.directions[:] = x.T / np.where(sinh, sinh, 1)
        self.numbers[:] = self._numbers(sinh, np.hypot(1, sinh))
        self.limits[:], self.weights[:] = [[-np.inf], [0], [0]], np.inf

    def lighten(self, count: int) -> Integers:
        direction, own = self.directions[:, count], self.numbers[:, count].tolist()
        cosines = direction @ self.directions[:, :count]
        (rivals,) = (cosines >= self._factors(own) @ self.limits[:, :count]).nonzero()
        if not len(rivals):
            return rivals
        versines = 1 - cosines[rivals]
        if len(near := (versines < _NEAR).nonzero()[0]):
            versines[near] = _near_versines(direction[:, None], self.directions[:, rivals[near]])
        others = self.numbers[:, rivals]
        weights = self._weigh(own, others, versines)
        (lighter,) = (weights < self.weights[rivals]).nonzero()
        if len(slots := rivals[lighter]):
            self.weights[slots] = weights = weights[lighter]
            self._set_limits(slots, others[:, lighter], weights)
        return slots

    @abstractmethod
    def _numbers(self, sinh: Floats, cosh: Floats) -> list[Floats]:
        """What the others need of a radius."""

    @abstractmethod
    def _weigh(self, own: list[float], others: Floats, versines: Floats) -> Floats: ...

    @abstractmethod
    def _factors(self, own: list[float]) -> Floats:
        """The new point's side of the limit. The first is 1, so an infinity opens or shuts it."""

    @abstractmethod
    def _set_limits(self, slots: Integers, numbers: Floats, weights: Floats) -> None:
        """The other side, lowered by more than any rounding."""


class Distances(_Screened):
    """The weight is sinh²(d/2). To be under w, cos θ must pass

    (cosh r1 cosh r2 - 1 - 2w) / (sinh r1 sinh r2).
    """

    def _numbers(self, sinh: Floats, cosh: Floats) -> list[Floats]:
        return [sinh, cosh, _growth_of(sinh, cosh)]

    def _weigh(self, own: list[float], others: Floats, versines: Floats) -> Floats:
        return _sinh2_half((own[0], others[0]), (own[2], others[2]), versines)

    def _factors(self, own: list[float]) -> Floats:
        return np.array([1, own[1], 1]) / [1, max(own[0], _ORIGIN), max(own[0], _ORIGIN)]

    def _set_limits(self, slots: Integers, numbers: Floats, weights: Floats) -> None:
        sinh = np.maximum(numbers[0], _ORIGIN)
        self.limits[0, slots] = np.where(weights, -self.rounding, np.inf)  # nothing beats a copy
        self.limits[1, slots] = (1 - self.rounding) * numbers[1] / sinh
        self.limits[2, slots] = -(1 + self.rounding) * (1 + 2 * weights) / sinh


class Depths(_Screened):
    """The weight is -sinh² h. With k = coth r, a segment stays outside the radius h only if

    θ < acos(k1 tanh h) + acos(k2 tanh h), and so, as acos is concave,
    cos θ > tanh² h (k1 + k2)² / 2 - 1.
    """

    def _numbers(self, sinh: Floats, cosh: Floats) -> list[Floats]:
        sinh = np.maximum(sinh, _ORIGIN)
        excess = 1 / (sinh * (sinh + cosh))
        return [1 + excess, excess, sinh * sinh]

    def _weigh(self, own: list[float], others: Floats, versines: Floats) -> Floats:
        difference = others[1] - own[1]
        at_an_end = versines * np.maximum(others[0], own[0]) <= np.abs(difference)
        versines[at_an_end] = 1  # and not 0, for the division
        divisor = difference * difference / versines + 2 * (own[1] + own[0] * others[1]) + versines
        return np.where(at_an_end, -np.minimum(others[2], own[2]), (versines - 2) / divisor)

    def _factors(self, own: list[float]) -> Floats:
        return np.array([1, own[0], own[0] * own[0]])

    def _set_limits(self, slots: Integers, numbers: Floats, weights: Floats) -> None:
        tanh2 = (1 - self.rounding) * weights / (weights - 1)
        cross = tanh2 * numbers[0]
        deepest = weights <= -numbers[2]  # no LCA lies further out than the point itself
        self.limits[0, slots] = np.where(
            deepest, np.inf, cross * numbers[0] / 2 - 1 - self.rounding
        )
        self.limits[1, slots], self.limits[2, slots] = cross, tanh2 / 2
