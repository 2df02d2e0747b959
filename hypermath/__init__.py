"""Hyperbolic geometry for PyTorch."""

from .manifolds import Lorentz, Manifold, PoincareBall, convert, validate

__version__ = "0.1.0"

__all__ = ["Lorentz", "Manifold", "PoincareBall", "convert", "validate"]
