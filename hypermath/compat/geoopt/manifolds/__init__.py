"""The manifolds, under the paths that geoopt gives them."""

from .._missing import MANIFOLDS, OWN_MANIFOLD, explain_missing, same_remedy
from . import base, euclidean, lorentz, product, stereographic
from .base import Manifold
from .euclidean import Euclidean
from .lorentz import Lorentz
from .product import ProductManifold
from .stereographic import (
    PoincareBall,
    PoincareBallExact,
    SphereProjection,
    SphereProjectionExact,
    Stereographic,
    StereographicExact,
)

__all__ = [
    "Euclidean",
    "Lorentz",
    "Manifold",
    "PoincareBall",
    "PoincareBallExact",
    "ProductManifold",
    "SphereProjection",
    "SphereProjectionExact",
    "Stereographic",
    "StereographicExact",
    "base",
    "euclidean",
    "lorentz",
    "product",
    "stereographic",
]

__getattr__ = explain_missing(
    __name__,
    {
        **MANIFOLDS,
        **same_remedy(
            "sphere stiefel siegel birkhoff_polytope symmetric_positive_definite", OWN_MANIFOLD
        ),
        "scaled": MANIFOLDS["Scaled"],
    },
)
