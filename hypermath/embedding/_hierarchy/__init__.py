"""Points for the nodes of a hierarchy."""

from .estimator import HierarchyEmbedding
from .ranking import ranking_loss

__all__ = ["HierarchyEmbedding", "ranking_loss"]
