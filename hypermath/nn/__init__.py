"""Hyperbolic layers. Their weights are ordinary parameters, except those of ``Embedding``."""

from . import functional
from ._batchnorm import LorentzBatchNorm1d, LorentzBatchNorm2d, PoincareBatchNorm2d, sync_batch_norm
from ._conv import LorentzConv1d, LorentzConv2d, LorentzConvTranspose2d
from ._embedding import Embedding
from ._hyperplanes import LorentzMLR, PoincareLinear, PoincareMLR
from ._linear import LorentzLinear
from ._maps import ExpMap, LogMap
from ._poincare_conv import PoincareConv2d
from ._pooling import LorentzAdaptiveAvgPool2d, LorentzAvgPool2d
from ._space import LorentzActivation, LorentzFlatten, LorentzUnflatten
from ._to_lorentz import to_lorentz

__all__ = [
    "Embedding",
    "ExpMap",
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
    "LorentzLinear",
    "LorentzMLR",
    "LorentzUnflatten",
    "PoincareBatchNorm2d",
    "PoincareConv2d",
    "PoincareLinear",
    "PoincareMLR",
    "functional",
    "sync_batch_norm",
    "to_lorentz",
]
