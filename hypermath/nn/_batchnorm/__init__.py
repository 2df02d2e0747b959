"""Batch normalisation, on the hyperboloid and in the ball."""

from .functions import lorentz_batch_norm, poincare_batch_norm
from .layers import LorentzBatchNorm1d, LorentzBatchNorm2d, PoincareBatchNorm2d, sync_batch_norm

__all__ = [
    "LorentzBatchNorm1d",
    "LorentzBatchNorm2d",
    "PoincareBatchNorm2d",
    "lorentz_batch_norm",
    "poincare_batch_norm",
    "sync_batch_norm",
]
