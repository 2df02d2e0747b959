"""A picture of data in the hyperbolic plane."""

import copy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..._core.arrays import (
    Data,
    RandomState,
    as_array,
    as_generator,
    as_samples,
    as_tensor,
    beside,
    like,
)
from ..._core.checks import check_choice, check_count
from ..._core.estimator import Transformer
from ..._core.modes import training_mode
from ...cluster import looks_like_distances
from ...manifolds import Euclidean, Manifold, PoincareBall, RiemannianManifold
from ...manifolds._checks import as_data, check_manifold, model_for_points
from ...manifolds._unit_curvature import UNIT, from_unit_space, to_unit_space
from ...manifolds._zoom import zoom_for, zoomed
from ...neighbors import knn
from .._distances import read_distances
from .features import Reduction, as_rows, fit_reduction, reduced, require_finite_rows
from .layout import lay_out
from .neighborhoods import Items, links_of, paths_from
from .precomputed import check_distances, check_graph, distinct_items, least_entries

_LEAST_LANDMARKS, _PATHS = 128, 1 << 20  # every point of a small set is a landmark
_REACH = 0.3  # how near two neighbours must lie on the map to count as one place for a new row
_QUERY_BLOCK = 1 << 22
_METRICS = "euclidean", "cosine", "precomputed"


class DiskMap(Transformer):
    """A map of data in the hyperbolic plane, which keeps each row's neighbours near it.

    It parts clusters as t-SNE does. Where the data's branches fit a plane, it also keeps their
    lengths. All points lie within the radius 3/√c, which is 0.905 of the Poincaré disk's. Equal
    rows get one place. It computes on the CPU, in time that grows as the square of the rows.

    Args:
        n_neighbors: how many rows count as near one. More give a coarser map.
        manifold: the hyperbolic model of the map, by default the unit Poincaré ball.
        input_manifold: the manifold of the rows, if they are points. Otherwise they are dense or
            sparse features, which should share a unit, and more than 100 of them are reduced to 50
            principal components.
        metric: ``"euclidean"``; ``"cosine"``, which takes only each row's direction; or
            ``"precomputed"``, for a symmetric matrix of distances, or a sparse one that holds each
            item's nearest, as scikit-learn's ``kneighbors_graph(mode="distance")`` does.
        verbose: show a progress bar.

    Attributes:
        embedding_: the map's points, as a tensor if x was one, and otherwise as an array.
        manifold_: their manifold.

    >>> features = torch.randn(60, 5) + 9 * torch.eye(5)[torch.arange(60) % 3]
    >>> disk = hm.embedding.DiskMap(random_state=0).fit(features)
    >>> ax = hm.plot.disk(disk.embedding_, disk.manifold_, labels=torch.arange(60) % 3)
    >>> disk.transform(torch.randn(4, 5)).shape
    torch.Size([4, 2])
    """

    metric = "euclidean"  # older pickles have none

    def __init__(
        self,
        n_neighbors: int = 10,
        manifold: Manifold | None = None,
        input_manifold: RiemannianManifold | None = None,
        random_state: RandomState = None,
        *,
        metric: str = "euclidean",
        verbose: bool = False,
    ) -> None:
        self.n_neighbors, self.manifold, self.input_manifold = n_neighbors, manifold, input_manifold
        self.random_state, self.metric, self.verbose = random_state, metric, verbose

    def fit(self, x: Data, y: Any = None) -> Self:
        """Map the rows of x, ``(count, n)``, or the items between which x holds distances."""
        check_choice("DiskMap", "metric", self.metric, _METRICS)
        count = check_count("DiskMap", "n_neighbors", self.n_neighbors)
        manifold = model_for_points("DiskMap", self.manifold)
        seed = as_generator("DiskMap", self.random_state).integers(2**63)
        generator = torch.Generator().manual_seed(int(seed))
        source = self.input_manifold
        if source is not None:
            check_manifold("DiskMap", "input_manifold", source, RiemannianManifold)
            if self.metric != "euclidean":
                raise ValueError(
                    f"DiskMap: metric={self.metric!r} clashes with input_manifold, whose own "
                    "distance compares the rows; pass only one of them"
                )
            source = copy.deepcopy(source).cpu().requires_grad_(False)  # its c may go on learning
        samples, dtype = _samples(x, source)
        if not samples.shape[0]:
            raise ValueError(f"DiskMap: x has no rows; its shape is {samples.shape}")
        rows, reduction = None, None
        with training_mode():
            # Paths take twice the neighbours, and so wind less.
            if self.metric == "precomputed":
                items, repeats = distinct_items(_checked_matrix(samples), 2 * count)
            else:
                _refuse_distances(samples)
                _check_rows(samples, source)
                if source is None:
                    reduction = fit_reduction(samples, generator, self.metric == "cosine")
                rows, repeats = _rows(samples, reduction).unique(dim=0, return_inverse=True)
                items = _items(rows, source, 2 * count)
            space = to_unit_space(PoincareBall(), _places(items, count, generator, self.verbose))
        self._space = space[repeats] if rows is None else space
        self._source, self._rows, self._count = source, rows, min(count, len(self._space))
        self._reduction = None if reduction is None else tuple(reduction)
        self.manifold_ = manifold
        self.embedding_ = like(x, self._as_points(space[repeats], x, dtype))
        self._record_columns(x, samples.shape[1])
        return self

    def fit_transform(self, x: Data, y: Any = None) -> Any:
        """:meth:`fit`, and return a copy of ``embedding_``."""
        return self._as_output(x, torch.as_tensor(self.fit(x).embedding_).clone())

    def transform(self, x: Data) -> Any:
        """Place new rows among their neighbours, each on its own. The map does not move.

        A row that ``fit`` saw gets its place again. One whose neighbours lie in several groups
        joins the group that has most of them, and does not land in the gap between. Under
        ``"precomputed"``, x holds each new item's distances to the fitted ones, dense or sparse.
        """
        self._require_fitted("embedding_")
        self._check_columns(x)
        samples, dtype = _samples(x, self._source)
        if self._rows is None:
            check_distances(samples)
        self._check_width(samples.shape, self.n_features_in_)
        step = max(1, _QUERY_BLOCK // self._count**2)
        blocks = zip(*(part.split(step) for part in self._nearest(samples)), strict=True)
        space = torch.cat([self._place(*block) for block in blocks])
        return self._as_output(x, self._as_points(space, x, dtype))

    def _nearest(self, samples: Any) -> tuple[Tensor, Tensor]:
        if self._rows is not None:
            _check_rows(samples, self._source)
            rows = _rows(samples, self._reduction)
            return knn(rows, self._rows, _space_of(self._source), self._count)
        distances, neighbors = least_entries(samples, self._count)
        if len(lone := distances[:, 0].isinf().nonzero()):
            raise ValueError(f"DiskMap: x[{int(lone[0])}] holds no distance to any fitted item")
        return distances, neighbors

    def _place(self, distances: Tensor, neighbors: Tensor) -> Tensor:
        shares = (distances[:, :1] / distances).double().nan_to_num(1) ** 2
        places = self._space[neighbors]
        together = (-((UNIT.cdist(places) / _REACH) ** 2)).exp() * shares.unsqueeze(1)
        best = together[torch.arange(len(places), device="cpu"), together.sum(2).argmax(1)]
        return UNIT.centroid(places, best)

    def _as_points(self, space: Tensor, x: Data, dtype: torch.dtype) -> Tensor:
        return beside(from_unit_space(self.manifold_, space, dtype).detach(), x)

    def _output_names(self) -> list[str]:
        return ["diskmap_time"] * self.manifold_.store_time + ["diskmap0", "diskmap1"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.input_manifold is None
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


def _samples(x: Data, source: RiemannianManifold | None) -> tuple[Any, torch.dtype]:
    """x as an array or a CSR matrix, and the dtype of its map. Half precision gets float32."""
    if source is not None and getattr(x, "dtype", None) in (torch.float16, torch.bfloat16, "f2"):
        points = as_data("DiskMap", "x", x, source, RiemannianManifold, least=0)
        x = source.projx(points.cpu().float())  # a stored time is derived anew
    samples = as_samples("DiskMap", "x", as_array(x) if isinstance(x, Tensor) else x, sparse=True)
    dtype = torch.float64 if samples.dtype.itemsize > 4 else torch.float32
    return as_rows(samples), dtype


def _check_rows(samples: Any, source: RiemannianManifold | None) -> None:
    if source is None:
        require_finite_rows("DiskMap", samples)
    else:
        as_data("DiskMap", "x", as_samples("DiskMap", "x", samples), source, RiemannianManifold, 0)


def _rows(samples: Any, reduction: tuple[Any, ...] | None) -> Tensor:
    """The rows to search: points as they are, and features reduced."""
    if reduction is None:
        return as_tensor("DiskMap", "x", samples)
    return reduced(samples, Reduction(*reduction))


def _checked_matrix(samples: Any) -> Any:
    if isinstance(samples, np.ndarray):
        return read_distances("DiskMap", samples)
    check_graph(samples)
    return samples


def _refuse_distances(samples: Any) -> None:
    if looks_like_distances(samples):
        raise ValueError(
            "DiskMap: x looks like a distance matrix, but each row is read as an item's "
            "coordinates. Pass metric='precomputed', with no input_manifold. If these are "
            "coordinates, give the rows in another order"
        )


def _space_of(source: RiemannianManifold | None) -> RiemannianManifold:
    return Euclidean() if source is None else source


def _items(rows: Tensor, source: RiemannianManifold | None, count: int) -> Items:
    space = _space_of(source)
    rows = zoomed(space, rows, zoom_for(space, rows))
    distances, neighbors = knn(rows, rows, space, min(count + 1, len(rows)))  # the first is itself
    return Items(distances[:, 1:], neighbors[:, 1:], lambda some: space.cdist(rows[some], rows))


def _places(items: Items, count: int, generator: torch.Generator, verbose: bool) -> Tensor:
    """In the unit disk."""
    if (total := len(items.distances)) == 1:
        return torch.zeros(1, 2, dtype=torch.float64)
    landmarks = torch.randperm(total, generator=generator)[: max(_LEAST_LANDMARKS, _PATHS // total)]
    links, paths = links_of(items, count), paths_from(landmarks, items)
    return lay_out(links, paths, generator, verbose).double()
