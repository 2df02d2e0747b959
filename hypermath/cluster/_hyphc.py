"""HypHC: a tree from similarities alone, by optimising the leaves' embeddings."""

import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .._core.arrays import RandomState, as_array, as_generator
from .._core.checks import check_count, check_positive
from .._core.estimator import Estimator
from .._core.extras import progress
from .._core.trees import read_tree
from ..manifolds import Manifold
from ..manifolds._checks import model_for_points
from ..manifolds._unit_curvature import UNIT, from_unit_space
from ._distance_matrices import refuse_distances_as_similarities
from ._hyphc_descent import RADIUS, TripletSampler, descend
from ._interchange import improve
from ._linkage import linkage
from ._metrics import dasgupta_cost, placement_score
from ._similarities import as_matrix, read_similarities, without_negative

_STAGES, _DECODED = 4, 1200  # of one start at most: the trees, and the leaves in all of them


class HypHC(Estimator):
    """Hierarchical clustering by gradient descent on Dasgupta's cost (Chami et al., 2020).

    The leaves lie on a sphere, and descend :func:`dasgupta_loss` on triplets made of a pair drawn
    in proportion to its similarity and a uniform third leaf. Those are the terms of the cost, so a
    few similar pairs among many leaves are all seen. The leaves are then decoded by
    ``linkage(method="lca")``.

    Args:
        manifold: the model of ``embedding_``; the unit ball by default. The tree does not depend
            on it.
        dim: the dimension of the embedding.
        steps, batch_size, lr: Adam's steps, the triplets in each, and its rate.
        temperature: the softmax's at the end, at c = 1. It starts ten times as high.
        n_init: how many starts to take the cheapest tree from. They share their triplets.
        refine: whether to exchange neighbouring subtrees afterwards, while that lowers the cost.
            A height is then 1 less the mean similarity across the merge, as a share of the
            greatest such mean.
        verbose: whether to show progress bars.

    Attributes:
        linkage_: the tree, as a SciPy linkage matrix.
        cost_: its :func:`dasgupta_cost`.
        embedding_: the leaves, as an array of points.
        manifold_: their manifold.

    >>> similarities = [[0, 0, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]]
    >>> hm.cluster.HypHC(random_state=0, steps=50).fit(similarities).cost_
    4.0
    """

    verbose = False  # older pickles have none

    def __init__(
        self,
        random_state: RandomState = None,
        *,
        manifold: Manifold | None = None,
        dim: int = 8,
        steps: int = 300,
        batch_size: int = 4096,
        lr: float = 0.1,
        temperature: float = 0.1,
        n_init: int = 3,
        refine: bool = True,
        verbose: bool = False,
    ) -> None:
        self.random_state, self.manifold, self.dim = random_state, manifold, dim
        self.steps, self.batch_size, self.lr = steps, batch_size, lr
        self.temperature, self.n_init, self.refine = temperature, n_init, refine
        self.verbose = verbose

    def fit(self, similarities: Any, y: Any = None) -> Self:
        """Fit a symmetric matrix of similarities, at least 0: dense, SciPy or torch sparse.

        A matrix of distances is refused. The diagonal serves only to tell the two apart.
        """
        manifold = model_for_points("HypHC", self.manifold)
        for name, least in (("dim", 2), ("steps", 1), ("batch_size", 1), ("n_init", 1)):
            check_count("HypHC", name, getattr(self, name), least)
        for name in ("lr", "temperature"):
            check_positive("HypHC", name, getattr(self, name))
        matrix = as_matrix(similarities)
        pairs = read_similarities("HypHC", matrix)
        if pairs.shape[0] < 2:
            raise ValueError("HypHC: similarities must cover at least 2 leaves, got 1 sample")
        pairs = without_negative(pairs)
        refuse_distances_as_similarities(matrix)
        embeddings = self._embed(TripletSampler(pairs, as_generator("HypHC", self.random_state)))
        candidates = []
        for leaves in progress(embeddings, "HypHC's trees", self.verbose):
            tree = linkage(leaves, UNIT, "lca")
            tree = improve(tree, pairs) if self.refine else tree
            candidates.append((dasgupta_cost(tree, pairs), tree, leaves))
        self.cost_, self.linkage_, leaves = min(candidates, key=lambda candidate: candidate[0])
        self.embedding_ = as_array(from_unit_space(manifold, leaves, leaves.dtype))
        self.manifold_ = manifold
        self._record_columns(similarities, pairs.shape[0])
        return self

    def score(self, similarities: Any, y: Any = None) -> float:
        """How well the tree suits new leaves, from 0 to 1. Higher is better, and y is ignored.

        ``similarities`` is ``(new leaves, fitted leaves)``, as cross-validation cuts it. Each new
        leaf joins the tree where its own pairs cost least. The score is the Dasgupta cost that this
        saves over joining at the root, as a share of what is saved if every pair is of siblings.
        """
        self._require_fitted("linkage_")
        self._check_columns(similarities)
        rows = as_matrix(similarities)
        self._check_width(rows.shape, len(self.linkage_) + 1)
        return placement_score(read_tree("HypHC", self.linkage_), without_negative(rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = tags.input_tags.sparse = True
        return tags

    def _embed(self, sampler: TripletSampler) -> Tensor:
        """The float64 leaves to decode: of each start at its end, and for few leaves also earlier.

        Where the exchanges end up is partly chance, which more trees even out.
        """
        shape = self.n_init, sampler.leaves, self.dim
        directions = sampler.generator.standard_normal(shape, dtype=np.float32)
        steps = progress(range(self.steps if sampler.informative else 0), "HypHC", self.verbose)
        batches = (sampler.draw(self.batch_size) for _ in steps)
        stages = min(_DECODED // sampler.leaves, _STAGES) if self.refine else 0
        marks = {stage * self.steps // (3 * _STAGES) for stage in range(stages)} - {0}
        descent = descend(directions, batches, self.steps, float(self.lr), float(self.temperature))
        earlier = [directions.copy() for left in descent if left in marks]
        leaves = torch.from_numpy(np.concatenate([directions, *earlier], dtype=np.float64))
        return torch.nn.functional.normalize(leaves, dim=-1) * math.sinh(RADIUS)
