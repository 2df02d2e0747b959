"""Hyperbolic layers. Their weights are ordinary parameters, except those of ``Embedding``."""

from . import functional
from ._attention import KeyValueCache, LorentzMultiheadAttention
from ._batchnorm import LorentzBatchNorm1d, LorentzBatchNorm2d, PoincareBatchNorm2d, sync_batch_norm
from ._busemann import BusemannMLR
from ._conv import LorentzConv1d, LorentzConv2d, LorentzConvTranspose2d, PoincareConv2d
from ._embedding import Embedding
from ._graph import GraphConv
from ._layer_norms import LorentzLayerNorm, LorentzRMSNorm
from ._linear import LorentzLinear
from ._maps import ExpMap, LogMap
from ._mlr import LorentzMLR, PoincareMLR
from ._plane_linear import LorentzPlaneLinear, PoincareLinear
from ._pooling import LorentzAdaptiveAvgPool2d, LorentzAvgPool2d
from ._residual import LorentzResidual
from ._space import LorentzActivation, LorentzFlatten, LorentzUnflatten
from ._to_lorentz import to_lorentz
from ._transformer import (
    LorentzTransformerDecoder,
    LorentzTransformerDecoderLayer,
    LorentzTransformerEncoder,
    LorentzTransformerEncoderLayer,
)

__all__ = [
    "BusemannMLR",
    "Embedding",
    "ExpMap",
    "GraphConv",
    "KeyValueCache",
    "LogMap",
    "LorentzActivation",
    "LorentzAdaptiveAvgPool2d",
    "LorentzAvgPool2d",
    "LorentzBatchNorm1d",
    "LorentzBatchNorm2d",
    "LorentzConv1d",
    "LorentzConv2d",
    "LorentzConvTranspose2d",
    "LorentzFlatten",
    "LorentzLayerNorm",
    "LorentzLinear",
    "LorentzMLR",
    "LorentzMultiheadAttention",
    "LorentzPlaneLinear",
    "LorentzRMSNorm",
    "LorentzResidual",
    "LorentzTransformerDecoder",
    "LorentzTransformerDecoderLayer",
    "LorentzTransformerEncoder",
    "LorentzTransformerEncoderLayer",
    "LorentzUnflatten",
    "PoincareBatchNorm2d",
    "PoincareConv2d",
    "PoincareLinear",
    "PoincareMLR",
    "functional",
    "sync_batch_norm",
    "to_lorentz",
]
