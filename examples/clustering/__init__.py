"""Deep hierarchical clustering in hyperbolic space."""

from .estimator import HierarchicalAutoencoder

__all__ = ["HierarchicalAutoencoder"]
