"""Two jobs that do the same for hyperbolic and for flat data."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

import hypermath as hm

from ..timing import Job

BALL, LORENTZ = hm.PoincareBall(), hm.Lorentz()


class Size(NamedTuple):
    rows: int
    n: int

    def features(self, *leading: int) -> Tensor:
        """Of a length near 1. There are ``rows`` of them, unless other axes are given."""
        return torch.randn(*leading or [self.rows], self.n) / self.n**0.5

    def at_most(self, rows: int) -> "Size":
        return self._replace(rows=min(self.rows, rows))

    def __str__(self) -> str:
        return f"{self.rows:,} x {self.n}"


class Contest(NamedTuple):
    input: str
    ours: Job
    against: str
    twin: Job


Entry = Callable[[Size], Iterable[Contest]]
