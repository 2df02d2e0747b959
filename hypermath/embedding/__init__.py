"""Estimators that place things in hyperbolic space."""

__all__: list[str] = []
