"""Estimators that place things in hyperbolic space."""

from ._hierarchy import HierarchyEmbedding, ranking_loss
from ._map import DiskMap
from ._mds import MDS

__all__ = ["MDS", "DiskMap", "HierarchyEmbedding", "ranking_loss"]
