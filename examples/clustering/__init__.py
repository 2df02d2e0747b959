"""Deep hierarchical clustering in hyperbolic space."""

from hypermath import require_extra

require_extra("examples", "sklearn")

from .estimator import HierarchicalAutoencoder  # noqa: E402

__all__ = ["HierarchicalAutoencoder"]
