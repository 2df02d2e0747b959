"""The clustering autoencoder as a scikit-learn estimator."""

import copy
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

import hypermath as hm

from ..common.cli import InputError
from ..common.encoding import Encoding
from ..common.training import Trainer
from . import recipes, scoring
from .arrays import as_inputs, plain, refuse_another_scale
from .earlier import EarlierRun, load_run
from .items import Items
from .models import Autoencoder
from .scoring import Array
from .settings import as_parameters, as_settings

LEAST_ITEMS = 8


class HierarchicalAutoencoder(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    """Learn a hierarchy of a table's rows, or of images, without labels.

    An autoencoder gives neighbouring items a deep common ancestor in hyperbolic space. A linkage
    then builds the tree of its points, and a cut of that tree gives the clusters.

    X is one of these:

    - An array or tensor of finite numbers, ``(rows, columns)``.
    - A DataFrame. Its categories, booleans and dates are encoded and its gaps imputed, and columns
      of names or free text are left out. Later frames may have the columns in any order.
    - Images, ``(count, height, width)``, or with an axis of channels before or after those two.

    Args:
        n_clusters: where to cut the tree. By default, the cut with the best silhouette.
        random_state: an integer gives the result of the command line's ``--seed``.
        manifold: the hyperbolic model of the points, by default the unit Poincaré ball. Training
            works on a copy, and learns its c if that is learnable.
        n_components: the points' dimension.
        scaling: ``"shared"`` keeps a table's columns in proportion, which suits those of one unit.
            ``"columns"`` standardises each. ``"auto"`` decides from the data.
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
        scaling_: ``"shared"`` or ``"columns"``; images are ``"shared"``.
        encoding_: for a DataFrame, how its columns became numbers; see its ``describe()``.

    >>> from hypermath.examples.clustering import HierarchicalAutoencoder
    >>> rows = torch.randn(90, 4) + 9 * torch.eye(4)[torch.arange(90) % 3]
    >>> model = HierarchicalAutoencoder(n_clusters=3, random_state=0, epochs=40).fit(rows)
    >>> torch.tensor(model.labels_).bincount()
    tensor([30, 30, 30])
    >>> model.predict(9 * torch.eye(4)[:3]).tolist() == model.labels_[:3].tolist()
    True
    """

    embedding_: Any
    manifold_: Any

    def __init__(
        self,
        n_clusters: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        *,
        manifold: hm.Manifold | None = None,
        n_components: int = 16,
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
        self.lr, self.device, self.verbose = lr, device, verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the network on X, and build and cut the tree of its items. y is ignored."""
        settings, given = as_settings(self.get_params(deep=False)), plain(X)
        encoding = Encoding.fit(given) if isinstance(given, pd.DataFrame) else None
        for name in ("network_", "embedding_", "linkage_", "labels_", "n_clusters_"):
            self.__dict__.pop(name, None)  # a fit that fails must not leave half of the last one
        inputs = as_inputs(self, given, encoding, reset=True)
        self._check_count(len(inputs))
        items = Items(inputs, len(inputs), None, None, encoding=encoding)
        trainer = Trainer(settings, self.verbose)
        for line in encoding.describe() if encoding else ():
            trainer.say(f"{line}.")
        recipes.choose_defaults(settings, items)
        gpus = range(torch.cuda.device_count())
        with torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
            torch.manual_seed(settings.seed)
            self._fit_network(items, trainer)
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
        check_is_fitted(self, "labels_", msg="the run that this %(name)s came from has no tree")
        return self._clusters_of(points)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a run of the command line, from its folder.

        ``labels_`` are the numbers of its ``clusters.csv``, less one. From a ``checkpoint.pt``
        alone, only ``transform`` works.
        """
        try:
            return cls._from_run(load_run(Path(path)))
        except InputError as error:
            raise ValueError(str(error)) from None

    @classmethod
    def _from_run(cls, run: EarlierRun) -> Self:
        self = cls(**as_parameters(run.settings))
        with torch.random.fork_rng(devices=[]):
            network = Autoencoder(run.settings, run.shape)
        network.to(getattr(torch, run.settings["dtype"])).load_state_dict(run.weights)
        self._adopt(network, run.settings["geometry"], run.encoding)
        if len(run.shape) == 1:
            self.n_features_in_ = len(run.encoding.inputs) if run.encoding else run.shape[0]
        if run.columns:
            names = [c.name for c in run.encoding.inputs] if run.encoding else run.columns
            self.feature_names_in_ = np.array(names, dtype=object)
        if run.points is not None and run.tree is not None:
            self._cut(run.points, run.tree)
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

    def _fit_network(self, items: Items, trainer: Trainer) -> None:
        """The command line passes a trainer that keeps checkpoints, and has further settings."""
        settings = trainer.args
        manifold = hm.PoincareBall() if self.manifold is None else copy.deepcopy(self.manifold)
        network = Autoencoder(vars(settings), items.inputs.shape[1:], manifold)
        recipes.fit_scaler(network.scaler, items, settings)
        with trainer.started(network):
            train = recipes.train_paper if settings.recipe == "paper" else recipes.train_best
            train(trainer, network, items)
        self._adopt(network, settings.geometry, items.encoding)

    def _adopt(self, network: Autoencoder, geometry: str, encoding: Encoding | None) -> None:
        self.network_, self.encoding_ = network.eval(), encoding
        self.scaling_ = network.scaler.kind
        space = hm.Euclidean() if geometry == "euclidean" else copy.deepcopy(network.manifold)
        self.manifold_ = space.cpu().requires_grad_(False)

    def _fit_tree(self, inputs: Tensor) -> None:
        points = self.network_.embed(inputs).cpu()
        curved = self.manifold_ if isinstance(self.manifold_, hm.Manifold) else None
        tree, self._method = scoring.build_tree(points, curved, self.linkage)
        self._cut(points.numpy(), tree)

    def _cut(self, points: Array, tree: Array) -> None:
        self.embedding_, self.linkage_ = points, tree
        self.n_clusters_ = self.n_clusters or scoring.best_cut(tree, points, self.manifold_)
        self.labels_ = scoring.cut(tree, self.n_clusters_).astype(np.int64) - 1

    def _embed(self, x: Any) -> Tensor:
        check_is_fitted(self, "network_")
        inputs = as_inputs(self, plain(x), self.encoding_, reset=False)
        if inputs.shape[1:] != self.network_.shape:
            raise ValueError(
                f"the fitted items have the shape {self.network_.shape}, but those of X have "
                f"{tuple(inputs.shape[1:])}"
            )
        both_are_bytes = inputs.dtype == torch.uint8 and self.network_.scaler.statistics is None
        if inputs.dim() > 2 and not both_are_bytes:
            refuse_another_scale(float(self.network_.scaler(inputs.max())))
        return self.network_.embed(inputs).cpu()

    def _clusters_of(self, points: Tensor) -> Array:
        fitted = torch.as_tensor(self.embedding_, device="cpu")
        return self.labels_[hm.neighbors.knn(points, fitted, self.manifold_, 1)[1].numpy()[:, 0]]

    @property
    def _n_features_out(self) -> int:
        return int(self.embedding_.shape[1])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.input_tags.three_d_array = True
        return tags
