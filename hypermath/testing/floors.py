"""The floor, which is the unit that errors are counted in.

The floor of a case is how far the exact answer moves when every input coordinate moves by one
rounding, plus one rounding of the answer. It is estimated from below, by trying random signs.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .textbook import NEGLIGIBLE, Array, Real, exact, length, mp

TRIES = 8
PATIENT_TRIES = 64
"""Before a result is rejected. With few coordinates, eight tries in a row may all cancel."""


def rounded(values: Any, dtype: torch.dtype) -> Array:
    return exact(to_tensor(values, dtype).double().numpy())


def to_tensor(values: Any, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=float)).to(dtype)


class Comparison(ABC):
    """An exact answer, and how far a result is from it."""

    def __init__(self, inputs: Sequence[Array], dtype: torch.dtype, seed: int = 0) -> None:
        self.inputs, self.dtype, self.rng = inputs, dtype, np.random.default_rng(seed)
        self.answer = self.evaluate(inputs)
        self._tried: list[Real] = []

    @abstractmethod
    def evaluate(self, inputs: Sequence[Array]) -> Any: ...

    @abstractmethod
    def deviation(self, other: Any) -> Real:
        """How far ``other`` is from the answer."""

    def error(self, result: Tensor) -> Real:
        if not result.isfinite().all():
            return mp.inf
        return self.deviation(exact(result.detach().cpu().double().numpy())[()])

    def nudged(self, values: Any) -> Any:
        signs = exact(self.rng.choice([-1.0, 1.0], np.shape(values)))
        info = torch.finfo(self.dtype)
        # Float16's small numbers are subnormal, and round by more than their share.
        sizes = np.maximum(abs(values), info.tiny) * (values != 0)
        return values + signs * np.where(values < 0, -sizes, sizes) * (info.eps / 2)

    def floors(self) -> Iterator[Real]:
        """The floor after each try."""
        moved = rounding = mp.zero
        for number in range(PATIENT_TRIES):
            if number == len(self._tried):
                answer = self.evaluate([self.nudged(values) for values in self.inputs])
                self._tried.append(
                    [self.deviation(answer), self.deviation(self.nudged(self.answer))]
                )
            moved, rounding = map(max, (moved, rounding), self._tried[number])
            yield moved + rounding + NEGLIGIBLE

    def floor(self, enough: Real | None = None, tries: int = TRIES) -> Real:
        """Stops trying once the floor is ``enough``, as it can only rise."""
        for floor in islice(self.floors(), tries):
            if enough is not None and floor >= enough:
                break
        return floor

    def in_floors(self, result: Tensor, limit: float) -> float:
        """The result's error, or 0 if the answer rounded once is no nearer.

        Under ``limit`` it may be overstated, since the tries stop early.
        """
        error, best = self.error(result), to_tensor(self.answer, self.dtype)
        if error == mp.inf:  # which is right only if the answer overflows
            return math.inf if best.isfinite().all() else 0.0
        if error <= Comparison.error(self, best) < mp.inf:
            return 0.0
        if (floor := self.floor(4 * error / limit)) < error / limit:
            floor = self.floor(error / limit, PATIENT_TRIES)
        return float(error / floor)


class InCoordinates(Comparison):
    """For any formula. Its results are compared as plain vectors."""

    def __init__(
        self, formula: Callable[..., Any], inputs: Sequence[Array], dtype: torch.dtype
    ) -> None:
        self.formula = formula
        super().__init__(inputs, dtype)

    def evaluate(self, inputs: Sequence[Array]) -> Any:
        return exact(self.formula(*inputs))

    def deviation(self, other: Any) -> Real:
        return length(np.ravel(other - self.answer))
