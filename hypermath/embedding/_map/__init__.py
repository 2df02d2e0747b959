"""Maps of data in the hyperbolic plane."""

from .estimator import DiskMap

__all__ = ["DiskMap"]
