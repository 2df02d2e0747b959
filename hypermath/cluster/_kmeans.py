"""Flat clusters around Fréchet means."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import Data, RandomState, as_array, as_generator, as_samples, as_tensor, like
from .._core.checks import check_count
from .._core.dtypes import cast, result_dtype, widen
from .._core.estimator import Transformer
from .._core.memory import joined
from .._core.progress import progress
from .._core.validation import require
from .._core.warning import warn_caller
from ..manifolds import PoincareBall, RiemannianManifold
from ..manifolds.internal import as_data, at_any_scale, zoom_for, zoomed
from ..stats.internal import mean_of_checked

_BLOCK_ELEMENTS = 1 << 22
_PATIENCE = 3  # exact rounds that gain nothing, after which only rounding moves the points
_SETTLED = 1e-4  # a start is judged once a step gains less than this share of its cost


class KMeans(Transformer):
    """k-means on any manifold: the centres with the least summed squared distance to their points.

    Each of ``n_init`` starts is seeded by k-means++. The best one goes on until each centre is the
    Fréchet mean of its points, and each point belongs to its nearest centre. A ``RuntimeWarning``
    says so if ``max_iter`` rounds do not suffice. The default manifold is the unit ball.

    Attributes:
        cluster_centers_: ``(n_clusters, n)`` points. Like the labels, they are a tensor if x was.
        labels_: each point's cluster, from 0.
        inertia_: the summed squared distance.
        n_iter_: the rounds that the best start took.
        manifold_: the manifold.

    >>> x = torch.tensor([[0.8, 0.0], [0.8, 0.1], [-0.8, 0.0], [-0.8, 0.1]])
    >>> means = hm.cluster.KMeans(2, manifold=hm.PoincareBall(), random_state=0).fit(x)
    >>> bool(means.predict(torch.tensor([[0.5, 0.0]])) == means.labels_[0])
    True
    """

    def __init__(
        self,
        n_clusters: int = 8,
        manifold: RiemannianManifold | None = None,
        random_state: RandomState = None,
        *,
        n_init: int = 10,
        max_iter: int = 300,
        verbose: bool = False,
    ) -> None:
        self.n_clusters, self.manifold, self.random_state = n_clusters, manifold, random_state
        self.n_init, self.max_iter, self.verbose = n_init, max_iter, verbose

    @torch.no_grad()
    def fit(self, x: Data, y: Any = None) -> Self:
        """Cluster points ``(count, n)``. y is ignored."""
        count, starts, rounds = (
            check_count("KMeans", name, getattr(self, name))
            for name in ("n_clusters", "n_init", "max_iter")
        )
        generator = as_generator("KMeans", self.random_state)
        manifold = PoincareBall() if self.manifold is None else self.manifold
        points = as_data("KMeans", "x", as_samples("KMeans", "x", x), manifold, RiemannianManifold)
        if count > len(points):
            raise ValueError(
                f"KMeans: n_clusters must be at most the number of points; got {count} for "
                f"n_samples={len(points)}"
            )
        zoom = zoom_for(manifold, points)
        points = zoomed(manifold, points, zoom)
        tries = (
            _descend(points, manifold, _seeds(points, manifold, count, generator), rounds)
            for _ in progress(range(starts), "KMeans", self.verbose)
        )
        best = _settle(points, manifold, min(tries, key=lambda state: state.cost), rounds)
        if (used := len(best.labels.unique())) < count:
            warn_caller(
                f"KMeans: x has too few distinct points for {count} clusters, and fills {used}"
            )
        self.cluster_centers_ = like(x, zoomed(manifold, best.centres, 1 / zoom))
        self.labels_ = like(x, best.labels)
        self.inertia_, self.n_iter_, self.manifold_ = best.cost / zoom / zoom, best.rounds, manifold
        self._record_columns(x, points.shape[1])
        return self

    @torch.no_grad()
    def predict(self, x: Data) -> Any:
        """The cluster of each point's nearest centre."""
        return like(x, self._assigned(x).labels)

    @torch.no_grad()
    def score(self, x: Data, y: Any = None) -> float:
        """Minus the summed squared distance to the nearest centres, so that more is better."""
        return -self._assigned(x).cost

    def transform(self, x: Data) -> Any:
        """The distances ``(count, n_clusters)`` to the centres. They are differentiable."""
        points, centres = self._checked(x)
        return self._as_output(
            x, at_any_scale(self.manifold_.cdist, self.manifold_, points, centres)
        )

    def fit_predict(self, x: Data, y: Any = None) -> Any:
        """:meth:`fit`, and return ``labels_``."""
        return self.fit(x).labels_

    def fit_transform(self, x: Data, y: Any = None) -> Any:
        """:meth:`fit`, then :meth:`transform`."""
        return self.fit(x).transform(x)

    def _assigned(self, x: Data) -> "_State":
        points, centres = self._checked(x)
        zoom, dtype = zoom_for(self.manifold_, points, centres), result_dtype(points, centres)
        if zoom != 1:
            points, centres = (
                zoomed(self.manifold_, cast(z, dtype), zoom) for z in (points, centres)
            )
        state = _assign(points, self.manifold_, centres)
        return state._replace(cost=state.cost / zoom / zoom)

    def _checked(self, x: Data) -> tuple[Tensor, Tensor]:
        self._require_fitted("cluster_centers_")
        self._check_columns(x)
        points = as_tensor("KMeans", "x", as_samples("KMeans", "x", x))
        self._check_width(points.shape, self.n_features_in_)
        as_data("KMeans", "x", points, self.manifold_, RiemannianManifold, least=0)
        return points, as_tensor("KMeans", "centres", self.cluster_centers_).to(points.device)

    def _output_names(self) -> list[str]:
        return [f"kmeans{i}" for i in range(len(self.cluster_centers_))]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "clusterer"
        return tags


class _State(NamedTuple):
    centres: Tensor
    labels: Tensor
    squares: Tensor  # of each point's distance to its centre
    cost: float
    rounds: int


def _assign(x: Tensor, manifold: RiemannianManifold, centres: Tensor, rounds: int = 0) -> _State:
    blocks = x.split(max(1, _BLOCK_ELEMENTS // len(centres)))
    distances, labels = joined((manifold.cdist(block, centres).min(1) for block in blocks), len(x))
    problem = "gave NaN; if c has changed since fit, fit again"
    require("KMeans", f"{type(manifold).__name__}.dist", ~distances.isnan().any(), problem)
    squares = widen(distances).square()
    require("KMeans", "x", ~squares.isinf(), "is so far out that its distances overflow; rescale x")
    return _State(centres, labels, squares, float(squares.sum()), rounds)


def _seeds(
    x: Tensor, manifold: RiemannianManifold, count: int, generator: np.random.Generator
) -> Tensor:
    """Greedy k-means++: of a few points drawn by their squared distance, take the best."""
    chosen = [int(generator.integers(len(x)))]
    squares = _assign(x, manifold, x[chosen]).squares
    for _ in range(1, count):
        odds = as_array(squares).astype(np.float64) if squares.any() else np.ones(len(x))
        drawn = generator.choice(len(x), 2 + int(math.log(count)), p=odds / odds.sum()).tolist()
        options = widen(manifold.cdist(x[drawn], x)).square().minimum(squares)
        best = int(options.sum(1).argmin())
        chosen, squares = [*chosen, drawn[best]], options[best]
    return x[chosen]


def _descend(x: Tensor, manifold: RiemannianManifold, centres: Tensor, rounds: int) -> _State:
    """Lloyd's rounds, with one gradient step of all centres at once in place of their means.

    A full step overshoots where a cluster is wide and the space is curved, so each centre has a
    rate, which halves when a step would do harm.
    """
    state = _assign(x, manifold, centres)
    if not state.cost:  # each distinct point is a centre
        return state._replace(rounds=1)
    rates = state.squares.new_ones(len(centres), 1)
    for done in range(1, rounds + 1):
        centres, labels = _refilled(x, state), state.labels
        sizes = labels.bincount(minlength=len(rates)).clamp_min(1).unsqueeze(1)
        # A seed is one of the points, where a textbook logmap is 0 / 0.
        logs = manifold.logmap(centres[labels], x).where(state.squares.unsqueeze(1) > 0, 0)
        pulls = _totals(state, logs) / sizes
        moved = manifold.projx(manifold.expmap(centres, (rates * pulls).to(x.dtype)))
        after = _totals(state, widen(manifold.dist(moved[labels], x)).square().unsqueeze(1))
        better = after <= _totals(state, state.squares.unsqueeze(1)) * (1 + _SETTLED)
        rates = torch.where(better, rates, rates / 2)
        before, state = state.cost, _assign(x, manifold, torch.where(better, moved, centres), done)
        if state.cost >= before * (1 - _SETTLED) and (better | (rates < 1e-3)).all():
            break
    return state


def _settle(x: Tensor, manifold: RiemannianManifold, state: _State, rounds: int) -> _State:
    """Lloyd's rounds with exact means, until no point changes its cluster."""
    if not state.cost:
        return state
    least, idle = math.inf, 0
    for done in range(min(state.rounds + 1, rounds), rounds + 1):
        centres, labels = _refilled(x, state), state.labels
        for cluster in labels.unique():
            centres[cluster] = mean_of_checked(x[labels == cluster], manifold)
        state = _assign(x, manifold, centres, done)
        least, idle = (state.cost, 0) if state.cost < least else (least, idle + 1)
        if state.labels.equal(labels) or idle == _PATIENCE:
            return state
    warn_caller(f"KMeans: points still change clusters after {rounds} rounds; raise max_iter")
    return state


def _totals(state: _State, rows: Tensor) -> Tensor:
    """The sum of the points' rows over each cluster."""
    zeros = state.squares.new_zeros(len(state.centres), rows.shape[1])
    return zeros.index_add_(0, state.labels, widen(rows))


def _refilled(x: Tensor, state: _State) -> Tensor:
    """The centres, with those that have no points moved to the points that are served worst."""
    empty = state.labels.bincount(minlength=len(state.centres)) == 0
    worst = state.squares.topk(int(empty.sum())).indices
    return state.centres.index_put((empty,), x[worst])
