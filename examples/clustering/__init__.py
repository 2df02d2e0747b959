"""Deep hierarchical clustering in hyperbolic space."""
