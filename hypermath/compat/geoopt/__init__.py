"""geoopt 0.5's interface, computed by hypermath. geoopt itself need not be installed.

>>> from hypermath.compat import geoopt
>>> geoopt.Lorentz(k=4.0).origin(3).tolist()
[2.0, 0.0, 0.0]
"""

from . import manifolds, optim, tensor, utils
from ._missing import MANIFOLDS, MODULES, explain_missing
from .manifolds import (
    Euclidean,
    Lorentz,
    Manifold,
    PoincareBall,
    PoincareBallExact,
    ProductManifold,
    SphereProjection,
    SphereProjectionExact,
    Stereographic,
    StereographicExact,
)
from .tensor import ManifoldParameter, ManifoldTensor
from .utils import ismanifold

__all__ = [
    "Euclidean",
    "Lorentz",
    "Manifold",
    "ManifoldParameter",
    "ManifoldTensor",
    "PoincareBall",
    "PoincareBallExact",
    "ProductManifold",
    "SphereProjection",
    "SphereProjectionExact",
    "Stereographic",
    "StereographicExact",
    "ismanifold",
    "manifolds",
    "optim",
    "tensor",
    "utils",
]

__version__ = "0.5.1+hypermath"

__getattr__ = explain_missing(__name__, MANIFOLDS | MODULES)
