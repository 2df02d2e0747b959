"""Hyperbolic geometry for PyTorch."""

from . import cluster, decomposition, distributions, linalg, neighbors, nn, optim, plot, stats
from .manifolds import Lorentz, Manifold, PoincareBall, convert, validate
from .optim import ManifoldParameter

__version__ = "0.1.0"

__all__ = [
    "Lorentz",
    "Manifold",
    "ManifoldParameter",
    "PoincareBall",
    "cluster",
    "convert",
    "decomposition",
    "distributions",
    "linalg",
    "neighbors",
    "nn",
    "optim",
    "plot",
    "stats",
    "validate",
]
