"""Build the tree, and score it against the labels."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn import metrics
from sklearn.cluster import spectral_clustering
from torch import Tensor

import hypermath as hm

from .columns import Array

_MATRIX_POINTS = 20_000  # 3.2 GB
_COST_SAMPLE = 150
_SILHOUETTE_SAMPLE, _COARSE_CUTS, _FINE_CUTS = 2000, 30, 10
_SPECTRAL_NEIGHBOURS = 30


def build_tree(
    points: Tensor, manifold: hm.Manifold | None, method: str | None
) -> tuple[Array, str]:
    """Ward's rule by default, in its matrix-free form for many points. No manifold is Euclidean."""
    if manifold is None:
        return hierarchy.linkage(points.double().numpy(), "ward"), "ward"
    method = method or ("ward" if len(points) <= _MATRIX_POINTS else "lorentz_ward")
    return hm.cluster.linkage(points, manifold, method), method


def cut(tree: Array, clusters: int) -> Array:
    """Clusters numbered from 1. Cutting by merge order gives as many as asked, despite ties."""
    ranked = tree.copy()
    ranked[:, 2] = np.arange(len(tree))
    return hierarchy.fcluster(ranked, clusters, "maxclust")


def best_cut(tree: Array, points: Array, manifold: hm.RiemannianManifold) -> int:
    """The number of clusters whose silhouette is best, on a sample of the points."""
    sample = np.random.default_rng(0).permutation(len(points))[:_SILHOUETTE_SAMPLE]
    distances = manifold.cdist(torch.from_numpy(points[sample])).numpy()
    silhouettes = {1: 0.0}  # for points that all coincide
    for count in _worthwhile_cuts(tree):
        everyone = cut(tree, count)
        clusters = everyone[sample]
        # A point whose fellows were not drawn has no silhouette, unlike one that has none.
        known = (np.bincount(clusters)[clusters] > 1) | (np.bincount(everyone)[clusters] == 1)
        if 1 < len(set(clusters)) < len(sample):
            each = metrics.silhouette_samples(distances, clusters, metric="precomputed")
            silhouettes[count] = float(each[known].mean())
    return max(silhouettes, key=silhouettes.__getitem__)


def _worthwhile_cuts(tree: Array) -> list[int]:
    """All coarse cuts, and the fine ones where the tree's height falls most steeply."""
    counts, heights = np.arange(2, (len(tree) + 1) // 2 + 1), tree[::-1, 2]
    coarse, fine = counts[counts <= _COARSE_CUTS], counts[counts > _COARSE_CUTS]
    fine = fine[heights[fine - 2] > 0]
    steepest = np.argsort(heights[fine - 1] / heights[fine - 2], kind="stable")[:_FINE_CUTS]
    return sorted([*coarse.tolist(), *fine[steepest].tolist()])


def _flat_scores(labels: Array, clusters: Array) -> dict[str, float]:
    codes = np.unique(labels, return_inverse=True)[1]
    with warnings.catch_warnings(action="ignore"):  # about labels with many classes
        return {
            "nmi": float(metrics.normalized_mutual_info_score(codes, clusters)),
            "ari": float(metrics.adjusted_rand_score(codes, clusters)),
        }


def tree_scores(tree: Array, labels: Array | None, clusters: int) -> dict[str, Any]:
    """Without labels, or with all alike or all different, there is nothing to score against."""
    if labels is None or len(np.unique(labels)) in (1, len(labels)):
        return dict.fromkeys(["dendrogram_purity", "nmi", "ari"])
    purity = hm.cluster.dendrogram_purity(tree, labels)
    return {"dendrogram_purity": purity, **_flat_scores(labels, cut(tree, clusters))}


def paper_scores(
    points: Tensor, manifold: hm.Manifold, labels: Array | None, clusters: int
) -> dict[str, Any]:
    """The paper's further scores: other linkages, spectral clustering, and Dasgupta's cost."""
    generator = np.random.default_rng(0)
    sample = points[generator.permutation(len(points))[:_COST_SAMPLE]]
    similarities = 1 / (1 + manifold.cdist(sample))
    cost = hm.cluster.dasgupta_cost(hm.cluster.linkage(sample, manifold, "ward"), similarities)
    scores: dict[str, Any] = {"dasgupta_cost": cost}
    if labels is None or clusters >= len(points) - 1:
        return scores
    if len(points) <= _MATRIX_POINTS:
        for method in ("single", "average", "complete"):
            scores[method] = tree_scores(
                hm.cluster.linkage(points, manifold, method), labels, clusters
            )
    count = min(_SPECTRAL_NEIGHBOURS, len(points))
    distances, indices = hm.neighbors.knn(points, points, manifold, count)
    starts = np.arange(len(points) + 1, dtype=np.int32) * count
    weights = 1 / (1 + distances.double().flatten().numpy())
    graph = sparse.csr_matrix(
        (weights, indices.flatten().int().numpy(), starts), (len(points),) * 2
    )
    with warnings.catch_warnings(action="ignore"):  # well-parted clusters disconnect the graph
        found = spectral_clustering((graph + graph.T) / 2, n_clusters=clusters, random_state=0)
    return scores | {"spectral": _flat_scores(labels, found)}
