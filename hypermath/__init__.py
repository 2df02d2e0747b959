"""Hyperbolic geometry for PyTorch."""

import sys as _sys

from . import (
    cluster,
    decomposition,
    distributions,
    embedding,
    linalg,
    neighbors,
    nn,
    optim,
    plot,
    precision,
    stats,
    testing,
)
from ._core import old_paths as _old_paths
from ._core.extras import require_extra
from ._core.modes import reference_mode
from .manifolds import (
    Euclidean,
    HalfSpace,
    Klein,
    Lorentz,
    Manifold,
    PoincareBall,
    Product,
    RiemannianManifold,
    Stereographic,
    convert,
    fuse,
    validate,
)
from .optim import ManifoldParameter

__version__ = "0.3.0"

__all__ = [
    "Euclidean",
    "HalfSpace",
    "Klein",
    "Lorentz",
    "Manifold",
    "ManifoldParameter",
    "PoincareBall",
    "Product",
    "RiemannianManifold",
    "Stereographic",
    "cluster",
    "convert",
    "decomposition",
    "distributions",
    "embedding",
    "fuse",
    "linalg",
    "neighbors",
    "nn",
    "optim",
    "plot",
    "precision",
    "reference_mode",
    "require_extra",
    "stats",
    "testing",
    "validate",
]

_old_paths.publish(_sys.modules[__name__])
_sys.meta_path.append(_old_paths.Forwarder())
