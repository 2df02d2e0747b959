"""Lloyd's rounds, with one step of all centres at once in place of their means."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import as_array
from .._core.dtypes import cast, wide_dtype, widen
from .._core.extras import progress
from .._core.memory import joined
from .._core.validation import require
from .._engine.formula import DROP_AXIS, Formula
from .._geometry.distance import over_sinh
from .._geometry.hyperboloid import time_of
from ..manifolds import Euclidean, Manifold, RiemannianManifold
from ..manifolds._unit_curvature import UNIT, from_unit_space, to_unit_space

_PAIRS, _CACHED_PAIRS = 1 << 22, 1 << 17  # of a point and a centre, at a time
_LEAST_BLOCK = 256  # points
_START_GAIN, _FINAL_GAIN = 1e-4, 1e-12  # the least of a round: in any start, and in the best
_HARMLESS = 1e-4  # the share of its cost that a cluster may lose in a step
_OVER_RELAXATION = 1.8  # times the way to the mean. Under 2, a step still lowers the cost
_NOISE = 1e-6  # of the cost, up to which a product's rounding does not mislead the search


class CancellationError(ArithmeticError):
    """Products cancel, as the clusters are too tight for their distance from the origin."""


class Assignment(NamedTuple):
    centres: Tensor
    labels: Tensor
    squares: Tensor  # of each point's distance to its centre
    cost: float
    rounds: int = 0

    def refilled(self, x: Tensor) -> Tensor:
        """The centres, with those that have no points moved to the points that are served worst."""
        empty = self.labels.bincount(minlength=len(self.centres)) == 0
        if not (count := int(empty.sum())):
            return self.centres.clone()
        return self.centres.index_put((empty,), x[self.squares.topk(count).indices])


class Lloyd(ABC):
    """The search for centres among the points ``x``, in the coordinates that suit its rounds."""

    x: Tensor

    @abstractmethod
    def squares_to(self, rows: list[int]) -> Tensor:
        """The squared distances from some of the points to all."""

    @abstractmethod
    def descend(self, centres: Tensor, done: int, most: int, gain: float) -> Assignment:
        """Go on from round ``done``, while a round gains more than that share of the cost."""

    def search(
        self, count: int, generator: np.random.Generator, starts: int, most: int, verbose: bool
    ) -> tuple[Tensor, int]:
        """The centres of the best start, taken on until they hardly move, and its rounds."""
        tries = (
            self.descend(self._seeds(count, generator), 0, most, _START_GAIN)
            for _ in progress(range(starts), "KMeans", verbose)
        )
        best = min(tries, key=lambda state: state.cost)
        best = self.descend(best.centres, best.rounds, most, _FINAL_GAIN)
        return self._restored(best.centres), best.rounds

    def _restored(self, centres: Tensor) -> Tensor:
        """As points of the given manifold and dtype."""
        return centres

    def _seeds(self, count: int, generator: np.random.Generator) -> Tensor:
        """Greedy k-means++: of a few points drawn by their squared distance, take the best."""
        chosen = [int(generator.integers(len(self.x)))]
        squares = self.squares_to(chosen)[0]
        for _ in range(1, count):
            odds = as_array(squares).cumsum(dtype=np.float64)
            odds = odds if 0 < odds[-1] < math.inf else np.arange(1.0, len(odds) + 1)
            shares = generator.random(2 + int(math.log(count)))
            drawn = (odds / odds[-1]).searchsorted(shares, "right").tolist()
            options = self.squares_to(drawn).minimum(squares)
            best = int(options.sum(1).argmin())
            chosen, squares = [*chosen, drawn[best]], options[best]
        return self.x[chosen]


class ByDistances(Lloyd):
    """On any manifold, and at any radius."""

    def __init__(self, x: Tensor, manifold: RiemannianManifold) -> None:
        self.x, self.manifold = x, manifold

    def squares_to(self, rows: list[int]) -> Tensor:
        return widen(self.manifold.cdist(self.x[rows], self.x)).square()

    def assign(self, centres: Tensor, rounds: int = 0) -> Assignment:
        blocks, manifold = self.x.split(max(1, _PAIRS // len(centres))), self.manifold
        nearest = (manifold.cdist(block, centres).min(1) for block in blocks)
        distances, labels = joined(nearest, len(self.x))
        problem = "gave NaN; if c has changed since fit, fit again"
        require("KMeans", f"{type(manifold).__name__}.dist", ~distances.isnan().any(), problem)
        squares = widen(distances).square()
        problem = "is so far out that its distances overflow; rescale x"
        require("KMeans", "x", ~squares.isinf(), problem)
        return Assignment(centres, labels, squares, float(squares.sum()), rounds)

    def descend(self, centres: Tensor, done: int, most: int, gain: float) -> Assignment:
        """A full gradient step overshoots where a cluster is wide and the space is curved.

        So each centre has a rate, which halves when a step would do harm.
        """
        x, manifold, state = self.x, self.manifold, self.assign(centres, done)
        if not state.cost:  # each distinct point is a centre
            return state._replace(rounds=1)
        rates = state.squares.new_ones(len(centres), 1)
        while state.rounds < most:
            centres, labels, squares = state.refilled(x), state.labels, state.squares.unsqueeze(1)
            sizes = labels.bincount(minlength=len(rates)).clamp_min(1).unsqueeze(1)
            # A seed is one of the points, where a textbook logmap is 0 / 0.
            logs = manifold.logmap(centres.index_select(0, labels), x).where(squares > 0, 0)
            pulls = _totals(state, logs) / sizes
            moved = manifold.projx(manifold.expmap(centres, (rates * pulls).to(x.dtype)))
            after = widen(manifold.dist(moved.index_select(0, labels), x)).square().unsqueeze(1)
            better = _totals(state, after) <= _totals(state, squares) * (1 + _HARMLESS)
            rates = torch.where(better, rates, rates / 2)
            before, centres = state.cost, torch.where(better, moved, centres)
            state = self.assign(centres, state.rounds + 1)
            if state.cost >= before * (1 - gain) and (better | (rates < 1e-3)).all():
                break
        return state


def _totals(state: Assignment, rows: Tensor) -> Tensor:
    """The sum of the points' rows over each cluster."""
    zeros = state.squares.new_zeros(len(state.centres), rows.shape[1])
    return zeros.index_add_(0, state.labels, widen(rows))


class ByProducts(Lloyd):
    """A round is two matrix products in float64: one ranks the centres, and one sums the points."""

    def __init__(self, keys: Tensor, space: RiemannianManifold) -> None:
        """A key is a point of ``space``, and one more number."""
        self.keys, self.x, self.space = keys, keys[:, :-1], space
        self.columns = keys.T.contiguous()

    @abstractmethod
    def _queries(self, centres: Tensor) -> Tensor:
        """Their product with a point's key rises with its distance."""

    @abstractmethod
    def _terms(self, products: Tensor) -> tuple[Tensor, Tensor]:
        """The squared distances, and the weights of the keys in a centre's next place."""

    @abstractmethod
    def _means(self, sums: Tensor) -> Tensor:
        """The centres' next places, from the weighted sums of their keys."""

    @abstractmethod
    def _rounding(self, state: Assignment) -> Tensor:
        """That of each squared distance, in units of eps."""

    def squares_to(self, rows: list[int]) -> Tensor:
        return self._terms(self._queries(self.x[rows]) @ self.columns)[0]

    def descend(self, centres: Tensor, done: int, most: int, gain: float) -> Assignment:
        """Clusters that touch creep for hundreds of rounds, and longer steps halve those."""
        (state, weights), rate = self._assign(centres, done), 1.0
        while state.rounds < most:
            sums = _weighted_totals(state, weights, self.keys)
            centres = self.space.geodesic(rate, state.centres, self._means(sums))
            if not (filled := sums[:, -1:] > 0).all():
                centres = centres.where(filled, state.refilled(self.x))
            before, (state, weights) = state, self._assign(centres, state.rounds + 1)
            gains = state.cost < before.cost * (1 - gain)
            if not gains and rate == 1:
                break
            rate = _OVER_RELAXATION if gains and not state.labels.equal(before.labels) else 1.0
        noise = float(self._rounding(state).sum()) * torch.finfo(torch.float64).eps
        if not noise < _NOISE * state.cost < math.inf:
            raise CancellationError
        return state

    def _assign(self, centres: Tensor, rounds: int) -> tuple[Assignment, Tensor]:
        queries, size = self._queries(centres), max(_LEAST_BLOCK, _CACHED_PAIRS // len(centres))
        nearest = (_least(queries @ block) for block in self.columns.split(size, 1))
        products, labels = joined(nearest, len(self.x))
        squares, weights = self._terms(products)
        return Assignment(centres, labels, squares, float(squares.sum()), rounds), weights


class _ByEuclideanProducts(ByProducts):
    def __init__(self, x: Tensor) -> None:
        self.dtype, self.middle = x.dtype, widen(x).mean(0)
        super().__init__(torch.nn.functional.pad(x - self.middle, (0, 1), value=1.0), Euclidean())
        self.norms = self.x.square().sum(1)

    def _queries(self, centres: Tensor) -> Tensor:
        return torch.cat([-2 * centres, centres.square().sum(1, keepdim=True)], 1)

    def _terms(self, products: Tensor) -> tuple[Tensor, Tensor]:
        return products.add_(self.norms).relu_(), torch.ones_like(self.norms)

    def _means(self, sums: Tensor) -> Tensor:
        return sums[:, :-1] / sums[:, -1:]

    def _rounding(self, state: Assignment) -> Tensor:
        return self.norms

    def _restored(self, centres: Tensor) -> Tensor:
        return cast(centres + self.middle, self.dtype)


class _ByLorentzProducts(ByProducts):
    """d² is concave in cosh d, so the centroid with the weights d / sinh d has a lower cost."""

    def __init__(self, x: Tensor, manifold: Manifold) -> None:
        self.dtype, self.manifold = x.dtype, manifold
        super().__init__(_with_time(to_unit_space(manifold, x).detach()), UNIT)

    def _queries(self, centres: Tensor) -> Tensor:
        return _with_time(-centres)

    def _terms(self, products: Tensor) -> tuple[Tensor, Tensor]:
        cosh = products.unsqueeze(-1)
        squares, weights = _square_and_weight.results((), cosh.dtype, [cosh], DROP_AXIS)
        return squares, weights

    def _means(self, sums: Tensor) -> Tensor:
        klein = sums[:, :-1] / sums[:, -1:]
        return klein * (1 - klein.square().sum(1, keepdim=True)).rsqrt()

    def _rounding(self, state: Assignment) -> Tensor:
        times = _with_time(state.centres)[state.labels, -1] * self.keys[:, -1]
        return times / state.squares.sqrt().cosh()

    def _restored(self, centres: Tensor) -> Tensor:
        return from_unit_space(self.manifold, centres, self.dtype)


def by_products(x: Tensor, manifold: RiemannianManifold) -> ByProducts | None:
    if wide_dtype(x.device) != torch.float64:
        return None
    if isinstance(manifold, Manifold):
        return _ByLorentzProducts(x, manifold)
    return _ByEuclideanProducts(x) if type(manifold) is Euclidean else None


def _least(scores: Tensor) -> tuple[Tensor, Tensor]:
    """``min(0)``, to within some roundings. ``amin`` is far quicker, so last bits hold the row."""
    mask = (1 << (len(scores) - 1).bit_length()) - 1
    rows = torch.arange(len(scores), device=scores.device).unsqueeze(1)
    scores.view(torch.int64).bitwise_and_(~mask).bitwise_or_(rows)
    least = scores.amin(0)
    return least, (least.view(torch.int64) & mask).clamp_max_(len(scores) - 1)  # a NaN has no row


def _weighted_totals(state: Assignment, weights: Tensor, rows: Tensor) -> Tensor:
    from scipy import sparse

    if not rows.is_cpu:
        return _totals(state, weights.unsqueeze(1) * rows)
    entries = weights.numpy(), state.labels.numpy(), np.arange(len(rows) + 1)
    return torch.from_numpy(
        sparse.csc_array(entries, (len(state.centres), len(rows))) @ rows.numpy()
    )


def _with_time(z: Tensor) -> Tensor:
    return torch.cat([z, time_of(z.square().sum(1, keepdim=True))], 1)


@Formula
def _square_and_weight(dtype: torch.dtype, cosh: Tensor) -> tuple[Tensor, Tensor]:
    """d² and d / sinh d."""
    cosh = cosh.clamp_min(1)
    weight = over_sinh((cosh - 1) / 2)
    return weight * (cosh - 1) * (weight * (cosh + 1)), weight
