"""Hierarchical clustering: losses that learn a hierarchy, and the trees that they lead to."""

from ._distance_matrices import looks_like_distances
from ._hyphc import HypHC
from ._kmeans import KMeans
from ._linkage import check_linkage_fits, linkage
from ._losses import dasgupta_loss, lca_contrastive_loss
from ._metrics import dasgupta_cost, dendrogram_purity
from ._newick import to_newick

__all__ = [
    "HypHC",
    "KMeans",
    "check_linkage_fits",
    "dasgupta_cost",
    "dasgupta_loss",
    "dendrogram_purity",
    "lca_contrastive_loss",
    "linkage",
    "looks_like_distances",
    "to_newick",
]
