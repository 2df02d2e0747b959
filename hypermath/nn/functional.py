"""The layers as functions. Each takes its module's weights, and the keyword ``manifold``."""

from ._attention import lorentz_attention, lorentz_linear_attention
from ._batchnorm import lorentz_batch_norm, poincare_batch_norm
from ._busemann import busemann_mlr
from ._conv import lorentz_conv1d, lorentz_conv2d, lorentz_conv_transpose2d, poincare_conv2d
from ._graph import graph_conv
from ._linear import lorentz_linear
from ._mlr import lorentz_mlr, poincare_mlr
from ._plane_linear import lorentz_plane_linear, poincare_linear
from ._pooling import lorentz_adaptive_avg_pool2d, lorentz_avg_pool2d
from ._space import lorentz_activation, lorentz_add, lorentz_cat, lorentz_flatten, lorentz_unflatten

__all__ = [
    "busemann_mlr",
    "graph_conv",
    "lorentz_activation",
    "lorentz_adaptive_avg_pool2d",
    "lorentz_add",
    "lorentz_attention",
    "lorentz_avg_pool2d",
    "lorentz_batch_norm",
    "lorentz_cat",
    "lorentz_conv1d",
    "lorentz_conv2d",
    "lorentz_conv_transpose2d",
    "lorentz_flatten",
    "lorentz_linear",
    "lorentz_linear_attention",
    "lorentz_mlr",
    "lorentz_plane_linear",
    "lorentz_unflatten",
    "poincare_batch_norm",
    "poincare_conv2d",
    "poincare_linear",
    "poincare_mlr",
]
