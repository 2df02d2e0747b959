"""The manifolds: hyperbolic space in four models, any constant curvature, products, and a base."""

from .._core.validation import validate
from ._convert import convert
from ._euclidean import Euclidean
from ._fuse import fuse
from ._halfspace import HalfSpace
from ._klein import Klein
from ._lorentz import Lorentz
from ._manifold import Manifold
from ._poincare import PoincareBall
from ._product import Product
from ._riemannian import RiemannianManifold
from ._stereographic import Stereographic

__all__ = [
    "Euclidean",
    "HalfSpace",
    "Klein",
    "Lorentz",
    "Manifold",
    "PoincareBall",
    "Product",
    "RiemannianManifold",
    "Stereographic",
    "convert",
    "fuse",
    "validate",
]
