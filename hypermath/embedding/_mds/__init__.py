"""Points for a matrix of distances."""

from .estimator import MDS

__all__ = ["MDS"]
