"""The clustering autoencoder as a scikit-learn estimator."""

import copy
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

import hypermath as hm

from ..common.cli import InputError
from ..common.training import Trainer
from . import recipes, scoring
from .arrays import as_inputs, check_metric, encoding_of, plain, refuse_another_scale
from .columns import Array, Rows
from .markers import find_markers
from .models import Autoencoder, Inputs
from .networks import new_network, stored_network
from .settings import Settings, as_parameters, as_settings

if TYPE_CHECKING:  # these need packages that an array does not
    from ..common.encoding import Encoding
    from .earlier import EarlierRun

LEAST_ITEMS = 8


class HierarchicalAutoencoder(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    """Learn a hierarchy of a table's rows, or of images, without labels.

    An autoencoder gives neighbouring items a deep common ancestor in hyperbolic space. A linkage
    then builds the tree of its points, and a cut of that tree gives the clusters.

    X is one of these:

    - An array or tensor of finite numbers, ``(rows, columns)``.
    - A sparse matrix, such as one of tf-idf. It is never made dense.
    - A DataFrame. Its categories, booleans and dates are encoded and its gaps imputed, and columns
      of names or free text are left out. Later frames may have the columns in any order.
    - Images, ``(count, height, width)``, or with an axis of channels before or after those two.

    Args:
        n_clusters: where to cut the tree. By default, the cut with the best silhouette.
        random_state: an integer gives the result of the command line's ``--seed``.
        manifold: the hyperbolic model of the points, by default the unit Poincaré ball. Training
            works on a copy, and learns its c if that is learnable.
        n_components: the points' dimension.
        metric: ``"euclidean"``; ``"cosine"``, which takes only each row's direction; or
            ``"precomputed"``. X is then a square matrix of distances, and new items are given by
            their distances to the fitted ones.
        scaling: ``"shared"`` keeps a table's columns in proportion, which suits those of one unit.
            ``"columns"`` standardises each. ``"auto"`` decides from the data, and gives
            counts of words tf-idf weights. Other sparse rows are left in proportion.
        linkage: a method of :func:`~hypermath.cluster.linkage`. By default ``"ward"``, or above
            20,000 items ``"lorentz_ward"``.
        n_neighbors: an item's neighbours in the graph: 10, or fewer for under 40 items.
        walk: the random steps in that graph from an item to its partner.
        radius: the points' greatest radius, in units of 1/√c.
        temperature: divides the ancestors' depths in the loss.
        epochs: passes over the data. The default suits its size.
        device: where to train. The fitted estimator is on the CPU.
        verbose: print what is done with each column, and show a progress bar.

    Attributes:
        embedding_: each item's point, as a tensor if X was one, and otherwise as an array.
        manifold_: the points' manifold.
        linkage_: the tree, as a SciPy linkage matrix.
        labels_: each item's cluster, numbered from 0.
        n_clusters_: the number of clusters.
        scaling_: ``"shared"``, ``"columns"`` or ``"tf-idf"``; images are ``"shared"``.
        encoding_: for a DataFrame, how its columns became numbers; see its ``describe()``.

    >>> from hypermath.examples.clustering import HierarchicalAutoencoder
    >>> rows = torch.randn(90, 4) + 9 * torch.eye(4)[torch.arange(90) % 3]
    >>> model = HierarchicalAutoencoder(n_clusters=3, random_state=0, epochs=40).fit(rows)
    >>> torch.tensor(model.labels_).bincount()
    tensor([30, 30, 30])
    >>> model.predict(9 * torch.eye(4)[:3]).tolist() == model.labels_[:3].tolist()
    True
    >>> list(model.markers(1)[model.labels_[2]])
    [2]
    """

    embedding_: Any
    manifold_: Any
    metric = "euclidean"  # as in a pickle older than these two
    _rows: Rows = None

    def __init__(
        self,
        n_clusters: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        *,
        manifold: hm.Manifold | None = None,
        n_components: int = 16,
        metric: str = "euclidean",
        scaling: str = "auto",
        linkage: str | None = None,
        n_neighbors: int | None = None,
        walk: int = 3,
        radius: float = 3.0,
        temperature: float = 1.0,
        epochs: int | None = None,
        batch_size: int = 256,
        lr: float = 3e-3,
        device: str | torch.device = "cpu",
        verbose: bool = False,
    ) -> None:
        self.n_clusters, self.random_state, self.manifold = n_clusters, random_state, manifold
        self.n_components, self.scaling, self.linkage = n_components, scaling, linkage
        self.n_neighbors, self.walk, self.radius = n_neighbors, walk, radius
        self.temperature, self.epochs, self.batch_size = temperature, epochs, batch_size
        self.metric, self.lr, self.device, self.verbose = metric, lr, device, verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the network on X, and build and cut the tree of its items. y is ignored."""
        settings, given = as_settings(self.get_params(deep=False)), plain(X)
        encoding = None if self.metric == "precomputed" else encoding_of(given)
        for name in ("network_", "embedding_", "linkage_", "labels_", "n_clusters_", "_rows"):
            self.__dict__.pop(name, None)  # a fit that fails must not leave half of the last one
        inputs = as_inputs(self, given, encoding, reset=True)
        self._check_count(inputs.shape[0])
        check_metric(inputs, self.metric, fitting=True)
        trainer = Trainer(settings, self.verbose)
        for line in encoding.describe() if encoding else ():
            trainer.say(f"{line}.")
        recipes.choose_defaults(settings, inputs.shape)
        gpus = range(torch.cuda.device_count())
        with torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
            torch.manual_seed(settings.seed)
            self._fit_network(inputs, encoding, settings, trainer)
        self._fit_tree(inputs)
        self.network_.cpu()
        if isinstance(X, Tensor):
            self.embedding_ = torch.from_numpy(self.embedding_).to(X.device)
        return self

    def transform(self, X: Any) -> Any:
        """The points of new items."""
        points = self._embed(X)
        return points.to(X.device) if isinstance(X, Tensor) else points.numpy()

    def predict(self, X: Any) -> Array:
        """Give each new item the cluster of the nearest fitted one."""
        points = self._embed(X)
        self._check_tree()
        return self._clusters_of(points)

    def cut(self, n_clusters: int | None) -> Array:
        """Cut the tree again, without training, and return the new ``labels_``.

        ``predict``, ``exemplars`` and ``markers`` then use these clusters. ``None`` takes the cut
        with the best silhouette.
        """
        self._check_tree()
        if n_clusters is not None:
            check_scalar(n_clusters, "n_clusters", Integral, min_val=1, max_val=len(self.labels_))
        self._cut(n_clusters)
        return self.labels_

    def exemplars(self, n: int = 5) -> dict[int, Array]:
        """For each cluster, the positions in X of its n most central items, the best first."""
        self._check_tree()
        check_scalar(n, "n", Integral, min_val=1)
        points, found = self._points(), {}
        for cluster in range(self.n_clusters_):
            members = np.flatnonzero(self.labels_ == cluster)
            own = points[members].double()
            distances = self.manifold_.dist(own, hm.stats.frechet_mean(own, self.manifold_))
            found[cluster] = members[distances.numpy().argsort(kind="stable")[:n]]
        return found

    def markers(self, n: int = 5) -> dict[int, dict[str | int, float]]:
        """For each cluster, the n columns in which it differs most from the rest, the best first.

        Columns are a DataFrame's names, such as ``"coat=fur"`` for a category, or else positions.
        Each comes with its mean in the cluster less its mean elsewhere, in the column's standard
        deviations, so a negative figure marks a column that is low in the cluster.
        """
        self._check_tree()
        check_scalar(n, "n", Integral, min_val=1)
        if not self._has_columns():
            raise ValueError(
                "images and distances have no columns to mark a cluster; see exemplars"
            )
        if self._rows is None:
            raise ValueError("this model was stored without its rows; fit it again for markers")
        names = self.encoding_.columns if self.encoding_ else range(self._rows.shape[1])
        return {
            cluster: {names[marker.column]: marker.effect for marker in markers}
            for cluster, markers in enumerate(find_markers(self._rows, self.labels_, n))
        }

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a run of the command line, from its folder.

        ``labels_`` are the numbers of its ``clusters.csv``, less one. From a ``checkpoint.pt``
        alone, only ``transform`` works.
        """
        from .earlier import load_run

        try:
            return cls._from_run(load_run(Path(path)))
        except InputError as error:
            raise ValueError(str(error)) from None

    @classmethod
    def _from_run(cls, run: "EarlierRun") -> Self:
        self = cls(**as_parameters(run.settings))
        settings = Settings.among(run.settings)
        with torch.random.fork_rng(devices=[]):
            network = stored_network(settings, self._new_manifold(), run.shape, run.weights)
        self._adopt(network, settings.geometry, run.encoding)
        if len(run.shape) == 1:
            self.n_features_in_ = len(run.encoding.inputs) if run.encoding else run.shape[0]
        if run.columns:
            names = [c.name for c in run.encoding.inputs] if run.encoding else run.columns
            self.feature_names_in_ = np.array(names, dtype=object)
        if run.points is not None and run.tree is not None:
            self.embedding_, self.linkage_, self._rows = run.points, run.tree, run.rows
            self._cut(self.n_clusters)
        return self

    def _check_count(self, count: int) -> None:
        if count < LEAST_ITEMS:
            raise ValueError(f"training needs {LEAST_ITEMS} items, but X has n_samples={count}")
        if (self.n_clusters or 0) > count:
            raise ValueError(f"n_clusters must be at most the number of items, {count}")
        if (self.n_neighbors or 0) >= count:
            raise ValueError(f"n_neighbors must be less than the number of items, {count}")
        if self.linkage is not None:
            hm.cluster.check_linkage_fits(count, self.linkage)

    def _check_tree(self) -> None:
        check_is_fitted(self, "network_")
        check_is_fitted(self, "labels_", msg="the run that this %(name)s came from has no tree")

    def _new_manifold(self) -> hm.Manifold:
        return hm.PoincareBall() if self.manifold is None else copy.deepcopy(self.manifold)

    def _fit_network(
        self,
        inputs: Inputs,
        encoding: "Encoding | None",
        settings: Settings,
        trainer: Trainer,
    ) -> None:
        """The command line passes a trainer that keeps checkpoints, and has further settings."""
        if weights := trainer.resumed_weights:
            network = stored_network(settings, self._new_manifold(), inputs.shape[1:], weights)
        else:
            indicators = encoding.indicators if encoding else None
            network = new_network(settings, self._new_manifold(), inputs, indicators)
        with trainer.started(network):
            train = recipes.train_paper if settings.recipe == "paper" else recipes.train_best
            train(trainer, network, inputs, settings)
        self._adopt(network, settings.geometry, encoding)

    def _adopt(self, network: Autoencoder, geometry: str, encoding: "Encoding | None") -> None:
        self.network_, self.encoding_ = network.eval(), encoding
        self.scaling_ = network.scaler.kind
        space = hm.Euclidean() if geometry == "euclidean" else copy.deepcopy(network.manifold)
        self.manifold_ = space.cpu().requires_grad_(False)

    def _fit_tree(self, inputs: Inputs) -> None:
        points = self.network_.embed(inputs).cpu()
        curved = self.manifold_ if isinstance(self.manifold_, hm.Manifold) else None
        self.linkage_, self._method = scoring.build_tree(points, curved, self.linkage)
        self.embedding_ = points.numpy()
        if self._has_columns():
            self._rows = inputs.numpy() if isinstance(inputs, Tensor) else inputs
        self._cut(self.n_clusters)

    def _cut(self, count: int | None) -> None:
        tree, points = self.linkage_, self._points().numpy()
        self.n_clusters_ = int(count or scoring.best_cut(tree, points, self.manifold_))
        self.labels_ = scoring.cut(tree, self.n_clusters_).astype(np.int64) - 1

    def _points(self) -> Tensor:
        return torch.as_tensor(self.embedding_, device="cpu")

    def _fitted_metric(self) -> str:
        return getattr(self.network_.scaler, "metric", "euclidean")

    def _has_columns(self) -> bool:
        return len(self.network_.shape) == 1 and self._fitted_metric() != "precomputed"

    def _embed(self, x: Any) -> Tensor:
        check_is_fitted(self, "network_")
        inputs = as_inputs(self, plain(x), self.encoding_, reset=False)
        if inputs.shape[1:] != self.network_.shape:
            raise ValueError(
                f"the fitted items have the shape {self.network_.shape}, but those of X have "
                f"{tuple(inputs.shape[1:])}"
            )
        check_metric(inputs, self._fitted_metric(), fitting=False)
        both_are_bytes = inputs.dtype == torch.uint8 and self.network_.scaler.statistics is None
        if inputs.ndim > 2 and not both_are_bytes:
            refuse_another_scale(float(self.network_.scaler(inputs.max())))
        return self.network_.embed(inputs).cpu()

    def _clusters_of(self, points: Tensor) -> Array:
        nearest = hm.neighbors.knn(points, self._points(), self.manifold_, 1)[1]
        return self.labels_[nearest.numpy()[:, 0]]

    @property
    def _n_features_out(self) -> int:
        return int(self.embedding_.shape[1])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        distances = self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.positive_only = distances
        tags.input_tags.three_d_array = tags.input_tags.sparse = not distances
        return tags
