"""Estimators that place things in hyperbolic space."""

from ._diskmap import DiskMap
from ._hierarchy import HierarchyEmbedding
from ._ranking import ranking_loss

__all__ = ["DiskMap", "HierarchyEmbedding", "ranking_loss"]
