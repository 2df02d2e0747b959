"""The Poincaré ball, which is geoopt's stereographic model at a negative curvature."""

from ..._lacking import MANIFOLDS, explain_missing
from . import manifold, math
from .manifold import PoincareBall, PoincareBallExact

__all__ = ["PoincareBall", "PoincareBallExact", "manifold", "math"]

__getattr__ = explain_missing(__name__, MANIFOLDS)
