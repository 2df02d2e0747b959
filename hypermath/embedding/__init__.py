"""Estimators that place things in hyperbolic space."""

from ._diskmap import DiskMap

__all__ = ["DiskMap"]
