"""The stereographic model, at a curvature of either sign."""

from . import manifold, math
from .manifold import (
    PoincareBall,
    PoincareBallExact,
    SphereProjection,
    SphereProjectionExact,
    Stereographic,
    StereographicExact,
)

__all__ = [
    "PoincareBall",
    "PoincareBallExact",
    "SphereProjection",
    "SphereProjectionExact",
    "Stereographic",
    "StereographicExact",
    "manifold",
    "math",
]
