"""Estimators that place things in hyperbolic space."""

from ._diskmap import DiskMap
from ._hierarchy import HierarchyEmbedding
from ._mds import MDS
from ._ranking import ranking_loss

__all__ = ["MDS", "DiskMap", "HierarchyEmbedding", "ranking_loss"]
