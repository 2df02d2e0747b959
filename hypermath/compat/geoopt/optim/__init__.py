"""Optimizers that take geoopt's steps and keep its state, so that tuned scripts train the same."""

from .._missing import explain_missing
from .radam import RiemannianAdam, SparseRiemannianAdam
from .rsgd import RiemannianSGD, SparseRiemannianSGD

__all__ = ["RiemannianAdam", "RiemannianSGD", "SparseRiemannianAdam", "SparseRiemannianSGD"]

__getattr__ = explain_missing(
    __name__,
    {"RiemannianLineSearch": "use RiemannianAdam, or for a mean hypermath.stats.frechet_mean"},
)
