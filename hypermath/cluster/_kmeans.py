"""Flat clusters around Fréchet means."""

import math
from typing import Any, Self

import torch
from torch import Tensor

from .._core.arrays import Data, RandomState, as_generator, as_samples, as_tensor, beside, like
from .._core.callers import warn_caller
from .._core.checks import check_count
from .._core.dtypes import cast, result_dtype
from .._core.estimator import Transformer
from ..manifolds import PoincareBall, RiemannianManifold
from ..manifolds._checks import as_data
from ..manifolds._zoom import at_any_scale, zoom_for, zoomed
from ..stats._frechet import mean_of_checked
from ._lloyd import Assignment, ByDistances, CancellationError, by_products

_PATIENCE = 3  # exact rounds that gain nothing, after which only rounding moves the points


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
        exact = ByDistances(points, manifold)
        plan = count, generator, starts, rounds, self.verbose
        try:
            found = (by_products(points, manifold) or exact).search(*plan)
        except CancellationError:
            found = exact.search(*plan)
        best = _exact_rounds(exact, exact.assign(*found), rounds)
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

    def _assigned(self, x: Data) -> Assignment:
        points, centres = self._checked(x)
        zoom, dtype = zoom_for(self.manifold_, points, centres), result_dtype(points, centres)
        if zoom != 1:
            points, centres = (
                zoomed(self.manifold_, cast(z, dtype), zoom) for z in (points, centres)
            )
        state = ByDistances(points, self.manifold_).assign(centres)
        return state._replace(cost=state.cost / zoom / zoom)

    def _checked(self, x: Data) -> tuple[Tensor, Tensor]:
        self._require_fitted("cluster_centers_")
        self._check_columns(x)
        points = as_tensor("KMeans", "x", as_samples("KMeans", "x", x))
        self._check_width(points.shape, self.n_features_in_)
        as_data("KMeans", "x", points, self.manifold_, RiemannianManifold, least=0)
        return points, beside(as_tensor("KMeans", "centres", self.cluster_centers_), points)

    def _output_names(self) -> list[str]:
        return [f"kmeans{i}" for i in range(len(self.cluster_centers_))]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "clusterer"
        return tags


def _exact_rounds(exact: ByDistances, state: Assignment, rounds: int) -> Assignment:
    """Lloyd's rounds with exact means, until no point changes its cluster.

    Only the means of clusters that have changed are found again.
    """
    if not state.cost:
        return state
    x, least, idle, stale = exact.x, math.inf, 0, state.labels.unique()
    for done in range(min(state.rounds + 1, rounds), rounds + 1):
        centres, labels = state.refilled(x), state.labels
        for cluster in stale.tolist():
            if len(members := x[labels == cluster]):
                centres[cluster] = mean_of_checked(members, exact.manifold, centres[cluster])
        state = exact.assign(centres, done)
        least, idle = (state.cost, 0) if state.cost < least else (least, idle + 1)
        stale = torch.stack([labels, state.labels])[:, labels != state.labels].unique()
        if not len(stale) or idle == _PATIENCE:
            return state
    warn_caller(f"KMeans: points still change clusters after {rounds} rounds; raise max_iter")
    return state
