"""Optimizers for free points on a manifold. They train ordinary parameters too."""

from ._adam import RiemannianAdam
from ._clipping import clip_grad_norm_
from ._parameter import ManifoldParameter
from ._sgd import RiemannianSGD

__all__ = ["ManifoldParameter", "RiemannianAdam", "RiemannianSGD", "clip_grad_norm_"]
